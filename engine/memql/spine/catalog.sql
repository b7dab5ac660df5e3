-- name: exact
SELECT id, name, statement, template, source, proposed_by FROM memql.catalog_entries
WHERE status = 'approved' AND signature = $1 ORDER BY created_at DESC LIMIT $2;

-- name: near
-- Those with the fewest words that only one of the two statements has.
SELECT id, name, statement, template, source, proposed_by FROM memql.catalog_entries
WHERE status = 'approved' AND signature <> $1 AND gist && $3
ORDER BY cardinality(gist) - 2 * (SELECT count(*) FROM unnest(gist) AS word WHERE word = ANY ($3)),
    created_at DESC
LIMIT $2;

-- name: lock
SELECT pg_advisory_xact_lock(hashtextextended('memql catalog', 0));

-- name: counts
SELECT count(*), count(*) FILTER (WHERE proposed_by = $1 AND status <> 'approved')
FROM memql.catalog_entries;

-- name: add
INSERT INTO memql.catalog (id, name, statement, template, source, proposed_by, signature, gist)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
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
