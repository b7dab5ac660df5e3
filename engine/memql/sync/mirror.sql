-- name: set_aside
INSERT INTO memql.set_aside (connector, concept, row_id, field, message)
SELECT $1, given.* FROM jsonb_to_recordset($2) AS given(c text, r text, field text, message text)
ON CONFLICT (connector, concept, row_id) DO UPDATE
SET field = excluded.field, message = excluded.message, seen_at = excluded.seen_at;

-- name: any_set_aside
SELECT EXISTS (SELECT FROM memql.set_aside WHERE connector = $1);

-- name: taken
DELETE FROM memql.set_aside
WHERE connector = $1 AND (concept, row_id) IN (SELECT * FROM unnest($2::text[], $3::text[]));

-- name: doubt
INSERT INTO memql.refetches AS queued (connector, concept, row_id, known)
SELECT $1, given.* FROM jsonb_to_recordset($2) AS given(c text, r text, known jsonb)
ON CONFLICT (connector, concept, row_id) DO UPDATE
SET doubts = queued.doubts + 1, known = excluded.known, due_at = least(queued.due_at, now());
