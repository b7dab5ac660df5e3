-- name: list
SELECT id, operation, capability, target, memql.effect_status(e) AS status, attempt AS attempts,
    cause, started_at AS "startedAt"
FROM memql.effects e
WHERE ($1::text IS NULL OR memql.effect_status(e) = $1)
    AND ($2::text IS NULL OR (started_at, id) < (SELECT started_at, id FROM memql.effects WHERE id = $2))
ORDER BY started_at DESC, id DESC LIMIT $3;

-- name: show
SELECT e.id, e.operation, e.capability, side_effect AS "sideEffect", target, actor,
    memql.effect_status(e) AS status, e.attempt AS attempts, result, cause,
    resolved_by AS "resolvedBy", started_at AS "startedAt", settled_at AS "settledAt",
    worker, output
FROM memql.effects e LEFT JOIN memql.worker_calls c ON (c.effect, c.attempt) = (e.id, e.attempt)
WHERE e.id = $1;

-- name: resolve
UPDATE memql.effects e
SET status = $2, result = $3, resolved_by = $4, settled_at = now(),
    cause = CASE WHEN $2 = 'failed' THEN 'an operator found that it had not happened' END
WHERE id = $1 AND memql.effect_status(e) = 'uncertain'
RETURNING true;

-- name: count_uncertain
SELECT count(*) FROM memql.effects e
WHERE settled_at IS NULL AND memql.effect_status(e) = 'uncertain';

-- name: prune_effects
WITH old AS (
    DELETE FROM memql.effects WHERE id = ANY (ARRAY(
        SELECT id FROM memql.effects
        WHERE started_at < now() - $1::interval AND settled_at < now() - $1::interval
        LIMIT $2 FOR UPDATE SKIP LOCKED))
    RETURNING true
)
SELECT count(*) FROM old;

-- name: prune_calls
-- A call that belongs to an effect leaves with it.
WITH old AS (
    DELETE FROM memql.worker_calls WHERE id = ANY (ARRAY(
        SELECT id FROM memql.worker_calls
        WHERE effect IS NULL AND deadline < now() - interval '10 minutes'
        LIMIT $1 FOR UPDATE SKIP LOCKED))
    RETURNING true
)
SELECT count(*) FROM old;
