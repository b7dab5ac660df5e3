-- The queues of data sync, as the platform's concepts.

CREATE FUNCTION memql.entry_id(key text) RETURNS text STABLE PARALLEL SAFE LANGUAGE sql
    RETURN left(encode(sha256(convert_to(key, 'UTF8')), 'hex'), 32);

CREATE VIEW memql.outbox_entries AS
SELECT memql.entry_id(key) COLLATE "C" AS id, entry.*,
    jsonb_strip_nulls(jsonb_build_object(
        'conceptId', concept, 'rowRef', row_id, 'action', action, 'version', version,
        'target', target, 'status', status, 'idempotencyKey', key, 'attempts', attempts,
        'nextAttemptAt', memql.instant(CASE status WHEN 'failed' THEN due_at END),
        'deliveredAt', memql.instant(CASE status WHEN 'delivered' THEN closed_at END),
        'lastError', last_error)) AS payload
FROM (
    SELECT seq, created_at, due_at, NULL AS closed_at, target, concept, row_id, version, action, key,
        attempts, last_error,
        CASE
            WHEN claimed_until IS NOT NULL THEN 'delivering'
            WHEN attempts > 0 OR parked THEN 'failed'
            ELSE 'pending'
        END AS status
    FROM memql.outbox
    UNION ALL
    SELECT seq, created_at, NULL, closed_at, target, concept, row_id, version, action, key,
        attempts, last_error, status
    FROM memql.outbox_closed
) entry;

CREATE VIEW memql."v1:platform:outboxEntry" AS
SELECT 1::bigint AS version, created_at, false AS retired,
    'v1:platform:outboxEntry' COLLATE "C" AS concept, id, 'system:outbox' COLLATE "C" AS created_by,
    '{"kind": "engine"}'::jsonb AS provenance, payload, status, target
FROM memql.outbox_entries;

CREATE VIEW memql."v1:platform:inboundRequest" AS
SELECT 1::bigint AS version, received_at AS created_at, false AS retired,
    'v1:platform:inboundRequest' COLLATE "C" AS concept, id,
    'system:datasync' COLLATE "C" AS created_by, '{"kind": "engine"}'::jsonb AS provenance,
    counts || jsonb_strip_nulls(jsonb_build_object(
        'source', source, 'medium', 'webhook', 'signatureVerified', true, 'dedupeKey', id,
        'body', CASE WHEN is_text THEN convert_from(body, 'UTF8') ELSE '' END,
        'contentType', content_type, 'headersJson', headers::text,
        'receivedAt', memql.instant(received_at), 'processedAt', memql.instant(processed_at),
        'nextAttemptAt', memql.instant(CASE WHEN status = 'failed' AND isfinite(due_at) THEN due_at END),
        'status', status, 'attempts', attempts, 'repeats', repeats, 'lastError', last_error
    )) AS payload,
    status COLLATE "C" AS status, source
FROM memql.inbound;
