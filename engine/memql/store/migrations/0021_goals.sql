-- Goals, and the catalog of automations that they may reuse.

-- What was admitted. How it goes is in the journal of its run, and it is pruned after that is.
CREATE TABLE memql.goals (
    id           uuid PRIMARY KEY,
    run          uuid NOT NULL UNIQUE,
    created_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    user_id      text NOT NULL,
    is_personal  boolean NOT NULL,
    statement    text NOT NULL,
    input        jsonb NOT NULL,
    spine        jsonb NOT NULL,
    program      text GENERATED ALWAYS AS (spine ->> 'program') STORED REFERENCES memql.programs
);
CREATE INDEX goals_by_age ON memql.goals (created_at, id);

CREATE FUNCTION memql.keep_goal() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'a goal''s asker and Spine never change' USING ERRCODE = 'integrity_constraint_violation';
END $$;

CREATE TRIGGER keep_spine BEFORE UPDATE OF run, user_id, is_personal, spine ON memql.goals
    FOR EACH ROW EXECUTE FUNCTION memql.keep_goal();

CREATE VIEW memql.goal_states AS
SELECT goals.id, goals.run, created_at, finished_at, user_id, is_personal, statement, actor, error,
    goals.spine #>> '{templates,plan}' AS spine, route,
    CASE WHEN finished_at IS NULL THEN approval END AS approval,
    CASE WHEN finished_at IS NOT NULL THEN 'closed' WHEN is_begun THEN 'active' ELSE 'open' END
        AS state,
    CASE
        WHEN error ->> 'code' = 'run_abandoned' THEN 'abandoned'
        WHEN finished_at IS NOT NULL THEN status
        WHEN is_waiting THEN 'waiting'
        WHEN route IS NULL THEN 'compiling'
        ELSE 'running'
    END AS status
FROM memql.goals JOIN memql.runs ON runs.id = goals.run, LATERAL (
    SELECT count(*) > 0 AS is_begun,
        bool_or(status = 'running' AND name ~ '^(approval|pause) ') AS is_waiting,
        max(substring(name FROM '^approval (.*)')) FILTER (WHERE status = 'running') AS approval,
        (array_agg(result ->> 'route' ORDER BY recorded_at DESC) FILTER (WHERE name = 'plan'))[1]
            AS route
    FROM memql.steps WHERE run = goals.run
) AS journal;

CREATE VIEW memql."v1:work:goal" AS
SELECT 1::bigint AS version, created_at, false AS retired, 'v1:work:goal' COLLATE "C" AS concept,
    id::text COLLATE "C" AS id, user_id COLLATE "C" AS created_by,
    '{"kind": "engine"}'::jsonb AS provenance,
    jsonb_strip_nulls(jsonb_build_object(
        'ownerUserId', user_id, 'runId', run, 'statement', statement, 'spine', spine,
        'status', state, 'runStatus', status, 'route', route, 'errorCode', error -> 'code',
        'finishedAt', memql.instant(finished_at)
    )) AS payload
FROM memql.goal_states;

CREATE TABLE memql.catalog (
    id           text COLLATE "C" PRIMARY KEY,
    created_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    name         text NOT NULL,
    statement    text NOT NULL,
    template     text,
    source       text,
    proposed_by  text NOT NULL,
    -- The statement, as spine/words.py reduces it for an exact match and for a near one.
    signature    text NOT NULL,
    gist         text[] NOT NULL,
    CHECK (num_nonnulls(template, source) = 1)
);

CREATE VIEW memql.catalog_entries AS
SELECT catalog.*, approvals.id AS approval, coalesce(status, 'withdrawn') AS status
FROM memql.catalog
    LEFT JOIN memql.approvals ON (kind, subject) = ('catalog', catalog.id) AND closed_at IS NULL;

CREATE VIEW memql."v1:work:catalogEntry" AS
SELECT 1::bigint AS version, created_at, false AS retired,
    'v1:work:catalogEntry' COLLATE "C" AS concept, id, proposed_by COLLATE "C" AS created_by,
    '{"kind": "engine"}'::jsonb AS provenance,
    jsonb_strip_nulls(jsonb_build_object(
        'name', name, 'statement', statement, 'template', template, 'source', source,
        'proposedBy', proposed_by, 'status', status, 'approvalId', approval
    )) AS payload
FROM memql.catalog_entries;
