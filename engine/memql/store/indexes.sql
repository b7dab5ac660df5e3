-- name: existing
SELECT relname, indisvalid FROM pg_index JOIN pg_class ON oid = indexrelid
WHERE relnamespace = 'memql'::regnamespace AND starts_with(relname, $1);

-- name: tables
SELECT relname FROM pg_class WHERE relnamespace = 'memql'::regnamespace AND relkind = 'r';

-- name: is_building
SELECT EXISTS (
    SELECT FROM pg_stat_progress_create_index JOIN pg_class ON oid = index_relid
    WHERE datname = current_database() AND starts_with(relname, $1));

-- name: lift_timeouts
SET statement_timeout = 0;
SET lock_timeout = 0;

-- name: create
CREATE INDEX CONCURRENTLY {name} ON {relation} ({columns}) WHERE {rows};

-- name: drop
DROP INDEX CONCURRENTLY IF EXISTS memql.{name};
