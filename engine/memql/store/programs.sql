-- name: active_digest
SELECT digest FROM memql.active_program;

-- name: hidden
SELECT coalesce((SELECT hidden FROM memql.active_program), '{}');

-- name: active_source
SELECT source FROM memql.active_program JOIN memql.programs USING (digest);

-- name: source
SELECT source FROM memql.programs WHERE digest = $1;

-- name: store
INSERT INTO memql.programs (digest, source) VALUES ($1, $2) ON CONFLICT DO NOTHING;

-- name: lock
SET LOCAL lock_timeout = '{seconds}s';
SELECT pg_advisory_xact_lock(memql.program_lock());
SET LOCAL lock_timeout = DEFAULT;

-- name: activate
WITH named AS (
    SELECT * FROM jsonb_to_recordset($2) AS t(concept text, target text)
), dropped AS (
    DELETE FROM memql.push_targets WHERE (concept, target) NOT IN (SELECT * FROM named)
), added AS (
    INSERT INTO memql.push_targets (concept, target) SELECT * FROM named ON CONFLICT DO NOTHING
)
INSERT INTO memql.active_program AS active (digest, hidden) VALUES ($1, $3)
ON CONFLICT (singleton) DO UPDATE
SET digest = excluded.digest, hidden = excluded.hidden, activated_at = now()
WHERE active.digest <> excluded.digest;
