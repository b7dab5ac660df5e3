-- Which program is in force, who holds each lease, and the fence that enforces both.

CREATE TABLE memql.programs (
    digest      text PRIMARY KEY,
    source      bytea NOT NULL,  -- JSON, as bytes: jsonb would refuse a NUL in a comment
    created_at  timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE memql.active_program (
    singleton     boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    digest        text NOT NULL REFERENCES memql.programs,
    -- By concept, each field that was @internal when it was last declared. Removing one from its
    -- concept leaves its values in the rows, where they must stay hidden.
    hidden        jsonb NOT NULL,
    activated_at  timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE memql.leases (
    name        text PRIMARY KEY,
    holder      text NOT NULL,
    epoch       bigint NOT NULL,
    expires_at  timestamptz NOT NULL
);

CREATE UNLOGGED TABLE memql.replicas (
    identity  text PRIMARY KEY,
    report    jsonb NOT NULL,
    seen_at   timestamptz NOT NULL
);

CREATE FUNCTION memql.program_lock() RETURNS bigint
    IMMUTABLE LANGUAGE sql RETURN hashtextextended('memql program', 0);

CREATE FUNCTION memql.lease_lock(lease text) RETURNS bigint
    IMMUTABLE LANGUAGE sql RETURN hashtextextended('memql lease ' || lease, 0);

-- Holds off program swaps and lease takeovers, which take these locks exclusively, until the
-- calling transaction ends. Each check is a statement after its lock, so it has a fresh snapshot.
-- A null program or lease is not checked.
CREATE FUNCTION memql.fence(program text, lease text, lease_epoch bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF program IS NOT NULL THEN
        PERFORM pg_advisory_xact_lock_shared(memql.program_lock());
        IF NOT EXISTS (SELECT FROM memql.active_program WHERE digest = program) THEN
            RAISE 'the program has been replaced' USING ERRCODE = 'MQ001';
        END IF;
    END IF;
    IF lease IS NOT NULL THEN
        PERFORM pg_advisory_xact_lock_shared(memql.lease_lock(lease));
        IF NOT EXISTS (SELECT FROM memql.leases WHERE name = lease AND epoch = lease_epoch) THEN
            RAISE 'the lease % has a new holder', lease USING ERRCODE = 'MQ002';
        END IF;
    END IF;
END $$;
