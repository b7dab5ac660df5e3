-- The queues and cursors of data sync.

-- An entry's payload is that of the version it names.
CREATE TABLE memql.outbox (
    seq      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    version  bigint NOT NULL,
    target   text COLLATE "C" NOT NULL,
    concept  text COLLATE "C" NOT NULL,
    row_id   text COLLATE "C" NOT NULL,
    action   text NOT NULL CHECK (action IN ('upsert', 'retire')),
    key      text NOT NULL
);

-- The @mirroredTo targets of the active program, kept in step by its activation.
CREATE TABLE memql.push_targets (
    concept  text COLLATE "C",
    target   text COLLATE "C",
    -- Whether the rows from before this target was named have their entries yet.
    seeded   boolean NOT NULL DEFAULT false,
    PRIMARY KEY (concept, target)
);
