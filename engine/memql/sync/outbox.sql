-- name: list
-- Dead letters first, since they are what waits for a person.
SELECT payload || jsonb_build_object('id', id, 'createdAt', memql.instant(created_at))
FROM memql.outbox_entries
WHERE status = ANY ($4) AND target = coalesce($1, target) AND concept = coalesce($2, concept)
ORDER BY status <> 'dead', closed_at DESC, seq
LIMIT $3;

-- name: status
SELECT status FROM memql.outbox_entries WHERE id = $1 LIMIT 1;

-- name: dead
SELECT target, concept, array_agg(seq) AS seqs FROM memql.outbox_closed
WHERE status = 'dead' AND target = coalesce($1, target) AND concept = coalesce($2, concept)
    AND ($3::text IS NULL OR memql.entry_id(key) = $3)
GROUP BY target, concept;

-- name: supersede
UPDATE memql.outbox_closed e SET status = 'superseded', closed_at = now()
WHERE status = 'dead' AND (target, concept) = ($1, $2) AND seq = ANY ($3)
    AND version < (SELECT version FROM memql.rows r WHERE r.concept = $2 AND r.id = e.row_id)
RETURNING seq;

-- name: revive
WITH revived AS (
    DELETE FROM memql.outbox_closed
    WHERE status = 'dead' AND (target, concept) = ($1, $2) AND seq = ANY ($3)
    RETURNING *
)
INSERT INTO memql.outbox (target, concept, row_id, version, action, key, created_at, due_at, tried)
SELECT target, concept, row_id, version, action, key, created_at, created_at, true
FROM revived ORDER BY seq
ON CONFLICT DO NOTHING
RETURNING seq;

-- name: discard
UPDATE memql.outbox_closed SET status = 'discarded', closed_at = now(),
    last_error = coalesce($4, last_error)
WHERE status = 'dead' AND (target, concept) = ($1, $2) AND seq = ANY ($3)
RETURNING seq;
