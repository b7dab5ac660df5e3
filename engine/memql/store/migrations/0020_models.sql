-- Calls to language models, and the budgets that they count against.

-- Null is no ceiling.
CREATE TABLE memql.budgets (
    run              uuid PRIMARY KEY,
    token_budget     bigint CHECK (token_budget > 0),
    cost_ceiling     numeric CHECK (cost_ceiling > 0),
    wall_clock_ms    bigint CHECK (wall_clock_ms > 0),
    max_model_calls  bigint CHECK (max_model_calls > 0),
    max_retries      bigint CHECK (max_retries > 0),
    max_events       bigint CHECK (max_events > 0)
);

-- One per attempt. Until it is settled, its figures are the most that it could take.
CREATE TABLE memql.model_calls (
    id             bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    started_at     timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- The caller's name for it, and the request's digest. Null once erased.
    key            text COLLATE "C",
    -- The outermost run under which it was made.
    run            uuid,
    user_id        text NOT NULL,
    prompt         text NOT NULL,
    provider       text NOT NULL,
    status         text NOT NULL DEFAULT 'sent' CHECK (status IN ('sent', 'answered', 'failed')),
    input_tokens   bigint NOT NULL,
    output_tokens  bigint NOT NULL,
    cost           numeric NOT NULL,
    reply          jsonb CHECK (reply IS NULL OR (status = 'answered' AND key IS NOT NULL))
);
CREATE INDEX model_calls_by_key ON memql.model_calls USING hash (key);
CREATE INDEX model_calls_by_run ON memql.model_calls (run);
CREATE INDEX model_calls_by_age ON memql.model_calls (started_at);

CREATE VIEW memql."v1:platform:modelCall" AS
SELECT 1::bigint AS version, started_at AS created_at, false AS retired,
    'v1:platform:modelCall' COLLATE "C" AS concept, id::text COLLATE "C" AS id,
    user_id COLLATE "C" AS created_by, '{"kind": "engine"}'::jsonb AS provenance,
    jsonb_strip_nulls(jsonb_build_object(
        'runId', run, 'prompt', prompt, 'provider', provider, 'status', status,
        'inputTokens', input_tokens, 'outputTokens', output_tokens, 'cost', trim_scale(cost)
    )) AS payload
FROM memql.model_calls;
