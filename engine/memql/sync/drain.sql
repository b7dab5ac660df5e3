-- name: prune_outbox
DELETE FROM memql.outbox_closed WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM memql.outbox_closed
    WHERE status = $1 AND created_at < now() - $2::interval AND closed_at < now() - $2::interval
    ORDER BY created_at LIMIT $3 FOR UPDATE SKIP LOCKED))
RETURNING true;

-- name: prune_inbound
DELETE FROM memql.inbound WHERE id = ANY (ARRAY(
    SELECT id FROM memql.inbound
    WHERE status COLLATE "C" = $1 AND received_at < now() - $2::interval
        AND processed_at < now() - $2::interval AND due_at IS NULL
    ORDER BY received_at LIMIT $3 FOR UPDATE SKIP LOCKED))
RETURNING true;
