-- A restored database has forgotten what it told other systems after its backup. This notices
-- one, and keeps it from telling them again.

CREATE TABLE memql.restores (
    number      int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- Random, since one backup may be restored twice.
    id          text NOT NULL DEFAULT right(gen_random_uuid()::text, 12),
    noticed_at  timestamptz NOT NULL DEFAULT clock_timestamp(),
    declared    boolean NOT NULL
);

-- Tells the database in which engines have run from a copy of it.
CREATE TABLE memql.mark (
    singleton  boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    database   oid NOT NULL,
    writer     xid NOT NULL
);

-- Nothing is delivered for these until an operator releases it.
CREATE TABLE memql.holds (
    target   text COLLATE "C",
    concept  text COLLATE "C",
    PRIMARY KEY (target, concept)
);

-- Until it has been reconciled, a mirror's changes may be ones that were acted on before.
CREATE TABLE memql.catch_ups (
    concept  text COLLATE "C" PRIMARY KEY,
    since    timestamptz NOT NULL DEFAULT clock_timestamp(),
    until    timestamptz NOT NULL DEFAULT 'infinity'
);

-- The chains of runs that were under way, or waiting to start, at the time of the backup.
CREATE TABLE memql.restored_chains (chain uuid PRIMARY KEY);

-- An attempt that only the lost part of the journal could account for.
ALTER TABLE memql.effects ADD COLUMN restored boolean NOT NULL DEFAULT false;

-- The mark rests on three things that a dump loses, and that a restart, VACUUM FULL, a physical
-- replica and pg_upgrade keep: the database's OID, the transaction that wrote a row, and the trace
-- of a dropped column. The first two could recur by chance on a new server. The last cannot, but
-- it would miss a copy of the data alone, or one made with TEMPLATE.
CREATE FUNCTION memql.is_copy() RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM memql.mark
        WHERE xmin <> writer
            OR database <> (SELECT oid FROM pg_database WHERE datname = current_database())
            OR NOT EXISTS (
                SELECT FROM pg_attribute
                WHERE attrelid = 'memql.mark'::regclass AND attnum > 0 AND attisdropped));
END $$;

CREATE FUNCTION memql.set_mark() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    ALTER TABLE memql.mark ADD COLUMN trace boolean;
    ALTER TABLE memql.mark DROP COLUMN trace;
    DELETE FROM memql.mark;
    INSERT INTO memql.mark (database, writer)
    SELECT oid, pg_current_xact_id()::xid FROM pg_database WHERE datname = current_database();
END $$;

-- All nulls if there has been none. Whatever could reach another system asks this first, so an
-- engine that was not restarted fails as in an outage until the restore has been noticed.
CREATE FUNCTION memql.last_restore() RETURNS memql.restores STABLE LANGUAGE plpgsql AS $$
BEGIN
    IF memql.is_copy() THEN
        RAISE 'it has just been restored' USING ERRCODE = 'cannot_connect_now';
    END IF;
    RETURN (SELECT r FROM memql.restores r ORDER BY number DESC LIMIT 1);
END $$;

-- Versions that were lost will be numbered again, for other content.
CREATE FUNCTION memql.key_suffix() RETURNS text STABLE LANGUAGE sql
    RETURN coalesce('|r' || (memql.last_restore()).id, '');

CREATE FUNCTION memql.held_concepts(connector text) RETURNS text[] STABLE LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memql.last_restore();
    RETURN ARRAY(SELECT concept FROM memql.holds WHERE target = connector);
END $$;

CREATE FUNCTION memql.lock_restores() RETURNS void LANGUAGE sql
    RETURN pg_advisory_xact_lock(hashtextextended('memql restore', 0));

CREATE FUNCTION memql.declare_restore(by_operator boolean DEFAULT true) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memql.lock_restores();
    -- Its lock waits for those who have asked `last_restore`, and holds off those who have not.
    PERFORM memql.set_mark();
    INSERT INTO memql.restores (declared) VALUES (by_operator);

    -- Entries keep their keys, since their content is the same: a target can tell a repeat.
    UPDATE memql.outbox SET tried = true WHERE NOT tried;
    INSERT INTO memql.holds SELECT target, concept FROM memql.push_targets ON CONFLICT DO NOTHING;

    DELETE FROM memql.catch_ups;
    INSERT INTO memql.catch_ups
    SELECT DISTINCT concept FROM memql.sync_domains WHERE direction = 'inbound';
    INSERT INTO memql.sync_jobs (connector, concept, kind)
    SELECT connector, concept, 'reconcile' FROM memql.sync_domains WHERE direction = 'inbound';

    UPDATE memql.ticks SET tick = now() WHERE tick < now();
    UPDATE memql.events
    SET cause = jsonb_build_object('chain', gen_random_uuid(), 'path', '[]'::jsonb) WHERE cause IS NULL;
    DELETE FROM memql.restored_chains;
    INSERT INTO memql.restored_chains
    SELECT (cause ->> 'chain')::uuid FROM memql.events
    UNION
    SELECT coalesce((cause ->> 'chain')::uuid, id) FROM memql.runs WHERE finished_at IS NULL;
    UPDATE memql.effects SET status = 'uncertain', restored = true, cause = memql.restored_cause()
    WHERE status = 'acting';
    UPDATE memql.effects SET restored = true WHERE status = 'uncertain';
    DELETE FROM memql.worker_calls WHERE ticket IS NULL;
    RETURN (SELECT id FROM memql.restores ORDER BY number DESC LIMIT 1);
END $$;

-- Gives the id of a restore that it is the first to notice.
CREATE FUNCTION memql.notice_restore() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    -- Before any read of the mark, whose lock would otherwise deadlock with another noticer's.
    PERFORM memql.lock_restores();
    IF NOT EXISTS (SELECT FROM memql.mark) THEN
        PERFORM memql.set_mark();
    ELSIF memql.is_copy() THEN
        RETURN memql.declare_restore(false);
    END IF;
    RETURN NULL;
END $$;

-- The program is as old as the backup, until the operator applies today's. A target that this
-- brings back would be sent every row as it was.
CREATE FUNCTION memql.hold_late_target() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memql.lock_restores();
    INSERT INTO memql.holds SELECT NEW.target, NEW.concept
    WHERE EXISTS (SELECT FROM memql.restores WHERE noticed_at > now() - interval '1 hour')
        OR EXISTS (SELECT FROM memql.holds JOIN memql.push_targets USING (target, concept))
    ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;

CREATE TRIGGER hold_late_target AFTER INSERT ON memql.push_targets FOR EACH ROW
    EXECUTE FUNCTION memql.hold_late_target();

CREATE FUNCTION memql.end_catch_up() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE memql.catch_ups SET until = NEW.finished_at
    WHERE concept = NEW.concept AND since < NEW.started_at AND until = 'infinity';
    RETURN NULL;
END $$;

CREATE TRIGGER end_catch_up AFTER UPDATE OF status ON memql.sync_jobs FOR EACH ROW
    WHEN (NEW.kind = 'reconcile' AND NEW.status IN ('complete', 'skipped') AND NOT NEW.dry_run)
    EXECUTE FUNCTION memql.end_catch_up();

CREATE FUNCTION memql.restored_cause() RETURNS text IMMUTABLE LANGUAGE sql
    RETURN 'the database was restored, and it may have been done after the backup';

-- Whether the run follows from something that may have been handled after the backup.
CREATE FUNCTION memql.may_be_repeat(run uuid) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
DECLARE
    first uuid := (SELECT coalesce((cause ->> 'chain')::uuid, id) FROM memql.runs WHERE id = run);
BEGIN
    RETURN EXISTS (SELECT FROM memql.restored_chains WHERE chain = first) OR EXISTS (
        SELECT FROM memql.runs JOIN memql.catch_ups ON concept = event #>> '{payload,concept}'
        WHERE id = first AND event #>> '{payload,provenance,kind}' = 'connector'
            AND (event ->> 'timestamp')::timestamptz < until);
END $$;

-- Such a run's attempt is born uncertain, and so is not made, unless an operator has found since
-- the restore that the effect did not happen.
CREATE FUNCTION memql.doubt_attempt() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    restored_at timestamptz := (memql.last_restore()).noticed_at;
BEGIN
    NEW.restored := false;
    IF restored_at IS NOT NULL AND (TG_OP = 'INSERT' OR OLD.settled_at < restored_at)
        AND memql.may_be_repeat(substring(NEW.operation FROM '^([0-9a-f-]{36})/')::uuid)
    THEN
        NEW.status := 'uncertain';
        NEW.restored := true;
        NEW.cause := memql.restored_cause();
    END IF;
    RETURN NEW;
END $$;

CREATE TRIGGER doubt_attempt BEFORE INSERT OR UPDATE OF attempt ON memql.effects FOR EACH ROW
    EXECUTE FUNCTION memql.doubt_attempt();
