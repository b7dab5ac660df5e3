-- SQL views for analysts.

-- What the program in force opens to SQL. It changes in the transaction that swaps the program,
-- and every view consults it. So a view whose DDL is held up by a reader already shows no more
-- than it should.
CREATE TABLE memql.views (
    concept     text PRIMARY KEY,
    domain      text NOT NULL,
    shown       text[] NOT NULL,  -- each field that has a column, with what is hidden inside it
    tried_for   text,             -- the digest of the domain's source, when DDL was last tried
    reason      text,             -- why that failed
    message     text
);

-- Roles belong to the server, so each database's reader is named after it.
CREATE FUNCTION memql.reader_role() RETURNS text STABLE LANGUAGE sql
    RETURN CASE
        WHEN current_database() = 'memql' THEN 'memql_reader'
        WHEN current_database() ~ '^[a-z0-9_]{1,50}$' THEN 'memql_reader_' || current_database()
        ELSE 'memql_reader_' || left(encode(sha256(convert_to(current_database(), 'UTF8')), 'hex'), 32)
    END;

CREATE FUNCTION memql.boolean(v jsonb) RETURNS boolean IMMUTABLE PARALLEL SAFE LANGUAGE sql
    RETURN CASE WHEN jsonb_typeof(v) = 'boolean' THEN v::boolean END;

CREATE FUNCTION memql.whole(n numeric) RETURNS numeric IMMUTABLE PARALLEL SAFE LANGUAGE sql
    RETURN CASE WHEN n = trunc(n) THEN trunc(n) END;

-- An RFC 3339 instant, or null. A cast would fail on 30 February, and take 'now' for an instant.
CREATE FUNCTION memql.timestamp(t text) RETURNS timestamptz STABLE PARALLEL SAFE LANGUAGE sql
    RETURN CASE
        WHEN t COLLATE "C" !~* ('^(?!0000)\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])'
            'T([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$') THEN NULL
        WHEN substr(t, 9, 2)::int
            > extract(day FROM (left(t, 8) || '01')::date + interval '1 month -1 day') THEN NULL
        ELSE (left(t, 19) || coalesce(substring(t FROM '\.\d{1,6}'), ''))::timestamp
            AT TIME ZONE (CASE WHEN t ILIKE '%z' THEN '+00:00' ELSE right(t, 6) END)::interval
    END;
