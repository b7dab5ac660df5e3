-- name: newest
SELECT id, owner, run, step, attempt, path, media_type, size, sha256, is_private, status, created_at
FROM memql.artifacts
WHERE status = 'ready' AND (owner = $1 OR is_private = ANY ($2)) AND ($3::text IS NULL OR run = $3)
    AND ($4::text IS NULL OR (created_at, id) < (SELECT created_at, id FROM memql.artifacts WHERE id = $4))
ORDER BY created_at DESC, id DESC LIMIT $5;

-- name: expired
SELECT key FROM memql.artifact_objects WHERE expires_at < now() - $1::interval LIMIT $2;

-- name: unwanted
SELECT id FROM memql.artifacts
WHERE unwanted AND status <> 'retired'
    AND NOT EXISTS (SELECT FROM memql.artifact_pins WHERE artifact = id)
LIMIT $1;

-- name: prune
WITH grants AS (DELETE FROM memql.artifact_grants WHERE expires_at < now())
DELETE FROM memql.artifacts WHERE id = ANY (ARRAY(
    SELECT id FROM memql.artifacts
    WHERE status = 'retired' AND retired_at < now() - $1::interval
        AND NOT EXISTS (SELECT FROM memql.artifact_objects WHERE artifact = id)
    LIMIT $2));

-- name: usage
SELECT coalesce(sum(bytes), 0)::bigint AS total, coalesce(max(bytes), 0)::bigint AS largest
FROM (SELECT sum(size) AS bytes FROM memql.artifact_objects GROUP BY owner) owners;
