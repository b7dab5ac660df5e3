-- name: jobs
-- Newest first. There is one row, with no job, for a domain that has had none.
SELECT paused, created_at, clock_timestamp() AS now, id, kind, status, dry_run, mapping, started_at,
    finished_at
FROM memql.sync_domains LEFT JOIN memql.sync_jobs USING (connector, concept)
WHERE (connector, concept) = ($1, $2) ORDER BY id DESC;
