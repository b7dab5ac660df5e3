-- name: lower
-- least() passes over a null, which is no ceiling.
INSERT INTO memql.budgets AS held VALUES ($1, $2, $3, $4, $5, $6, $7)
ON CONFLICT (run) DO UPDATE SET
    token_budget = least(held.token_budget, excluded.token_budget),
    cost_ceiling = least(held.cost_ceiling, excluded.cost_ceiling),
    wall_clock_ms = least(held.wall_clock_ms, excluded.wall_clock_ms),
    max_model_calls = least(held.max_model_calls, excluded.max_model_calls),
    max_retries = least(held.max_retries, excluded.max_retries),
    max_events = least(held.max_events, excluded.max_events)
RETURNING *;

-- name: find
SELECT * FROM memql.budgets WHERE run = $1;

-- name: lock
SELECT * FROM memql.budgets WHERE run = $1 FOR UPDATE;

-- name: usage
SELECT count(*), coalesce(sum(input_tokens + output_tokens), 0)::bigint,
    trim_scale(coalesce(sum(cost), 0))
FROM memql.model_calls WHERE run = $1;
