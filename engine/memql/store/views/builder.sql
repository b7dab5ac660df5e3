-- name: existing
-- Our views, and whether this database's reader, and no other's, may select from each.
SELECT nspname, relname, description,
    has_schema_privilege($2::oid, relnamespace, 'USAGE') AND ARRAY[$2::oid] = ARRAY(
        SELECT grantee FROM aclexplode(relacl)
        WHERE starts_with(pg_get_userbyid(grantee), 'memql_reader') AND grantee <> relowner)
FROM pg_class AS view
JOIN pg_namespace ON pg_namespace.oid = relnamespace
JOIN pg_description ON (objoid, classoid, objsubid) = (view.oid, 'pg_class'::regclass, 0)
WHERE relkind = 'v' AND starts_with(description, $1) AND pg_has_role(relowner, 'USAGE');

-- name: lock
SELECT set_config('lock_timeout', $1, true),
    pg_advisory_xact_lock(hashtextextended('memql views', 0));

-- name: readers
SELECT virtualtransaction FROM pg_locks JOIN pg_database ON pg_database.oid = database
WHERE datname = current_database() AND relation = to_regclass($1) AND granted;

-- name: claim
SELECT schema.oid IS NOT NULL,
    obj_description(schema.oid, 'pg_namespace') IS NOT DISTINCT FROM $3,
    NOT EXISTS (
        SELECT FROM pg_class WHERE relnamespace = schema.oid AND relname = $2
            AND starts_with(obj_description(oid, 'pg_class'), $3) IS NOT TRUE)
FROM (SELECT (SELECT oid FROM pg_namespace WHERE nspname = $1)) AS schema;

-- name: create_schema
CREATE SCHEMA {schema};
COMMENT ON SCHEMA {schema} IS {mark};

-- name: is_empty
SELECT NOT EXISTS (
    SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = schema.oid)
FROM pg_namespace AS schema WHERE nspname = $1 AND obj_description(oid, 'pg_namespace') = $2;

-- name: drop_schema
DROP SCHEMA {schema};

-- name: columns
SELECT attname, format_type(atttypid, NULL) FROM pg_attribute
WHERE attrelid = to_regclass($1) AND attnum > 0 ORDER BY attnum;

-- name: create
-- The barrier keeps a reader's own functions away from retired rows. The join empties a view that
-- has been withdrawn, and leaves PostgreSQL no way to write through it, even for its owner.
CREATE OR REPLACE VIEW {view} WITH (security_barrier) AS
SELECT {columns}
FROM {relation}, (SELECT FROM memql.views WHERE concept = {concept}) AS gate
WHERE NOT retired;
COMMENT ON VIEW {view} IS {comment};

-- name: drop
DROP VIEW IF EXISTS {view};

-- name: other_readers
SELECT DISTINCT rolname FROM pg_class, aclexplode(relacl) JOIN pg_roles ON pg_roles.oid = grantee
WHERE pg_class.oid = to_regclass($1) AND starts_with(rolname, 'memql_reader')
    AND grantee NOT IN ($2, relowner);

-- name: grant
GRANT USAGE ON SCHEMA {schema} TO {role};
GRANT SELECT ON {view} TO {role};

-- name: revoke
REVOKE ALL ON {view} FROM {role};
REVOKE ALL ON SCHEMA {schema} FROM {role};
