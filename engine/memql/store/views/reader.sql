-- name: find
SELECT name, (SELECT oid FROM pg_roles WHERE rolname = name) FROM memql.reader_role() AS name;

-- name: lock
SELECT pg_advisory_xact_lock(hashtextextended('memql reader', 0));

-- name: may_create
SELECT rolsuper OR rolcreaterole FROM pg_roles WHERE rolname = current_user;

-- name: create
CREATE ROLE {role} LOGIN CONNECTION LIMIT {limit};

-- name: password
ALTER ROLE {role} PASSWORD {to};
