-- name: trim
DELETE FROM memql.versions
WHERE (concept, id) = ($1, $2)
    AND version <= (SELECT version FROM memql.rows WHERE (concept, id) = ($1, $2)) - $3
RETURNING created_at;
