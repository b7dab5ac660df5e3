-- name: add
INSERT INTO memql.releases (id, manifest, created_by, recipe, lookups) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT DO NOTHING RETURNING true;

-- name: take
UPDATE memql.releases SET run = $2, listeners = $3 WHERE id = $1 AND status = 'open'
RETURNING manifest, created_by, recipe, lookups, receipts;

-- name: status
-- The lock waits for a retirement that is deciding.
SELECT status FROM memql.releases WHERE id = $1 FOR SHARE;

-- name: record
UPDATE memql.releases SET receipts = $2::jsonb || receipts WHERE id = $1;

-- name: end
-- A replay that finished it outweighs another that failed beside it.
UPDATE memql.releases SET status = $2, error = $3, ended_at = now()
WHERE id = $1 AND (status = 'open' OR (status = 'failed' AND $2 = 'published'))
RETURNING true;

-- name: reopen
UPDATE memql.releases
SET status = 'open', error = NULL, ended_at = NULL, run = NULL,
    recipe = jsonb_set(recipe, '{actor}', $2)
WHERE id = $1 AND status IN ('open', 'failed')
RETURNING true;

-- name: retire
UPDATE memql.releases SET status = 'retired', ended_at = now() WHERE id = $1 AND status <> 'retired';

-- name: unsettled
SELECT id FROM memql.effects WHERE settled_at IS NULL AND starts_with(operation, $1 || '/') LIMIT 1;

-- name: facts
SELECT memql.release_facts(r) FROM memql.releases r WHERE id = $1;

-- name: prune
DELETE FROM memql.releases WHERE id = ANY (ARRAY(
    SELECT id FROM memql.releases
    WHERE status IN ('rejected', 'retired') AND ended_at < now() - $1::interval
    LIMIT 100 FOR UPDATE SKIP LOCKED));
