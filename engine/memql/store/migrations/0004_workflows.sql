-- Events, the journal of the runs that they start, schedules and claims.

-- One per subscribed automation. It leaves in the commit that opens its run.
CREATE TABLE memql.events (
    seq         bigint GENERATED ALWAYS AS IDENTITY,
    automation  text COLLATE "C",
    event       jsonb NOT NULL,
    cause       jsonb,
    PRIMARY KEY (automation, seq)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);

-- The processes that are carrying runs out.
CREATE TABLE memql.runners (
    name        text PRIMARY KEY,
    expires_at  timestamptz NOT NULL
);

CREATE TABLE memql.runs (
    id           uuid PRIMARY KEY,
    -- Orders the runs that wait for their turn under @mode.
    seq          bigint GENERATED ALWAYS AS IDENTITY,
    started_at   timestamptz NOT NULL,
    finished_at  timestamptz,
    -- The fence. It rises when the run changes hands or ends.
    term         int NOT NULL,
    -- How many runners in a row have died with this run, and how many steps it had then.
    deaths       int NOT NULL DEFAULT 0,
    progress     int NOT NULL DEFAULT 0,
    runner       text,
    role         text NOT NULL,
    kind         text NOT NULL,
    name         text COLLATE "C" NOT NULL,
    trigger      text NOT NULL,
    status       text NOT NULL,
    program      text NOT NULL,
    definition   text NOT NULL,
    -- A user's own automation, which is no part of the program.
    source       text,
    -- The runs that called this one, outermost first.
    ancestors    uuid[],
    -- Shared by the runs of one automation that follow from its own earlier run in one chain.
    loop         text COLLATE "C",
    actor        jsonb NOT NULL,
    args         jsonb,
    event        jsonb,
    cause        jsonb,
    result       jsonb,
    error        jsonb,
    CHECK ((finished_at IS NULL) = (status IN ('pending', 'queued', 'running')))
);
CREATE INDEX runs_unfinished ON memql.runs (name) WHERE finished_at IS NULL;
CREATE INDEX runs_by_age ON memql.runs (started_at);
CREATE INDEX runs_by_name ON memql.runs (split_part(name, '.', -1), started_at);
CREATE INDEX runs_by_user ON memql.runs ((actor ->> 'user_id'), started_at);
CREATE INDEX runs_by_fault ON memql.runs (status, started_at)
    WHERE status IN ('failed', 'cancelled', 'skipped');
CREATE INDEX runs_by_loop ON memql.runs (loop) WHERE loop IS NOT NULL;

CREATE TABLE memql.steps (
    run          uuid,
    recorded_at  timestamptz NOT NULL DEFAULT clock_timestamp(),
    line         int NOT NULL,
    key          text COLLATE "C",
    kind         text NOT NULL,
    name         text NOT NULL,
    status       text NOT NULL,
    result       jsonb,
    error        jsonb,
    PRIMARY KEY (run, key)
);

-- The last tick that each schedule has claimed.
CREATE TABLE memql.ticks (
    schedule  text PRIMARY KEY,
    cron      text NOT NULL,
    tick      timestamptz NOT NULL
);

CREATE TABLE memql.user_automations (
    name          text PRIMARY KEY,
    user_id       text NOT NULL,
    cron          text NOT NULL,
    source        text NOT NULL,
    actor         jsonb NOT NULL,
    installed_at  timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE memql.claims (
    name        text COLLATE "C",
    key         text COLLATE "C",
    claimant    text NOT NULL,
    expires_at  timestamptz NOT NULL,
    PRIMARY KEY (name, key)
);
CREATE INDEX claims_by_expiry ON memql.claims (expires_at);

CREATE FUNCTION memql.append_events(events jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO memql.events (automation, event, cause)
    SELECT * FROM jsonb_to_recordset(events) AS e(automation text, event jsonb, cause jsonb);
END $$;

-- The oldest events from `since` of each automation that has any: as many as `room` gives it, or
-- else `share`. One with no room gives only the number of its first.
-- The settings keep a plan made on the empty table from scanning a backlog.
CREATE FUNCTION memql.next_events(room jsonb, share int, since bigint) RETURNS SETOF memql.events
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
    SET enable_bitmapscan = off SET jit = off
AS $$
DECLARE
    head memql.events;
    name text COLLATE "C" := '';
BEGIN
    LOOP
        SELECT automation, seq INTO head.automation, head.seq FROM memql.events
        WHERE automation > name AND seq >= since ORDER BY automation, seq LIMIT 1;
        EXIT WHEN NOT FOUND;
        name := head.automation;
        RETURN QUERY SELECT * FROM memql.events WHERE automation = name AND seq >= head.seq
        ORDER BY seq LIMIT greatest(0, coalesce((room ->> name)::int, share));
        IF NOT FOUND THEN
            RETURN NEXT head;
        END IF;
    END LOOP;
END $$;

-- Raises unless each {run, term} is current, and keeps it so until the transaction ends.
CREATE FUNCTION memql.fence_runs(terms jsonb) RETURNS void
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
AS $$
BEGIN
    IF EXISTS (
        SELECT FROM jsonb_to_recordset(terms) AS held(run uuid, term int)
        WHERE held.term IS DISTINCT FROM (SELECT term FROM memql.runs WHERE id = held.run FOR SHARE)
    ) THEN
        RAISE 'the run has ended or changed hands' USING ERRCODE = 'MQ003';
    END IF;
END $$;

CREATE FUNCTION memql.open_runs(opener text, runs jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO memql.runs (
        id, started_at, finished_at, term, runner, role, kind, name, trigger, status, program,
        definition, source, ancestors, loop, actor, args, event, cause, error)
    SELECT id, started_at, finished_at, term, opener, role, kind, name, trigger, status, program,
        definition, source, ancestors, loop, actor, args, event, cause, error
    FROM jsonb_populate_recordset(NULL::memql.runs, runs)
    ON CONFLICT DO NOTHING;
END $$;

-- What a batch of runs has to record, besides the steps that commit with a write.
CREATE FUNCTION memql.journal(
    opener text, opened jsonb, terms jsonb, steps jsonb, events jsonb, endings jsonb
) RETURNS void
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
AS $$
DECLARE
    ending record;
BEGIN
    IF opened <> '[]' THEN
        PERFORM memql.open_runs(opener, opened);
    END IF;
    IF terms <> '[]' THEN
        PERFORM memql.fence_runs(terms);
    END IF;
    IF steps <> '[]' THEN
        INSERT INTO memql.steps (run, key, line, kind, name, status, result, error)
        SELECT run, key, line, kind, name, status, result, error
        FROM jsonb_populate_recordset(NULL::memql.steps, steps)
        ON CONFLICT (run, key) DO UPDATE
        SET status = excluded.status, result = excluded.result, error = excluded.error;
    END IF;
    IF events <> '[]' THEN
        PERFORM memql.append_events(events);
    END IF;
    -- One by one, since a join planned while there were few runs would scan them all.
    FOR ending IN
        SELECT * FROM jsonb_to_recordset(endings)
            AS e(run uuid, status text, result jsonb, error jsonb)
    LOOP
        -- Arguments may be secret, and only a resume needs them.
        UPDATE memql.runs
        SET status = ending.status, result = ending.result, error = ending.error, args = NULL,
            term = term + 1, finished_at = clock_timestamp()
        WHERE id = ending.run;
    END LOOP;
END $$;
