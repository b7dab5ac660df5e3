-- name: tries
SELECT key FROM memql.artifact_objects WHERE artifact = $1 AND expires_at > now();

-- name: fail
UPDATE memql.artifact_objects SET failed = true WHERE key = $1;

-- name: vacate
-- A failed try that left nothing needs no quota. Its row waits for a sweep, lest it land late.
UPDATE memql.artifact_objects SET size = 0, expires_at = now()
WHERE key = $1 AND failed AND expires_at > now();

-- name: kept
SELECT key FROM memql.artifact_objects WHERE artifact = $1 AND expires_at IS NULL;

-- name: give_up
UPDATE memql.artifact_objects SET expires_at = '-infinity' WHERE key = $1 AND expires_at IS NOT NULL
RETURNING true;

-- name: forget
DELETE FROM memql.artifact_objects WHERE key = $1;
