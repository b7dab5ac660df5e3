-- name: lock
SELECT pg_advisory_xact_lock(hashtextextended('memql schema', 0));

-- name: is_prepared
SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'memql' AND tablename = 'migrations');

-- name: prepare
CREATE SCHEMA IF NOT EXISTS memql;
CREATE TABLE memql.migrations (
    name        text PRIMARY KEY,
    applied_at  timestamptz NOT NULL DEFAULT now()
);

-- name: applied
SELECT name FROM memql.migrations;

-- name: record
INSERT INTO memql.migrations (name) VALUES ($1);
