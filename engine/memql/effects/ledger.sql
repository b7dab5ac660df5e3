-- name: standing
SELECT memql.effect_status(e) AS status, attempt, capability, arguments, result, cause, restored,
    extract(epoch FROM deadline - now())::float AS seconds_left
FROM memql.effects e WHERE id = $1;

-- name: claim
-- Wins only if the effect still stands as the caller saw it: at attempt $9, in status $10.
INSERT INTO memql.effects AS e
    (id, operation, capability, side_effect, target, arguments, actor, deadline)
VALUES ($1, $2, $3, $4, $5, $6, $7, now() + make_interval(secs => $8))
ON CONFLICT (id) DO UPDATE
SET attempt = e.attempt + 1, status = 'acting', deadline = excluded.deadline,
    cause = NULL, resolved_by = NULL, settled_at = NULL
WHERE e.attempt = $9 AND memql.effect_status(e) = $10
RETURNING CASE WHEN NOT restored THEN attempt END;

-- name: settle
UPDATE memql.effects
SET status = $3, result = $4, cause = $5, settled_at = CASE WHEN $3 <> 'uncertain' THEN now() END
WHERE id = $1 AND attempt = $2 AND settled_at IS NULL AND status <> $3
RETURNING capability;
