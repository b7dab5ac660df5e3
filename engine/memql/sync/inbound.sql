-- name: first_due
SELECT seq FROM memql.inbound WHERE source = $1 AND seq >= $2 AND due_at <= now()
ORDER BY seq LIMIT 1;

-- name: claim
-- One that is still `processing` outlived a drain, and may be why, so it goes alone.
WITH due AS (
    SELECT id, seq, status, sum(octet_length(body)) OVER (ORDER BY seq) - octet_length(body) AS ahead
    FROM (
        SELECT * FROM memql.inbound WHERE source = $1 AND seq >= $4 AND due_at <= now()
        ORDER BY seq LIMIT $2
    ) oldest
), claimed AS (
    UPDATE memql.inbound SET
        attempts = attempts + (status <> 'processed')::int,
        status = CASE status WHEN 'processed' THEN status ELSE 'processing' END
    WHERE id = ANY (CASE
        WHEN EXISTS (SELECT FROM due WHERE status = 'processing')
        THEN ARRAY(SELECT id FROM due ORDER BY seq LIMIT 1)
        ELSE ARRAY(SELECT id FROM due WHERE ahead < $3) END)
    RETURNING *
)
SELECT id, headers, body, received_at, attempts, status = 'processed' AS is_repeat
FROM claimed ORDER BY seq;

-- name: paused
-- The lock keeps a resume from slipping between this look and the holding of a request.
SELECT concept, paused FROM memql.sync_domains WHERE connector = $1
ORDER BY concept FOR NO KEY UPDATE;

-- name: hold
UPDATE memql.inbound SET
    due_at = 'infinity', subjects = given.subjects,
    attempts = attempts - (status = 'processing')::int,
    status = CASE status WHEN 'processing' THEN 'received' ELSE status END
FROM jsonb_to_recordset($1) AS given(request text, subjects text[])
WHERE id = request;

-- name: seen_again
UPDATE memql.inbound SET due_at = NULL WHERE id = ANY ($1) AND status = 'processed';

-- name: stamp
UPDATE memql.inbound SET
    status = CASE WHEN error IS NULL THEN 'processed' ELSE 'failed' END,
    processed_at = clock_timestamp(), last_error = error, counts = given.counts,
    due_at = now() + make_interval(secs => delay), subjects = given.subjects
FROM jsonb_to_recordset($1)
    AS given(request text, subjects text[], claim int, counts jsonb, error text, delay float8)
WHERE id = request AND status = 'processing' AND attempts = claim;

-- name: heard
UPDATE memql.sync_domains SET
    last_inbound_at = clock_timestamp(),
    stale_count = stale_count + stale,
    lag_seconds = coalesce(
        CASE WHEN changed IS NOT NULL
            THEN greatest(0, extract(epoch FROM clock_timestamp()) - changed) END,
        lag_seconds)
FROM jsonb_to_recordset($2) AS given(mirror text, stale int, changed float8)
WHERE connector = $1 AND concept = mirror;
