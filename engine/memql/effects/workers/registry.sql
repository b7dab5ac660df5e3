-- name: add
INSERT INTO memql.workers (name, token, capabilities) VALUES ($1, $2, $3)
ON CONFLICT (name) DO UPDATE SET token = $2, capabilities = $3;

-- name: list
SELECT name, capabilities, added_at AS "addedAt", seen_at AS "seenAt"
FROM memql.workers ORDER BY name;

-- name: remove
DELETE FROM memql.workers WHERE name = $1 RETURNING true;

-- name: authenticate
WITH seen AS (
    UPDATE memql.workers SET seen_at = now()
    WHERE token = $1 AND (seen_at IS NULL OR seen_at < now() - interval '10 seconds')
)
SELECT name, token, capabilities FROM memql.workers WHERE token = $1;

-- name: is_served
SELECT EXISTS (
    SELECT FROM memql.workers WHERE $1 = ANY (capabilities) AND name = coalesce($2, name));
