-- name: lock
SELECT NOT retired FROM {rows} WHERE id = $1 FOR UPDATE;

-- name: drop_versions
WITH history AS (
    DELETE FROM memql.versions WHERE (concept, id) = ($1, $2) AND version < $3 RETURNING true
), archive AS (
    DELETE FROM memql.archived_versions WHERE (concept, id) = ($1, $2) RETURNING true
)
SELECT (SELECT count(*) FROM history) + (SELECT count(*) FROM archive);
