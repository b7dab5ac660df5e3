-- name: rerequested
-- The attempt that this delivery has opened; or else the run $4, or the commit's newest.
SELECT id, created_by = $3 AS is_answered FROM memql.pipeline_runs
WHERE pipeline = $1 AND sha = $2 AND (created_by = $3 OR $4::text IS NULL OR id::text = $4)
ORDER BY is_answered DESC, created_at DESC LIMIT 1;
