-- name: blank_webhooks
-- Those that named the row $1, and the finished ones that hold one of its values. One that is held
-- for a paused domain and names other rows too has yet to be applied, and is blanked then.
UPDATE memql.inbound SET
    body = '', headers = '{}', subjects = NULL, last_error = NULL, due_at = NULL,
    status = 'processed', processed_at = coalesce(processed_at, now())
WHERE CASE WHEN status IN ('processed', 'failed')
    THEN $1 = ANY (subjects) OR concat(
        CASE WHEN is_text THEN convert_from(body, 'UTF8') END, headers, to_json(last_error)
    ) LIKE ANY ($2)
    ELSE subjects = ARRAY[$1] END
RETURNING id, received_at;

-- name: drop_set_aside
DELETE FROM memql.set_aside WHERE (concept, row_id) = ($1, $2);

-- name: drop_refetches
DELETE FROM memql.refetches WHERE (concept, row_id) = ($1, $2);

-- name: blank_errors
WITH jobs AS (
    UPDATE memql.sync_jobs SET
        error = CASE WHEN to_json(error)::text LIKE ANY ($3)
            THEN memql.erased_text(error) ELSE error END,
        differences = coalesce((
            SELECT jsonb_agg(one ORDER BY n)
            FROM jsonb_array_elements(differences) WITH ORDINALITY AS listed(one, n)
            WHERE (concept, one ->> 'id') <> ($1, $2) AND NOT one::text LIKE ANY ($3)), '[]')
    WHERE (concept = $1 AND differences @> jsonb_build_array(jsonb_build_object('id', $2::text)))
        OR concat(differences, to_json(error)) LIKE ANY ($3)
), set_aside AS (
    UPDATE memql.set_aside SET message = memql.erased_text(message)
    WHERE to_json(message)::text LIKE ANY ($3)
), refetches AS (
    UPDATE memql.refetches SET last_error = NULL WHERE to_json(last_error)::text LIKE ANY ($3)
), domains AS (
    UPDATE memql.sync_domains SET obstacle = memql.erased_text(obstacle)
    WHERE to_json(obstacle)::text LIKE ANY ($3)
), waiting AS (
    UPDATE memql.outbox SET last_error = memql.erased_text(last_error)
    WHERE to_json(last_error)::text LIKE ANY ($3)
)
UPDATE memql.outbox_closed SET last_error = memql.erased_text(last_error)
WHERE last_error IS NOT NULL
    AND ((concept, row_id) = ($1, $2) OR to_json(last_error)::text LIKE ANY ($3));

-- name: blank_timelines
-- Nothing says which row a past error was about, and it may quote a value that was never stored.
WITH newest AS (
    UPDATE memql.rows SET payload = payload - 'lastError'
    WHERE concept = $1 AND payload ? 'lastError' AND payload ->> 'connector' = ANY ($2)
)
UPDATE memql.versions SET payload = payload - 'lastError'
WHERE concept = $1 AND payload ? 'lastError' AND payload ->> 'connector' = ANY ($2);

-- name: lock_outbox
SELECT memql.lock_outbox(target) FROM (
    SELECT DISTINCT target FROM memql.outbox WHERE (concept, row_id) = ($1, $2) ORDER BY target
) AS targets;

-- name: supersede
-- The entries before the tombstone, version $3, have nothing left to send. One of them may be in
-- flight, so the tombstone's own entry waits out its claim.
WITH dropped AS (
    DELETE FROM memql.outbox WHERE (concept, row_id) = ($1, $2) AND version < $3 RETURNING *
), tombstone AS (
    UPDATE memql.outbox e SET tried = true, due_at = greatest(now(), (
        SELECT max(greatest(claimed_until, CASE WHEN suspect THEN due_at END))
        FROM dropped WHERE target = e.target))
    WHERE (concept, row_id, version) = ($1, $2, $3)
), buried AS (
    UPDATE memql.outbox_closed SET status = 'superseded', closed_at = now()
    WHERE (concept, row_id) = ($1, $2) AND status = 'dead'
    RETURNING true
), closed AS (
    INSERT INTO memql.outbox_closed (
        seq, version, created_at, attempts, status, target, concept, row_id, action, key)
    SELECT seq, version, created_at, attempts, 'superseded', target, concept, row_id, action, key
    FROM dropped
)
SELECT (SELECT count(*) FROM dropped) + (SELECT count(*) FROM buried);
