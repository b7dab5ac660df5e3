-- name: recall
SELECT reply FROM memql.model_calls WHERE key = $1 AND reply IS NOT NULL ORDER BY id LIMIT 1;

-- name: charge
INSERT INTO memql.model_calls (
    key, run, user_id, prompt, provider, input_tokens, output_tokens, cost)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
RETURNING id;

-- name: settle
-- A reply that arrives after an erasure is not kept.
UPDATE memql.model_calls
SET status = $2, reply = CASE WHEN key IS NOT NULL THEN $3::jsonb END,
    input_tokens = coalesce($4, input_tokens), output_tokens = coalesce($5, output_tokens),
    cost = coalesce($6, cost)
WHERE id = $1;

-- name: prune
-- Both last as long as their run does.
WITH spent AS (
    DELETE FROM memql.budgets WHERE NOT EXISTS (SELECT FROM memql.runs WHERE id = run)
), old AS (
    DELETE FROM memql.model_calls WHERE id = ANY (ARRAY(
        SELECT id FROM memql.model_calls AS call
        WHERE started_at < now() - $1::interval
            AND NOT EXISTS (SELECT FROM memql.runs WHERE runs.id = call.run)
        LIMIT $2 FOR UPDATE SKIP LOCKED))
    RETURNING true
)
SELECT count(*) FROM old;
