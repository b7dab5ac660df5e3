-- name: ask
INSERT INTO memql.pipeline_reports AS old (run) VALUES ($1)
ON CONFLICT (run) DO UPDATE SET revision = old.revision + 1, asked_at = now();

-- name: claim
UPDATE memql.pipeline_reports
SET attempts = attempts + 1, due_at = now() + make_interval(secs => $2)
WHERE run = ANY (ARRAY(
    SELECT run FROM memql.pipeline_reports WHERE due_at <= now()
    ORDER BY due_at LIMIT $1 FOR UPDATE SKIP LOCKED))
RETURNING run, revision, attempts;

-- name: wait
SELECT greatest(0.01, least($1::float, extract(epoch FROM min(due_at) - now())))
FROM memql.pipeline_reports;

-- name: settle
-- What was asked for meanwhile is due at once, unless this one has to be tried again anyway.
WITH done AS (
    DELETE FROM memql.pipeline_reports
    WHERE run = $1 AND revision = $2 AND ($3 OR asked_at < now() - $5::interval)
    RETURNING run
)
UPDATE memql.pipeline_reports
SET attempts = CASE WHEN $3 THEN 0 ELSE attempts END,
    due_at = now() + make_interval(secs => CASE WHEN $3 THEN 0 ELSE $4::float END)
WHERE run = $1 AND NOT EXISTS (SELECT FROM done);
