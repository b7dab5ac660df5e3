-- name: older
SELECT ARRAY(
    SELECT id FROM memql.pipeline_runs
    WHERE finished_at IS NULL AND pipeline = $1 AND (trigger ->> 'pullRequest')::bigint = $2
        AND sha <> $3 AND (sha = $4 OR created_at < $5));
