-- name: take
-- Not past its run's ceiling, even if no driver was there to stop the run.
UPDATE memql.pipeline_steps SET taken_at = now(), waiting = NULL
WHERE (run, key) IN (
    SELECT run, key FROM memql.pipeline_steps steps JOIN memql.pipeline_runs ON id = run
    WHERE intended_at IS NOT NULL AND cleaned_at IS NULL AND taken_at IS NULL
        AND step ->> 'kind' = 'command' AND deadline > now()
    FOR NO KEY UPDATE OF steps SKIP LOCKED);

-- name: taken
SELECT steps.*, runs.pipeline, runs.attempt, runs.created_by, runs.trigger, runs.plan,
    runs.deadline, runs.spec -> 'source' AS source,
    coalesce(pipelines.spec -> 'secrets', '{}') AS allowed
FROM memql.pipeline_steps steps
JOIN memql.pipeline_runs runs ON runs.id = steps.run
LEFT JOIN memql.pipelines ON pipelines.name = runs.pipeline
CROSS JOIN memql.last_restore()  -- which fails until a restore has been noticed
WHERE intended_at IS NOT NULL AND cleaned_at IS NULL AND taken_at IS NOT NULL
    AND step ->> 'kind' = 'command'
ORDER BY intended_at, position;

-- name: launch
UPDATE memql.pipeline_steps SET place = coalesce(place, $3) WHERE (run, key) = ($1, $2)
RETURNING place;

-- name: note_waiting
UPDATE memql.pipeline_steps SET waiting = $3
WHERE (run, key) = ($1, $2) AND outcome IS NULL AND waiting IS DISTINCT FROM $3
RETURNING true;

-- name: start
UPDATE memql.pipeline_steps SET started_at = now(), waiting = NULL
WHERE (run, key) = ($1, $2) AND outcome IS NULL AND started_at IS NULL
RETURNING true;

-- name: record
UPDATE memql.pipeline_steps SET outcome = $3, finished_at = now(), waiting = NULL
WHERE (run, key) = ($1, $2) AND outcome IS NULL
RETURNING true;

-- name: release
UPDATE memql.pipeline_steps SET cleaned_at = now()
WHERE (run, key) = ($1, $2) AND cleaned_at IS NULL
RETURNING true;
