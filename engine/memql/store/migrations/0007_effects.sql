-- What has been done to other systems, and the workers that do some of it.

-- One per operation: its intent, and then its receipt. Arguments may hold secrets, and are not kept.
CREATE TABLE memql.effects (
    id           text COLLATE "C" PRIMARY KEY,
    operation    text NOT NULL,
    capability   text NOT NULL,
    side_effect  text NOT NULL CHECK (side_effect IN ('write', 'exec')),
    target       text NOT NULL,
    arguments    bytea NOT NULL,  -- their digest
    actor        text NOT NULL,
    -- The fence: only the latest attempt can settle the effect.
    attempt      int NOT NULL DEFAULT 1,
    status       text NOT NULL DEFAULT 'acting'
        CHECK (status IN ('acting', 'uncertain', 'succeeded', 'failed')),
    -- By when the attempt has stopped, whatever became of its engine.
    deadline     timestamptz NOT NULL,
    result       jsonb,
    cause        text,
    resolved_by  text,
    started_at   timestamptz NOT NULL DEFAULT now(),
    settled_at   timestamptz,
    CHECK ((settled_at IS NULL) = (status IN ('acting', 'uncertain')))
);
CREATE INDEX effects_by_age ON memql.effects (started_at);
CREATE INDEX effects_unsettled ON memql.effects (started_at) WHERE settled_at IS NULL;

-- An attempt that outlived its deadline is uncertain, though no engine was left to say so.
CREATE FUNCTION memql.effect_status(effect memql.effects) RETURNS text STABLE LANGUAGE sql
    RETURN CASE WHEN effect.status = 'acting' AND effect.deadline <= now()
        THEN 'uncertain' ELSE effect.status END;

CREATE TABLE memql.workers (
    name          text PRIMARY KEY,
    token         bytea NOT NULL UNIQUE,  -- its digest
    capabilities  text[] NOT NULL,
    added_at      timestamptz NOT NULL DEFAULT now(),
    seen_at       timestamptz
);

-- Carries a call from the replica that runs it to the one that its worker has dialled, and back.
CREATE TABLE memql.worker_calls (
    id           uuid PRIMARY KEY,
    -- The attempt that this call is. A read and a lookup have none.
    effect       text COLLATE "C" REFERENCES memql.effects ON DELETE CASCADE,
    attempt      int,
    operation    text NOT NULL,
    capability   text NOT NULL,
    is_lookup    boolean NOT NULL,
    -- With a placeholder for each secret.
    arguments    jsonb NOT NULL,
    -- The one worker that may take it, or the one that has.
    worker       text,
    ticket       text,
    created_at   timestamptz NOT NULL DEFAULT now(),
    start_by     timestamptz NOT NULL,
    deadline     timestamptz NOT NULL,
    cancel_at    timestamptz,
    reports      bigint NOT NULL DEFAULT 0,
    output       text NOT NULL DEFAULT '',
    outcome      jsonb,
    UNIQUE (effect, attempt),
    UNIQUE (worker, ticket)
);
CREATE INDEX worker_calls_waiting ON memql.worker_calls (capability, created_at)
    WHERE ticket IS NULL AND outcome IS NULL;
CREATE INDEX worker_calls_passing ON memql.worker_calls (deadline) WHERE effect IS NULL;
