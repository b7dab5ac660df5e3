-- name: existing
SELECT relname, indisvalid FROM pg_index JOIN pg_class ON oid = indexrelid
WHERE relnamespace = 'memql'::regnamespace AND starts_with(relname, $1);

-- name: tables
SELECT relname FROM pg_class WHERE relnamespace = 'memql'::regnamespace AND relkind = 'r';

-- name: try_lock
-- Held until the connection closes. Waiting for it would be a transaction that a build waits for.
SELECT pg_try_advisory_lock(hashtextextended('memql indexes', 0));

-- name: prepare
SET statement_timeout = 0;
SET lock_timeout = 0;

-- name: create
CREATE INDEX CONCURRENTLY {name} ON {relation} ({columns}) WHERE NOT retired;

-- name: drop
DROP INDEX CONCURRENTLY IF EXISTS memql.{name};
