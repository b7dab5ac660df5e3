-- name: trim
DELETE FROM memql.versions
WHERE (concept, id) = ($1, $2)
    AND version <= (SELECT version FROM memql."v1:platform:syncState" WHERE id = $2) - $3
RETURNING created_at;
