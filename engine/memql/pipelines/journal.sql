-- name: begin
UPDATE memql.pipeline_runs SET started_at = coalesce(started_at, now()) WHERE id = $1
RETURNING extract(epoch FROM deadline - now());

-- name: lock_pipeline
SELECT FROM memql.pipelines WHERE name = $1 FOR UPDATE;

-- name: identify
UPDATE memql.pipeline_runs run
SET sha = $2, trigger = $3, attempt = CASE WHEN sha IS NOT NULL THEN attempt ELSE greatest(attempt, (
    SELECT max(attempt) + 1 FROM memql.pipeline_runs
    WHERE (pipeline, sha, occasion) = (run.pipeline, $2, run.occasion))) END
WHERE id = $1;

-- name: plan
-- A cancel takes this row's lock too, so it either prevents the steps or sees them.
UPDATE memql.pipeline_runs SET plan = $2
WHERE id = $1 AND plan IS NULL AND cancelled_by IS NULL AND fault IS NULL
RETURNING true;

-- name: add_steps
INSERT INTO memql.pipeline_steps (run, key, position, step, outcome, finished_at, cleaned_at)
SELECT $1, row ->> 'key', position, row -> 'step', row -> 'outcome', ended, ended
FROM jsonb_array_elements($2) WITH ORDINALITY AS given (row, position),
    LATERAL (SELECT CASE WHEN row ? 'outcome' THEN now() END AS ended) ending;

-- name: intend
UPDATE memql.pipeline_steps
SET intended_at = now(),
    taken_at = CASE WHEN step ->> 'kind' = 'notify' THEN now() END,
    started_at = CASE WHEN step ->> 'kind' = 'notify' THEN now() END,
    waiting = CASE WHEN step ->> 'kind' = 'command' THEN 'waiting for a step runner' END
WHERE (run, key) = ($1, $2) AND intended_at IS NULL AND outcome IS NULL;

-- name: skip
UPDATE memql.pipeline_steps SET outcome = $3, finished_at = now(), cleaned_at = now()
WHERE run = $1 AND key = ANY($2) AND intended_at IS NULL AND outcome IS NULL;

-- name: record
UPDATE memql.pipeline_steps SET outcome = $3, finished_at = now(), cleaned_at = now()
WHERE (run, key) = ($1, $2) AND step ->> 'kind' = 'notify' AND outcome IS NULL;

-- name: fail
UPDATE memql.pipeline_runs SET fault = $2
WHERE id = $1 AND fault IS NULL AND cancelled_by IS NULL AND conclusion IS NULL
RETURNING true;

-- name: conclude
UPDATE memql.pipeline_runs SET conclusion = $2 WHERE id = $1 AND conclusion IS NULL;

-- name: finish
UPDATE memql.pipeline_runs SET finished_at = now() WHERE id = $1 AND finished_at IS NULL
RETURNING true;

-- name: previous_failed
SELECT earlier.conclusion = 'failure'
FROM memql.pipeline_runs run JOIN memql.pipeline_runs earlier USING (pipeline)
WHERE run.id = $1 AND earlier.created_at < run.created_at
    AND earlier.conclusion IN ('success', 'failure')
    AND (earlier.trigger -> 'event', earlier.trigger -> 'branch')
        IS NOT DISTINCT FROM (run.trigger -> 'event', run.trigger -> 'branch')
ORDER BY earlier.created_at DESC LIMIT 1;
