-- The two statements of the write path.

-- The database's clock, as a first row of its own, then the stored rows among `wanted`, which maps
-- concepts to lists of ids. Each concept is planned afresh: a plan kept from when its table was
-- small would go on scanning it.
CREATE FUNCTION memql.read(wanted jsonb) RETURNS TABLE (
    concept text, id text, revision bigint, version bigint, retired boolean, payload jsonb,
    stamp jsonb, created_at timestamptz
) LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    one record;
BEGIN
    created_at := clock_timestamp();
    RETURN NEXT;
    FOR one IN SELECT * FROM jsonb_each(wanted) LOOP
        RETURN QUERY EXECUTE
            'SELECT concept, id, revision, version, retired, payload, stamp, created_at '
            'FROM memql.rows WHERE concept = $1 AND id = ANY ($2)'
        USING one.key, ARRAY(SELECT jsonb_array_elements_text(one.value));
    END LOOP;
END $$;

-- For a batch of rows, one statement moves each current row and appends its versions, their entry
-- in the change feed, outbox entries, events and journal steps. It returns the numbers (n) of the
-- rows that another writer moved first. Those get nothing appended, and stay locked until the
-- transaction ends.
--
-- An entry of `batch` is a version. One with a `revision` is the last of its row, and one that is
-- not `appended` only moves the row's stamp. One with no `created_at` gets `clock`. With
-- `patience`, the wait for another transaction's rows is no longer than that.
CREATE FUNCTION memql.write(
    program text, lease text, lease_epoch bigint, patience text,
    batch jsonb, outbox jsonb, events jsonb, steps jsonb, OUT beaten int[], OUT clock timestamptz
) LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    suffix text;
BEGIN
    PERFORM memql.fence(program, lease, lease_epoch);
    clock := clock_timestamp();
    IF patience IS NOT NULL THEN
        PERFORM set_config('lock_timeout', patience, true);
    END IF;
    IF outbox <> '[]' THEN
        suffix := memql.key_suffix();
    END IF;
    IF steps <> '[]' THEN
        PERFORM memql.fence_runs(steps);
    END IF;
    WITH incoming AS MATERIALIZED (
        SELECT * FROM jsonb_to_recordset(batch) AS v(
            n int, concept text COLLATE "C", id text COLLATE "C", revision bigint, version bigint,
            appended boolean, created_at timestamptz, created_by text, retired boolean,
            provenance jsonb, payload jsonb, stamp jsonb)
    ), moved AS (
        INSERT INTO memql.rows AS stored (
            concept, id, revision, version, created_at, created_by, retired, provenance, payload,
            stamp)
        SELECT concept, id, revision, version, coalesce(created_at, clock), created_by, retired,
            provenance, payload, stamp
        FROM incoming WHERE revision IS NOT NULL
        ORDER BY concept, id
        ON CONFLICT (id, concept) DO UPDATE SET
            revision = excluded.revision, version = excluded.version,
            created_at = excluded.created_at, retired = excluded.retired, stamp = excluded.stamp,
            created_by = CASE excluded.version
                WHEN stored.version THEN stored.created_by ELSE excluded.created_by END,
            provenance = CASE excluded.version
                WHEN stored.version THEN stored.provenance ELSE excluded.provenance END,
            payload = CASE excluded.version
                WHEN stored.version THEN stored.payload ELSE excluded.payload END
        WHERE stored.revision = excluded.revision - 1
        RETURNING concept, id
    ), lost AS MATERIALIZED (
        SELECT coalesce(array_agg(n), '{}') AS numbers FROM incoming
        WHERE revision IS NOT NULL AND (concept, id) NOT IN (SELECT concept, id FROM moved)
    ), history AS (
        INSERT INTO memql.versions (
            concept, id, version, created_at, created_by, retired, provenance, payload)
        SELECT concept, id, version, coalesce(created_at, clock), created_by, retired, provenance,
            payload
        FROM lost, incoming WHERE appended AND n <> ALL (numbers)
    ), announced AS (
        INSERT INTO memql.changes (concept, ids, versions)
        SELECT concept, array_agg(id ORDER BY n, version), array_agg(version ORDER BY n, version)
        FROM lost, incoming WHERE appended AND n <> ALL (numbers) GROUP BY concept
    ), entries AS (
        INSERT INTO memql.outbox (target, concept, row_id, version, action, key)
        SELECT target, concept, row_id, version, action, key || suffix
        FROM lost, jsonb_to_recordset(outbox) AS e(
            n int, target text, concept text, row_id text, version bigint, action text, key text)
        WHERE n <> ALL (numbers)
    ), fired AS (
        INSERT INTO memql.events (automation, event, cause)
        SELECT automation, event, cause
        FROM lost, jsonb_to_recordset(events) AS e(n int, automation text, event jsonb, cause jsonb)
        WHERE n <> ALL (numbers)
    ), journaled AS (
        INSERT INTO memql.steps (run, key, line, kind, name, status, result)
        SELECT run, key, line, 'mutation', name, 'succeeded', result
        FROM lost, jsonb_to_recordset(steps) AS s(
            n int, run uuid, key text, line int, name text, result jsonb)
        WHERE n <> ALL (numbers)
    )
    SELECT numbers INTO beaten FROM lost;
END $$;
