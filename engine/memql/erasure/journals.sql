-- name: drop_events
-- $1 to $3 are the clues. A published event goes if it holds a value of the row, and either names
-- the row or follows from it. Another row's event is left alone.
DELETE FROM memql.events
WHERE event::text LIKE $1 OR (
    event ->> 'kind' = 'message' AND event::text LIKE ANY ($3)
    AND (event::text LIKE ANY ($2) OR memql.chain_began_with(cause, $1)))
RETURNING true;

-- name: families
-- The outermost runs under which something holds the row. One that has not finished will be
-- cancelled, so a value alone is not enough: it must come from a query ($4) of the row's concept,
-- or as for a published event.
WITH records AS (
    SELECT id AS run, false AS is_read, concat(args, event, result, error) AS document
    FROM memql.runs
    UNION ALL
    SELECT run, kind = 'query' AND name = ANY ($4), concat(result, error) FROM memql.steps
)
SELECT DISTINCT root.id, root.finished_at IS NULL AS is_going
FROM (SELECT * FROM records WHERE document LIKE ANY ($1::text || $3::text[]) OFFSET 0) AS found
    JOIN memql.runs ON runs.id = found.run
    JOIN memql.runs AS root ON root.id = coalesce(runs.ancestors[1], runs.id)
WHERE root.finished_at IS NOT NULL OR document LIKE $1 OR is_read OR (
    coalesce(root.event ->> 'kind', '') NOT LIKE 'node.%'
    AND (document LIKE ANY ($2) OR memql.chain_began_with(root.cause, $1)));

-- name: blank_runs
-- What happened stays on record, and what it happened to goes.
WITH family AS (
    UPDATE memql.runs SET args = NULL, result = NULL, error = memql.erased_error(error),
        event = event || jsonb_build_object('payload', '{}'::jsonb)
    WHERE id = ANY ($1) OR ancestors[1] = ANY ($1)
    RETURNING id
)
UPDATE memql.steps SET result = NULL, error = memql.erased_error(error)
WHERE run = ANY (ARRAY(SELECT id FROM family));

-- name: blank_effects
-- A run that is still going may ask for its receipt again. An operator needs the target of an
-- uncertain effect, so that goes only if it holds a value.
WITH blanked AS (
    UPDATE memql.effects e SET result = NULL, cause = memql.erased_text(cause),
        target = CASE WHEN to_json(target)::text LIKE ANY ($2)
            THEN memql.erased_text(target) ELSE target END
    WHERE split_part(operation, '/', 1) = ANY ($1::uuid[]::text[]) OR (
        concat(result, to_json(cause), to_json(target)) LIKE ANY ($2)
        AND split_part(operation, '/', 1) NOT IN (
            SELECT id::text FROM memql.runs WHERE finished_at IS NULL))
    RETURNING id
), calls AS (
    DELETE FROM memql.worker_calls
    WHERE split_part(operation, '/', 1) = ANY ($1::uuid[]::text[]) OR effect IN (TABLE blanked)
)
SELECT count(*) FROM blanked;

-- name: drop_claims
DELETE FROM memql.claims WHERE to_json(key)::text LIKE ANY ($1);

-- name: drop_events_of
DELETE FROM memql.events WHERE event #>> '{payload,id}' = ANY ($1);

-- name: families_of
SELECT id, finished_at IS NULL AS is_going FROM memql.runs
WHERE started_at >= $2 AND event #>> '{payload,id}' = ANY ($1);
