-- name: lock_owner
SELECT pg_advisory_xact_lock(hashtextextended('memql artifacts of ' || $1, 0));

-- name: intend
INSERT INTO memql.artifacts (id, owner, run, step, attempt, path, size, sha256, media_type, is_private)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT DO NOTHING;

-- name: find
SELECT id, owner, run, step, attempt, path, media_type, size, sha256, is_private, status, created_at
FROM memql.artifacts WHERE id = $1;

-- name: lock
SELECT status FROM memql.artifacts WHERE id = $1 FOR UPDATE;

-- name: of_run
SELECT id, owner, run, step, attempt, path, media_type, size, sha256, is_private, status, created_at
FROM memql.artifacts
WHERE run = $1 AND ($2::text IS NULL OR step = $2) AND ($3::int IS NULL OR attempt = $3)
    AND status = 'ready'
ORDER BY step, attempt, path;

-- name: step_usage
SELECT count(*) AS files, coalesce(sum(size), 0)::bigint AS bytes FROM memql.artifacts
WHERE (owner, run, step, attempt) = ($1, $2, $3, $4);

-- name: owner_usage
-- Less one earlier try at this artifact, so that what fitted before a crash fits after it.
SELECT (coalesce(sum(size), 0) - coalesce(max(size) FILTER (WHERE artifact = $2), 0))::bigint
FROM memql.artifact_objects WHERE owner = $1;

-- name: reserve
INSERT INTO memql.artifact_objects VALUES ($1, $2, $3, $4, now() + $5::interval);

-- name: commit
WITH kept AS (
    UPDATE memql.artifact_objects SET expires_at = NULL WHERE key = $1 AND expires_at > now()
    RETURNING artifact
)
UPDATE memql.artifacts SET status = 'ready' FROM kept WHERE id = artifact RETURNING true;

-- name: pinned_by
SELECT min(reference) FROM memql.artifact_pins WHERE artifact = $1;

-- name: retire
-- A try that may be under way keeps its time, since its bytes can still land.
WITH tombstone AS (
    UPDATE memql.artifacts SET status = 'retired', retired_at = now()
    WHERE id = $1 AND status <> 'retired'
)
UPDATE memql.artifact_objects SET expires_at = '-infinity' WHERE artifact = $1 AND expires_at IS NULL
RETURNING key;

-- name: let_go
UPDATE memql.artifacts SET unwanted = true WHERE run = $1 AND NOT unwanted;

-- name: is_used
SELECT EXISTS (SELECT FROM memql.artifact_objects) OR EXISTS (SELECT FROM memql.artifact_grants);
