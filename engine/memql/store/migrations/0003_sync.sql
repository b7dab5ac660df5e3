-- The queues and cursors of data sync.

-- The @mirroredTo targets of the active program, kept in step by its activation.
CREATE TABLE memql.push_targets (
    concept  text COLLATE "C",
    target   text COLLATE "C",
    -- Whether the rows from before this target was named have their entries yet.
    seeded   boolean NOT NULL DEFAULT false,
    PRIMARY KEY (concept, target)
);

-- Each concept that names a connector.
CREATE TABLE memql.sync_domains (
    connector        text COLLATE "C",
    concept          text COLLATE "C",
    direction        text NOT NULL CHECK (direction IN ('inbound', 'outbound')),
    created_at       timestamptz NOT NULL DEFAULT now(),
    -- By an operator's command, and by the Connector's spec.
    paused           boolean NOT NULL DEFAULT false,
    suspended        boolean NOT NULL DEFAULT false,
    last_inbound_at  timestamptz,
    lag_seconds      float8,
    stale_count      bigint NOT NULL DEFAULT 0,
    -- What keeps the drain from working on it, and whether that drain has its connector.
    obstacle         text,
    bound            boolean NOT NULL DEFAULT true,
    -- For each kind of job, the key of the last request that came with one.
    asked            jsonb NOT NULL DEFAULT '{}',
    PRIMARY KEY (connector, concept)
);
-- Each claim asks which are paused, and must not read the versions that every webhook leaves.
CREATE INDEX sync_domains_paused ON memql.sync_domains (connector) WHERE paused;

-- Entries on their way. The payload is that of the version named. A claim changes no indexed
-- column and finds room on its page, so it costs no index write.
CREATE TABLE memql.outbox (
    seq            bigint GENERATED ALWAYS AS IDENTITY,
    version        bigint,
    created_at     timestamptz NOT NULL DEFAULT now(),
    -- Null while it waits for an earlier version of its row, or for a pause to end, so that claims
    -- do not have to step over it.
    due_at         timestamptz DEFAULT now(),
    claimed_until  timestamptz,
    attempts       int NOT NULL DEFAULT 0 CHECK (attempts >= 0),
    -- The target may already have it. Unlike an attempt, this is never refunded.
    tried          boolean NOT NULL DEFAULT false,
    -- It may be what killed a drain.
    suspect        boolean NOT NULL DEFAULT false,
    parked         boolean NOT NULL DEFAULT false,
    target         text COLLATE "C",
    concept        text COLLATE "C",
    row_id         text COLLATE "C",
    action         text NOT NULL CHECK (action IN ('upsert', 'retire')),
    key            text NOT NULL,
    last_error     text,
    PRIMARY KEY (concept, row_id, version, target)
) WITH (fillfactor = 50, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 20000);
CREATE INDEX outbox_due ON memql.outbox (target, suspect, due_at, seq) WHERE due_at IS NOT NULL;
CREATE INDEX outbox_behind ON memql.outbox (concept, row_id, target, version) WHERE due_at IS NULL;

CREATE TABLE memql.outbox_closed (
    seq         bigint NOT NULL,
    version     bigint NOT NULL,
    created_at  timestamptz NOT NULL,
    closed_at   timestamptz NOT NULL DEFAULT now(),
    attempts    int NOT NULL,
    status      text NOT NULL CHECK (status IN ('delivered', 'superseded', 'dead', 'discarded')),
    target      text COLLATE "C" NOT NULL,
    concept     text COLLATE "C" NOT NULL,
    row_id      text COLLATE "C" NOT NULL,
    action      text NOT NULL,
    key         text NOT NULL,
    last_error  text
);
CREATE INDEX outbox_by_status ON memql.outbox_closed (status, created_at);
CREATE INDEX outbox_undelivered ON memql.outbox_closed (target, concept, row_id)
    WHERE status <> 'delivered';

-- What a target calls a row, and the version that it had when it said so.
CREATE TABLE memql.remote_ids (
    concept    text COLLATE "C",
    row_id     text COLLATE "C",
    target     text COLLATE "C",
    version    bigint NOT NULL,
    remote_id  text NOT NULL,
    PRIMARY KEY (concept, row_id, target)
);

-- Held by whoever changes a target's queue, except by appending a write's own entry. Otherwise a
-- newer version could go out just as an old one was put back, or an entry be set behind just as
-- what it waits for ended.
CREATE FUNCTION memql.lock_outbox(target text) RETURNS void LANGUAGE sql
    RETURN pg_advisory_xact_lock(hashtextextended('memql outbox ' || target, 0));

-- Looks at the oldest entries due `since`, and at most one suspect. It claims each that is first in
-- its row and not paused, counting the attempt, and sets the others behind. Those have no `came_due`.
-- Both times are seconds since the epoch.
--
-- Here and below, entries are found by scalar subqueries and changed by ctid alone. Given any choice,
-- a plan made while the queue was empty would go on scanning it.
CREATE FUNCTION memql.claim_entries(
    program text, lease text, lease_epoch bigint,
    connector text, ordinary int, suspects int, seconds float8, since float8
) RETURNS TABLE (
    came_due float8, key text, concept text, row_id text, version bigint, action text,
    payload bytea, remote_id text, uncertain boolean, attempts int, suspect boolean
) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off AS $$
#variable_conflict use_column
DECLARE
    paused_concepts text[];
    due tid[];
    waiting tid[];
    until timestamptz;
BEGIN
    PERFORM memql.fence(program, lease, lease_epoch), memql.lock_outbox(connector);
    until := clock_timestamp() + make_interval(secs => seconds);
    paused_concepts := memql.held_concepts(connector) || ARRAY(
        SELECT concept FROM memql.sync_domains d
        WHERE d.connector = claim_entries.connector AND paused);
    SELECT array_agg(place) FILTER (WHERE waits), array_agg(place) FILTER (WHERE waits IS NOT TRUE)
    INTO waiting, due
    FROM (VALUES (true, suspects), (false, ordinary)) AS kind(is_suspect, most), LATERAL (
        SELECT ctid AS place, concept = ANY (paused_concepts) OR version > 1 AND (
            SELECT true FROM memql.outbox earlier
            WHERE (earlier.concept, earlier.row_id, earlier.target) = (e.concept, e.row_id, e.target)
                AND earlier.version < e.version
            LIMIT 1) AS waits
        FROM memql.outbox e
        WHERE target = connector AND suspect = is_suspect
            AND due_at BETWEEN to_timestamp(since) AND now() AND claimed_until IS NULL
        ORDER BY due_at, seq LIMIT most) oldest;
    RETURN QUERY
    UPDATE memql.outbox SET due_at = NULL WHERE ctid = ANY (waiting)
    RETURNING NULL::float8, key, '', '', 0::bigint, '', NULL::bytea, NULL, false, 0, false;
    RETURN QUERY
    WITH claimed AS (
        UPDATE memql.outbox SET claimed_until = until, attempts = attempts + 1
        WHERE ctid = ANY (due)
        RETURNING *
    )
    SELECT date_part('epoch', e.due_at), e.key, e.concept, e.row_id, e.version, e.action,
        (SELECT convert_to(v.payload::text, 'UTF8') FROM memql.versions v
            WHERE (v.concept, v.id, v.version) = (e.concept, e.row_id, e.version)),
        known.remote_id, e.tried OR e.version <> coalesce(known.version, 0) + 1,
        e.attempts, e.suspect
    FROM claimed e LEFT JOIN LATERAL (
        SELECT r.remote_id, r.version FROM memql.remote_ids r
        WHERE (r.concept, r.row_id, r.target) = (e.concept, e.row_id, e.target) LIMIT 1
    ) known ON true
    ORDER BY e.due_at, e.seq;
END $$;

-- Ends claimed entries as delivered or dead, and lets the next version of each row come due.
-- It does not wait for the disk: were it lost, the entries would only be sent again.
CREATE FUNCTION memql.close_entries(
    lease text, lease_epoch bigint, connector text, outcome text,
    concepts text[], row_ids text[], versions bigint[], claims int[], remote jsonb
) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off AS $$
BEGIN
    PERFORM memql.fence(NULL, lease, lease_epoch), memql.lock_outbox(connector);
    PERFORM set_config('synchronous_commit', 'off', true);
    WITH closed AS (
        DELETE FROM memql.outbox WHERE ctid = ANY (ARRAY(
            SELECT (
                SELECT ctid FROM memql.outbox
                WHERE (concept, row_id, version, target) = (c, r, v, connector)
                    AND attempts = a AND claimed_until IS NOT NULL)
            FROM unnest(concepts, row_ids, versions, claims) AS given(c, r, v, a)))
        RETURNING *
    )
    INSERT INTO memql.outbox_closed (
        seq, version, created_at, attempts, status, target, concept, row_id, action, key, last_error)
    SELECT seq, version, created_at, attempts, outcome, target, concept, row_id, action, key,
        CASE WHEN outcome = 'dead' THEN last_error END
    FROM closed;
    -- Asking first saves a look-up for each row, but may have many dead entries to step over.
    IF (CASE WHEN cardinality(row_ids) < 100 THEN true
        ELSE EXISTS (SELECT FROM memql.outbox WHERE due_at IS NULL) END)
    THEN
        UPDATE memql.outbox SET due_at = created_at WHERE ctid = ANY (ARRAY(
            SELECT (
                SELECT ctid FROM memql.outbox
                WHERE (concept, row_id, target) = (c, r, connector) AND due_at IS NULL
                ORDER BY version LIMIT 1)
            FROM unnest(concepts, row_ids) AS given(c, r)));
    END IF;
    IF remote <> '[]' THEN
        INSERT INTO memql.remote_ids
        SELECT given.concept, given.row_id, connector, given.version, given.remote_id
        FROM jsonb_populate_recordset(NULL::memql.remote_ids, remote) AS given
        ON CONFLICT (concept, row_id, target)
        DO UPDATE SET version = excluded.version, remote_id = excluded.remote_id;
    END IF;
END $$;

-- Verified webhooks. Those with a `due_at` are the queue.
CREATE TABLE memql.inbound (
    -- A digest of the source, the signed bytes and the kept headers, so a redelivery finds its row.
    id            text COLLATE "C" PRIMARY KEY,
    seq           bigint GENERATED ALWAYS AS IDENTITY,
    received_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- 'infinity' while it is held for a paused domain.
    due_at        timestamptz,
    processed_at  timestamptz,
    attempts      int NOT NULL DEFAULT 0,
    repeats       int NOT NULL DEFAULT 0,
    is_text       boolean NOT NULL,
    status        text NOT NULL DEFAULT 'received'
        CHECK (status IN ('received', 'processing', 'processed', 'failed')),
    source        text COLLATE "C" NOT NULL,
    content_type  text,
    headers       jsonb NOT NULL,
    body          bytea NOT NULL,
    counts        jsonb NOT NULL DEFAULT '{}',
    -- The canonical ids of the rows that it named, by which an erasure finds it.
    subjects      text[],
    last_error    text,
    CHECK (due_at IS NOT NULL OR status IN ('processed', 'failed'))
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX inbound_queue ON memql.inbound (source, seq) WHERE due_at IS NOT NULL;
CREATE INDEX inbound_failed ON memql.inbound (source, processed_at) WHERE status = 'failed';
CREATE INDEX inbound_by_age ON memql.inbound (received_at);
-- For listings. Its collation keeps the drain's statements off it, since it is full of dead entries.
CREATE INDEX inbound_by_status ON memql.inbound (status COLLATE "C", received_at);

-- Makes a request due, and gives its source. Those received before it go too, so that runs
-- finishing out of order reorder nothing. Any older than `unrouted` seconds are due already.
CREATE FUNCTION memql.route_request(request text, unrouted float8) RETURNS text LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off AS $$
DECLARE
    routed record;
BEGIN
    SELECT source, received_at INTO routed FROM memql.inbound WHERE id = request;
    UPDATE memql.inbound SET due_at = now() WHERE id = ANY (ARRAY(
        SELECT id FROM memql.inbound
        WHERE received_at BETWEEN now() - make_interval(secs => unrouted) AND routed.received_at
            AND source = routed.source AND status = 'received'
            -- With coalesce, the planner cannot turn to the queue's index and its dead entries.
            AND coalesce(due_at > now() AND isfinite(due_at), false)
        ORDER BY received_at DESC LIMIT 100 FOR UPDATE SKIP LOCKED));
    RETURN routed.source;
END $$;

-- Records to ask the origin about. Doubts about one record share a row, and so a request.
CREATE TABLE memql.refetches (
    connector   text COLLATE "C",
    concept     text COLLATE "C",
    row_id      text COLLATE "C",
    -- Rises with each doubt. An answer settles only those raised before it was asked for.
    doubts      bigint NOT NULL DEFAULT 1,
    known       jsonb NOT NULL,
    -- When the last doubt was received, in microseconds, if it is a delete that waits to be confirmed.
    deleted_at  bigint,
    attempts    int NOT NULL DEFAULT 0,
    due_at      timestamptz NOT NULL DEFAULT now(),
    last_error  text,
    PRIMARY KEY (connector, concept, row_id),
    FOREIGN KEY (connector, concept) REFERENCES memql.sync_domains ON DELETE CASCADE
);
CREATE INDEX refetches_due ON memql.refetches (connector, due_at);

-- Records of the origin that the mirror could not take, until it takes them or they are gone.
CREATE TABLE memql.set_aside (
    connector  text COLLATE "C",
    concept    text COLLATE "C",
    row_id     text COLLATE "C",
    field      text,
    message    text NOT NULL,
    seen_at    timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (connector, concept, row_id),
    FOREIGN KEY (connector, concept) REFERENCES memql.sync_domains ON DELETE CASCADE
);

CREATE TABLE memql.sync_jobs (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    connector    text COLLATE "C" NOT NULL,
    concept      text COLLATE "C" NOT NULL,
    kind         text NOT NULL CHECK (kind IN ('backfill', 'reconcile', 'poll')),
    status       text NOT NULL DEFAULT 'queued'
        CHECK (status IN ('queued', 'running', 'complete', 'failed', 'skipped')),
    dry_run      boolean NOT NULL DEFAULT false,
    force        boolean NOT NULL DEFAULT false,
    -- The `Domain.mapping` that its progress was made under.
    mapping      text,
    cursor       text,
    -- How many times it has read the listing to its end.
    listings     int NOT NULL DEFAULT 0,
    counts       jsonb NOT NULL DEFAULT '{}',
    differences  jsonb NOT NULL DEFAULT '[]',
    error        text,
    started_at   timestamptz,
    finished_at  timestamptz,
    CHECK ((finished_at IS NULL) = (status IN ('queued', 'running'))),
    FOREIGN KEY (connector, concept) REFERENCES memql.sync_domains ON DELETE CASCADE
);
CREATE INDEX sync_jobs_by_domain ON memql.sync_jobs (connector, concept, kind, id);
CREATE UNIQUE INDEX one_running_job ON memql.sync_jobs (connector, concept) WHERE status = 'running';

-- The ids that a running reconcile has seen, a page to a row.
CREATE TABLE memql.listed (
    job  bigint NOT NULL REFERENCES memql.sync_jobs ON DELETE CASCADE,
    ids  text[] COLLATE "C" NOT NULL
);
CREATE INDEX listed_by_job ON memql.listed (job);
