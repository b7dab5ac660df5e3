-- name: approved
SELECT id, name, statement, template, source, proposed_by FROM memql.catalog_entries
WHERE status = 'approved' ORDER BY created_at DESC;

-- name: lock
SELECT pg_advisory_xact_lock(hashtextextended('memql catalog', 0));

-- name: counts
SELECT count(*), count(*) FILTER (WHERE proposed_by = $1 AND status <> 'approved')
FROM memql.catalog_entries;

-- name: add
INSERT INTO memql.catalog (id, name, statement, template, source, proposed_by)
VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT DO NOTHING;

-- name: list
SELECT payload || jsonb_build_object('entryId', id) FROM memql."v1:work:catalogEntry"
WHERE $1 OR created_by = $2 OR payload ->> 'status' = 'approved'
ORDER BY created_at DESC;

-- name: remove
DELETE FROM memql.catalog WHERE id = $1 RETURNING proposed_by;

-- name: prune
DELETE FROM memql.catalog WHERE id IN (
    SELECT id FROM memql.catalog_entries
    WHERE status <> 'approved' AND created_at < now() - $1::interval)
RETURNING id;
