-- name: rewind
WITH forgotten AS (DELETE FROM memql.listed WHERE job = $1)
UPDATE memql.sync_jobs SET
    mapping = $2, cursor = NULL, listings = 0, counts = '{}', differences = '[]',
    started_at = clock_timestamp()
WHERE id = $1 AND mapping IS DISTINCT FROM $2;

-- name: start
UPDATE memql.sync_jobs SET status = 'running' WHERE id = $1 RETURNING *;

-- name: is_paused
SELECT paused FROM memql.sync_domains WHERE (connector, concept) = ($1, $2);

-- name: save
UPDATE memql.sync_jobs
SET cursor = $2, listings = $3, counts = $4, differences = coalesce($5, differences), error = NULL
WHERE id = $1;

-- name: show
UPDATE memql.sync_jobs SET error = $2 WHERE id = $1;

-- name: finish
WITH forgotten AS (DELETE FROM memql.listed WHERE job = $1)
UPDATE memql.sync_jobs SET status = $2, error = $3, finished_at = clock_timestamp() WHERE id = $1;

-- name: prune
-- Keeps the last few of each kind and ending.
DELETE FROM memql.sync_jobs WHERE id IN (
    SELECT id FROM (
        SELECT id, row_number() OVER (PARTITION BY kind, status, dry_run ORDER BY id DESC) AS age
        FROM memql.sync_jobs WHERE (connector, concept) = ($1, $2) AND finished_at IS NOT NULL
    ) finished WHERE age > $3);
