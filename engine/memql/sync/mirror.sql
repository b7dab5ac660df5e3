-- name: set_aside
INSERT INTO memql.set_aside (connector, concept, row_id, field, message)
SELECT $1, concept, row_id, field, message FROM jsonb_populate_recordset(NULL::memql.set_aside, $2)
ON CONFLICT (connector, concept, row_id) DO UPDATE
SET field = excluded.field, message = excluded.message, seen_at = excluded.seen_at;

-- name: any_set_aside
SELECT EXISTS (SELECT FROM memql.set_aside WHERE connector = $1);

-- name: taken
DELETE FROM memql.set_aside
WHERE connector = $1 AND (concept, row_id) IN (SELECT * FROM unnest($2::text[], $3::text[]));

-- name: doubt
INSERT INTO memql.refetches AS queued (connector, concept, row_id, known, deleted_at)
SELECT $1, concept, row_id, known, deleted_at
FROM jsonb_populate_recordset(NULL::memql.refetches, $2)
ON CONFLICT (connector, concept, row_id) DO UPDATE
SET doubts = queued.doubts + 1, known = excluded.known, deleted_at = excluded.deleted_at,
    due_at = least(queued.due_at, now());
