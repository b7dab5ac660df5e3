-- Files that runs produce. The bytes are in a directory or a bucket; these tables are the truth.

-- The intent, then the receipt, then the tombstone. Only the status and the times ever change.
CREATE TABLE memql.artifacts (
    id          text COLLATE "C" PRIMARY KEY,  -- a digest of the next five
    owner       text NOT NULL,
    run         text COLLATE "C" NOT NULL,
    step        text COLLATE "C" NOT NULL,
    attempt     int NOT NULL,
    path        text COLLATE "C" NOT NULL,
    media_type  text NOT NULL,
    size        bigint NOT NULL CHECK (size >= 0),
    sha256      text NOT NULL,
    is_private  boolean NOT NULL,
    status      text NOT NULL DEFAULT 'reserved' CHECK (status IN ('reserved', 'ready', 'retired')),
    -- Its run is gone, so it is retired as soon as nothing pins it.
    unwanted    boolean NOT NULL DEFAULT false,
    created_at  timestamptz NOT NULL DEFAULT clock_timestamp(),
    retired_at  timestamptz,
    CHECK ((retired_at IS NULL) = (status <> 'retired'))
);
CREATE INDEX artifacts_by_run ON memql.artifacts (run, step, attempt);
CREATE INDEX artifacts_by_age ON memql.artifacts (created_at, id) WHERE status = 'ready';
CREATE INDEX artifacts_unwanted ON memql.artifacts (id) WHERE unwanted AND status <> 'retired';
CREATE INDEX artifacts_retired ON memql.artifacts (retired_at) WHERE status = 'retired';

-- Every key under which storage may hold bytes: written down before the first is sent, and deleted
-- only after they are gone. So no crash orphans any, and an owner's rows are the quota in use.
CREATE TABLE memql.artifact_objects (
    key         text COLLATE "C" PRIMARY KEY,
    artifact    text COLLATE "C" NOT NULL REFERENCES memql.artifacts,
    owner       text NOT NULL,
    size        bigint NOT NULL,
    -- Until when it can become the artifact's bytes. Null once it has.
    expires_at  timestamptz,
    -- Storage failed it, and its writer has stopped.
    failed      boolean NOT NULL DEFAULT false
);
CREATE UNIQUE INDEX artifact_objects_kept ON memql.artifact_objects (artifact) WHERE expires_at IS NULL;
CREATE INDEX artifact_objects_by_artifact ON memql.artifact_objects (artifact);
CREATE INDEX artifact_objects_by_owner ON memql.artifact_objects (owner) INCLUDE (size);
CREATE INDEX artifact_objects_expiring ON memql.artifact_objects (expires_at) WHERE expires_at IS NOT NULL;

-- A released one stays, so that a pin which arrives late cannot hold bytes for nobody.
CREATE TABLE memql.artifact_references (
    name      text COLLATE "C" PRIMARY KEY,
    released  boolean NOT NULL
);

CREATE TABLE memql.artifact_pins (
    reference  text COLLATE "C" REFERENCES memql.artifact_references,
    artifact   text COLLATE "C" REFERENCES memql.artifacts,
    PRIMARY KEY (reference, artifact)
);
CREATE INDEX artifact_pins_by_artifact ON memql.artifact_pins (artifact);

-- Leave for one attempt at one step to upload.
CREATE TABLE memql.artifact_grants (
    token       bytea PRIMARY KEY,  -- its digest
    owner       text NOT NULL,
    run         text COLLATE "C" NOT NULL,
    step        text COLLATE "C" NOT NULL,
    attempt     int NOT NULL,
    max_bytes   bigint NOT NULL,
    expires_at  timestamptz NOT NULL
);
CREATE INDEX artifact_grants_by_run ON memql.artifact_grants (run, step, attempt);

CREATE VIEW memql."v1:platform:artifact" AS
SELECT 1::bigint AS version, created_at, false AS retired,
    'v1:platform:artifact' COLLATE "C" AS concept, id, owner COLLATE "C" AS created_by,
    '{"kind": "engine"}'::jsonb AS provenance,
    jsonb_build_object(
        'owner', owner, 'run', run, 'step', step, 'attempt', attempt, 'path', path,
        'mediaType', media_type, 'size', size, 'sha256', sha256, 'status', status) AS payload
FROM memql.artifacts;
