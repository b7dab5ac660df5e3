-- name: forget
DELETE FROM memql.sync_domains
WHERE connector = $1 AND (concept, direction) NOT IN (SELECT * FROM jsonb_each_text($2))
RETURNING concept, direction;

-- name: register
-- It locks nothing where there is no news.
WITH added AS (
    INSERT INTO memql.sync_domains (connector, concept, direction, suspended)
    SELECT $1, key, value, $3 FROM jsonb_each_text($2) ORDER BY key ON CONFLICT DO NOTHING
)
UPDATE memql.sync_domains SET suspended = $3 WHERE connector = $1 AND suspended <> $3;

-- name: pause
UPDATE memql.sync_domains SET paused = $3 WHERE (connector, concept) = ($1, $2);

-- name: release_held
-- Whatever must still wait is set back when it is next looked at.
WITH webhooks AS (
    UPDATE memql.inbound SET due_at = now() WHERE source = $1 AND due_at = 'infinity'
)
UPDATE memql.outbox SET due_at = created_at WHERE target = $1 AND concept = ANY ($2) AND due_at IS NULL;

-- name: obstruct
UPDATE memql.sync_domains SET obstacle = value, bound = $3 FROM jsonb_each_text($2)
WHERE (connector, concept) = ($1, key) AND (obstacle, bound) IS DISTINCT FROM (value, $3);
