-- name: standing
SELECT EXISTS (SELECT FROM memql.api_keys WHERE id = $1 AND revoked_at IS NOT NULL),
    (SELECT payload ->> 'role' FROM memql."v1:identity:user" WHERE id = $2);
