-- name: settled_rows
-- A row with an entry on its way is expected to differ, unless a restore holds that entry back.
SELECT id, version, payload,
    (SELECT remote_id FROM memql.remote_ids r WHERE (r.concept, r.row_id, r.target) = ($2, own.id, $1))
FROM {rows} own
WHERE id > $3 AND NOT retired AND NOT EXISTS (
    SELECT FROM memql.outbox e WHERE (e.concept, e.row_id, e.target) = ($2, own.id, $1)
        AND NOT EXISTS (SELECT FROM memql.holds WHERE (target, concept) = ($1, $2)))
ORDER BY id LIMIT $4;

-- name: versions
SELECT id, version FROM {rows} WHERE id = ANY ($1);
