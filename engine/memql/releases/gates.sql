-- name: status
-- The lock waits for a retirement that is deciding.
SELECT status FROM memql.releases WHERE id = $1 FOR SHARE;
