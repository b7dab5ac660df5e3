-- The order in which versions are given to the change feed.
--
-- No number that a writer takes can give that order, since it may commit after a higher one. So a
-- write leaves an entry with no place, and readers give places to the entries that have committed.

-- The versions of one concept that one statement appended.
CREATE TABLE memql.changes (
    -- Taken while the rows are locked, so it orders the entries of any one row.
    seq       bigint GENERATED ALWAYS AS IDENTITY,
    place     bigint,
    concept   text COLLATE "C" NOT NULL,
    ids       text[] COLLATE "C" NOT NULL,
    versions  bigint[] NOT NULL
) WITH (toast_tuple_target = 8160);  -- spares the writer from compressing an ordinary batch
CREATE INDEX changes_in_order ON memql.changes (concept, place, seq);

CREATE FUNCTION memql.place_at(instant timestamptz) RETURNS bigint STABLE LANGUAGE sql
    RETURN extract(epoch FROM instant) * 1000000;

-- Places the oldest entries that have no place, and answers how many. Places follow the clock, so
-- a database that was restored does not give out again those that it has lost.
CREATE FUNCTION memql.place_changes(feed text, most int) RETURNS int LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off AS $$
DECLARE
    latest bigint;
    entry tid;
    placed int := 0;
BEGIN
    IF NOT EXISTS (SELECT FROM memql.changes WHERE concept = feed AND place IS NULL) THEN
        RETURN 0;
    END IF;
    -- Held until the commit, so that places become visible in order.
    PERFORM pg_advisory_xact_lock(hashtextextended('memql changes ' || feed, 0));
    SELECT greatest(max(place), memql.place_at(clock_timestamp())) INTO latest
    FROM memql.changes WHERE concept = feed;
    FOR entry IN
        SELECT ctid FROM memql.changes WHERE concept = feed AND place IS NULL
        ORDER BY place, seq LIMIT most
    LOOP
        placed := placed + 1;
        UPDATE memql.changes SET place = latest + placed WHERE ctid = entry;
    END LOOP;
    RETURN placed;
END $$;

-- The versions that follow the `after_n`th of the entry at `after_place`. Place 0 is the start.
CREATE FUNCTION memql.changes_after(feed text, after_place bigint, after_n int, most int)
RETURNS TABLE (place bigint, n int, row_id text, row_version bigint) STABLE LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off AS $$
DECLARE
    entry record;
    given int;
BEGIN
    IF after_place > 0 AND NOT EXISTS (
        SELECT FROM memql.changes c WHERE c.concept = feed AND c.place = after_place
    ) THEN
        RAISE 'the feed has no such place' USING ERRCODE = 'MQ010';
    END IF;
    FOR entry IN
        SELECT * FROM memql.changes c WHERE c.concept = feed AND c.place >= after_place
        ORDER BY c.place
    LOOP
        RETURN QUERY
        SELECT entry.place, item.n::int, item.id, item.version
        FROM unnest(entry.ids, entry.versions) WITH ORDINALITY AS item(id, version, n)
        WHERE entry.place > after_place OR item.n > after_n
        ORDER BY item.n LIMIT most;
        GET DIAGNOSTICS given = ROW_COUNT;
        most := most - given;
        EXIT WHEN most = 0;
    END LOOP;
END $$;
