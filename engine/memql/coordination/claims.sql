-- name: claim
INSERT INTO memql.claims AS held VALUES ($1, $2, $3, now() + $4::interval)
ON CONFLICT (name, key) DO UPDATE
SET claimant = excluded.claimant,
    expires_at = CASE WHEN held.expires_at > now() THEN held.expires_at ELSE excluded.expires_at END
WHERE held.expires_at <= now() OR held.claimant = excluded.claimant
RETURNING true;

-- name: prune
WITH expired AS (
    DELETE FROM memql.claims WHERE (name, key) IN (
        SELECT name, key FROM memql.claims WHERE expires_at <= now()
        LIMIT $1 FOR UPDATE SKIP LOCKED)
    RETURNING true
)
SELECT count(*) FROM expired;
