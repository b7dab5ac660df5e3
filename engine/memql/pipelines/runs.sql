-- name: declare
WITH gone AS (DELETE FROM memql.pipelines WHERE NOT $1::jsonb ? name)
INSERT INTO memql.pipelines
SELECT key, value FROM jsonb_each($1) given
WHERE value <> 'null'
    AND NOT EXISTS (SELECT FROM memql.pipelines WHERE name = given.key AND spec = given.value)
ON CONFLICT (name) DO UPDATE SET spec = excluded.spec;

-- name: orphans
SELECT id FROM memql.pipeline_runs
WHERE finished_at IS NULL AND conclusion IS NULL AND cancelled_by IS NULL
    AND pipeline NOT IN (SELECT name FROM memql.pipelines);

-- name: specs
SELECT name, spec FROM memql.pipelines ORDER BY name;

-- name: lock_pipeline
SELECT spec FROM memql.pipelines WHERE name = $1 FOR UPDATE;

-- name: known
SELECT id FROM memql.pipeline_runs
WHERE id = $1 OR (pipeline, sha, occasion) = ($2, $3, $4)
ORDER BY id = $1 DESC, attempt DESC LIMIT 1;

-- name: going
SELECT other.id FROM memql.pipeline_runs run
JOIN memql.pipeline_runs other USING (pipeline, occasion)
WHERE run.id = $1 AND other.finished_at IS NULL AND (other.id = run.id OR other.sha = run.sha);

-- name: insert
INSERT INTO memql.pipeline_runs
    (id, pipeline, spec, sha, occasion, attempt, trigger, carries, created_by, deadline, fault)
SELECT $1, name, spec, $3, $4,
    1 + greatest($5, (
        SELECT max(attempt) FROM memql.pipeline_runs WHERE (pipeline, sha, occasion) = ($2, $3, $4))),
    $6, $7, $8, now() + $9::interval, $10
FROM memql.pipelines WHERE name = $2;

-- name: cancel
UPDATE memql.pipeline_runs SET cancelled_by = $2
WHERE id = $1 AND conclusion IS NULL AND cancelled_by IS NULL
RETURNING true;

-- name: stop_steps
SELECT memql.stop_pipeline_steps($1, $2);

-- name: get
SELECT runs.*, (
    SELECT coalesce(jsonb_agg(steps ORDER BY position), '[]') FROM memql.pipeline_steps steps
    WHERE steps.run = runs.id
) AS steps
FROM memql.pipeline_runs runs WHERE id = ANY($1) ORDER BY created_at DESC;

-- name: unfinished
SELECT ARRAY(SELECT id FROM memql.pipeline_runs WHERE finished_at IS NULL ORDER BY created_at);

-- name: recent
SELECT ARRAY(
    SELECT id FROM memql.pipeline_runs
    WHERE ($1::text IS NULL OR pipeline = $1)
        AND ($3::uuid IS NULL OR created_at < (SELECT created_at FROM memql.pipeline_runs WHERE id = $3))
    ORDER BY created_at DESC LIMIT $2);

-- name: latest
SELECT ARRAY(
    SELECT run.id FROM memql.pipelines, LATERAL (
        SELECT id FROM memql.pipeline_runs WHERE pipeline = name ORDER BY created_at DESC LIMIT 1
    ) run);

-- name: last_success
SELECT id FROM memql.pipeline_runs
WHERE pipeline = $1 AND conclusion = 'success' AND finished_at IS NOT NULL AND plan ->> 'mode' = $2
ORDER BY created_at DESC LIMIT 1;

-- name: kept
SELECT ARRAY(SELECT id FROM memql.pipeline_runs WHERE id = ANY($1));

-- name: is_used
SELECT EXISTS (SELECT FROM memql.pipelines) OR EXISTS (SELECT FROM memql.pipeline_runs);

-- name: prune
-- A run outlasts those that carry its steps, whose artifacts are still its own.
DELETE FROM memql.pipeline_runs WHERE id = (
    SELECT id FROM memql.pipeline_runs run
    WHERE created_at < now() - $1::interval AND finished_at < now() - $1::interval
        AND NOT EXISTS (SELECT FROM memql.pipeline_runs later WHERE later.carries = run.id)
    ORDER BY created_at LIMIT 1 FOR UPDATE SKIP LOCKED)
RETURNING id;
