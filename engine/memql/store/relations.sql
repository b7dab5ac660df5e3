-- name: existing
SELECT relname FROM pg_class WHERE relnamespace = 'memql'::regnamespace AND relkind IN ('r', 'v');

-- name: exists
SELECT EXISTS (SELECT FROM pg_class WHERE relnamespace = 'memql'::regnamespace AND relname = $1);

-- name: lock
SELECT pg_advisory_xact_lock(hashtextextended('memql schema', 0));

-- name: create
-- Attaching, unlike PARTITION OF, does not block writers. The spare room keeps updates on a page.
CREATE TABLE {table} (LIKE memql.rows INCLUDING CONSTRAINTS) WITH (fillfactor = 90);
ALTER TABLE memql.rows ATTACH PARTITION {table} FOR VALUES IN ({concept});
