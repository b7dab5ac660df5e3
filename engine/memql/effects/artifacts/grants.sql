-- name: issue
INSERT INTO memql.artifact_grants VALUES ($1, $2, $3, $4, $5, $6, now() + $7::interval);

-- name: find
SELECT owner, run, step, attempt, max_bytes FROM memql.artifact_grants
WHERE token = $1 AND expires_at > now();

-- name: revoke
DELETE FROM memql.artifact_grants WHERE (owner, run, step, attempt) = ($1, $2, $3, $4);
