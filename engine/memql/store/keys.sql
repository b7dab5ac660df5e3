-- name: find
SELECT id, user_id, role FROM memql.api_keys WHERE digest = $1 AND revoked_at IS NULL;

-- name: create
INSERT INTO memql.api_keys (id, digest, user_id, role) VALUES ($1, $2, $3, $4);

-- name: list
SELECT id, user_id AS "user", role, created_at AS "createdAt", revoked_at AS "revokedAt"
FROM memql.api_keys ORDER BY created_at;

-- name: revoke
UPDATE memql.api_keys SET revoked_at = coalesce(revoked_at, now()) WHERE id = $1
RETURNING id, user_id AS "user", role, created_at AS "createdAt", revoked_at AS "revokedAt";
