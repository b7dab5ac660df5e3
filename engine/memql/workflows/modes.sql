-- name: lock
SELECT pg_advisory_xact_lock(hashtextextended('memql mode ' || $1, 0));

-- name: unfinished
SELECT id, status FROM memql.runs WHERE name = $1 AND finished_at IS NULL ORDER BY seq;

-- name: admit
UPDATE memql.runs SET status = $2 WHERE id = $1 AND finished_at IS NULL;
