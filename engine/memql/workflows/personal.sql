-- name: active
SELECT name, cron, source, actor,
    (SELECT payload ->> 'role' FROM memql."v1:identity:user" WHERE id = user_id COLLATE "C")
FROM memql.user_automations
WHERE NOT memql.has_lapsed(actor ->> 'identity_id');

-- name: lock
SELECT pg_advisory_xact_lock(hashtextextended('memql automations of ' || $1, 0));

-- name: others
SELECT count(*) FROM memql.user_automations WHERE user_id = $1 AND name <> $2;

-- name: install
INSERT INTO memql.user_automations (name, user_id, cron, source, actor) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (name) DO UPDATE
SET cron = excluded.cron, source = excluded.source, actor = excluded.actor, installed_at = now();

-- name: list
SELECT name AS automation, user_id AS "user", cron AS schedule, source,
    NOT memql.has_lapsed(actor ->> 'identity_id') AS active, installed_at AS "installedAt"
FROM memql.user_automations WHERE $1 OR user_id = $2 ORDER BY user_id, name;

-- name: remove
WITH forgotten AS (DELETE FROM memql.ticks WHERE schedule = $1)
DELETE FROM memql.user_automations WHERE name = $1 RETURNING true;
