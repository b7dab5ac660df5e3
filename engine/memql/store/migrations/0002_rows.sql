-- Each row's newest version, every version, and the API keys that reach them.

-- One partition per concept, so that a write pays for its own concept's indexes alone.
CREATE TABLE memql.rows (
    -- Rises by one with each commit that touches the row. A write lands only on the one it read.
    revision    bigint NOT NULL,
    version     bigint NOT NULL CHECK (version > 0),
    created_at  timestamptz NOT NULL,
    retired     boolean NOT NULL,
    concept     text COLLATE "C" NOT NULL,
    id          text COLLATE "C" NOT NULL CHECK (id <> ''),
    created_by  text COLLATE "C" NOT NULL,
    provenance  jsonb NOT NULL,
    payload     jsonb NOT NULL,
    -- What a mirror's version guard remembers about the origin.
    stamp       jsonb,
    PRIMARY KEY (id, concept)
) PARTITION BY LIST (concept);

CREATE TABLE memql.versions (
    version     bigint NOT NULL,
    created_at  timestamptz NOT NULL,
    retired     boolean NOT NULL,
    concept     text COLLATE "C" NOT NULL,
    id          text COLLATE "C" NOT NULL,
    created_by  text COLLATE "C" NOT NULL,
    provenance  jsonb NOT NULL,
    payload     jsonb NOT NULL,
    PRIMARY KEY (concept, id, version)
);

-- Where @retention moves the versions that expire, unless it says archive="none".
CREATE TABLE memql.archived_versions (LIKE memql.versions);

CREATE TABLE memql.api_keys (
    id          text PRIMARY KEY,
    declared_by text,  -- an ApiKey's name
    digest      bytea NOT NULL,
    user_id     text NOT NULL,
    role        text NOT NULL,
    read_only   boolean NOT NULL,
    domains     text[] CHECK (cardinality(domains) > 0),  -- null for all
    created_at  timestamptz NOT NULL DEFAULT now(),
    revoked_at  timestamptz,
    -- Revoked because its declaration changed or went. Only then may its text be used again.
    withdrawn   boolean NOT NULL DEFAULT false CHECK (revoked_at IS NOT NULL OR NOT withdrawn)
);
CREATE UNIQUE INDEX ON memql.api_keys (digest) WHERE NOT withdrawn;
