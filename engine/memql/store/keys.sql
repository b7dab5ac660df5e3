-- name: find
SELECT id, declared_by, user_id, role, read_only, domains
FROM memql.api_keys WHERE digest = $1 AND NOT withdrawn AND revoked_at IS NULL;

-- name: create
INSERT INTO memql.api_keys (id, declared_by, digest, user_id, role, read_only, domains)
VALUES ($1, $2, $3, $4, $5, $6, $7)
ON CONFLICT (digest) WHERE NOT withdrawn DO NOTHING RETURNING id;

-- name: list
SELECT id, user_id AS "user", role, read_only AS "readOnly", domains, declared_by AS "declaredBy",
    created_at AS "createdAt", revoked_at AS "revokedAt"
FROM memql.api_keys WHERE $1::text IS NULL OR id = $1 ORDER BY created_at, id;

-- name: revoke
UPDATE memql.api_keys SET revoked_at = coalesce(revoked_at, now()) WHERE id = $1 RETURNING true;

-- name: lock
SELECT pg_advisory_xact_lock(hashtextextended('memql declared keys', 0));

-- name: declared
SELECT id, declared_by, digest, user_id, role, read_only, domains
FROM memql.api_keys WHERE declared_by IS NOT NULL AND revoked_at IS NULL;

-- name: withdraw
UPDATE memql.api_keys SET revoked_at = now(), withdrawn = true
WHERE id = ANY ($1) AND revoked_at IS NULL;
