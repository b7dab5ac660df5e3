-- name: read
-- The columns are the fields of `DomainHealth`.
WITH backlog AS (
    SELECT target AS connector, concept, count(*) AS depth, min(created_at) AS oldest,
        count(last_error) AS failing
    FROM memql.outbox WHERE target = coalesce($1, target) GROUP BY target, concept
), domains AS (
    -- A target that no drain has ever served has a backlog all the same.
    SELECT connector, concept, direction FROM memql.sync_domains
    UNION
    SELECT target, concept, 'outbound' FROM memql.push_targets
)
SELECT connector, concept AS concept_id, direction,
    coalesce(d.paused OR d.suspended, false) AS paused,
    CASE WHEN backfill.status <> 'skipped' THEN backfill.status ELSE 'none' END AS backfill_status,
    backfill.cursor AS backfill_cursor,
    memql.instant(d.last_inbound_at) AS last_inbound_at,
    round(coalesce(greatest(
        d.lag_seconds::numeric,
        extract(epoch FROM now() - CASE WHEN is_in THEN waiting.oldest ELSE backlog.oldest END),
        0), 0), 3)::float8 AS lag_seconds,
    memql.instant(reconciled.finished_at) AS last_reconcile_at,
    memql.instant(attempted.finished_at) AS last_attempt_at,
    coalesce((reconciled.counts -> 'drift')::bigint, 0) AS drift_count,
    coalesce(backlog.depth, 0) AS outbox_depth,
    dead.count AS dead_letter_count,
    waiting.count AS inbound_depth,
    coalesce(d.stale_count, 0) AS stale_count,
    coalesce(aside.count, 0) AS rejected_count,
    coalesce(
        d.obstacle,
        (SELECT 'delivery is held, since the database was restored; run memql restore status'
            FROM memql.holds h WHERE (h.target, h.concept) = (own.connector, own.concept) AND NOT is_in),
        failed_entry.error, dead_entry.error, failed_job.error, doubt.error,
        'the record ' || coalesce(nullif(aside.row_id, ''), 'with no id') || ' was set aside: '
            || aside.message,
        failed_request.error
    ) AS last_error
FROM (SELECT *, direction = 'inbound' AS is_in FROM domains) own
LEFT JOIN memql.sync_domains d USING (connector, concept, direction)
LEFT JOIN backlog USING (connector, concept)
LEFT JOIN LATERAL (
    -- The newest, so that one row which has long been failing does not hide a new fault.
    SELECT last_error AS error FROM memql.outbox e
    WHERE backlog.failing > 0 AND (e.target, e.concept) = (own.connector, own.concept)
        AND last_error IS NOT NULL
    ORDER BY seq DESC LIMIT 1
) failed_entry ON true
LEFT JOIN LATERAL (
    SELECT status, cursor FROM memql.sync_jobs j
    WHERE (j.connector, j.concept, j.kind) = (own.connector, own.concept, 'backfill') AND is_in
    ORDER BY id DESC LIMIT 1
) backfill ON true
LEFT JOIN LATERAL (
    SELECT finished_at, counts FROM memql.sync_jobs j
    WHERE (j.connector, j.concept, j.kind) = (d.connector, d.concept, 'reconcile')
        AND status = 'complete' AND NOT dry_run
    ORDER BY id DESC LIMIT 1
) reconciled ON true
LEFT JOIN LATERAL (
    SELECT finished_at FROM memql.sync_jobs j
    WHERE (j.connector, j.concept, j.kind) = (d.connector, d.concept, 'reconcile')
        AND status IN ('complete', 'failed') AND NOT dry_run
    ORDER BY id DESC LIMIT 1
) attempted ON true
LEFT JOIN LATERAL (
    -- A failure stands until a job of its kind, or a reconcile, succeeds.
    SELECT kind || CASE status WHEN 'failed' THEN ' failed: ' ELSE ' is retrying: ' END || error
        AS error
    FROM memql.sync_jobs j
    WHERE (j.connector, j.concept) = (d.connector, d.concept) AND NOT dry_run
        AND status IN ('running', 'failed') AND error IS NOT NULL
        AND NOT EXISTS (
            SELECT FROM memql.sync_jobs later
            WHERE (later.connector, later.concept) = (j.connector, j.concept) AND later.id > j.id
                AND later.kind IN (j.kind, 'reconcile') AND later.status = 'complete'
                AND NOT later.dry_run)
    ORDER BY id DESC LIMIT 1
) failed_job ON true
CROSS JOIN LATERAL (
    SELECT count(*) FROM memql.outbox_closed c
    WHERE (c.target, c.concept, c.status) = (own.connector, own.concept, 'dead')
) dead
LEFT JOIN LATERAL (
    SELECT last_error AS error FROM memql.outbox_closed c
    WHERE dead.count > 0 AND (c.target, c.concept, c.status) = (own.connector, own.concept, 'dead')
    ORDER BY closed_at DESC LIMIT 1
) dead_entry ON true
CROSS JOIN LATERAL (
    SELECT count(*), min(received_at) AS oldest FROM memql.inbound
    WHERE source = own.connector AND is_in AND due_at IS NOT NULL AND status <> 'processed'
) waiting
LEFT JOIN LATERAL (
    SELECT count(*) OVER (), row_id, message FROM memql.set_aside s
    WHERE (s.connector, s.concept) = (d.connector, d.concept) ORDER BY seen_at DESC LIMIT 1
) aside ON true
LEFT JOIN LATERAL (
    SELECT 'a refetch failed: ' || last_error AS error FROM memql.refetches r
    WHERE (r.connector, r.concept) = (d.connector, d.concept) AND last_error IS NOT NULL LIMIT 1
) doubt ON true
LEFT JOIN LATERAL (
    SELECT 'a webhook failed: ' || last_error AS error FROM memql.inbound
    WHERE source = own.connector AND is_in AND status = 'failed' AND counts -> 'rejectedCount' = '0'
        AND processed_at > coalesce(greatest(d.last_inbound_at, reconciled.finished_at), '-infinity')
    ORDER BY processed_at DESC LIMIT 1
) failed_request ON true
WHERE connector = coalesce($1, connector)
ORDER BY connector, concept, direction;

-- name: set_aside
SELECT jsonb_strip_nulls(jsonb_build_object(
    'conceptId', concept, 'id', row_id, 'field', field, 'message', message,
    'seenAt', memql.instant(seen_at)))
FROM memql.set_aside WHERE connector = $1 AND concept = ANY ($2) ORDER BY seen_at DESC LIMIT $3;
