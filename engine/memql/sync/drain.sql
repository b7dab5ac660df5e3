-- name: prune_outbox
DELETE FROM memql.outbox_closed WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM memql.outbox_closed
    WHERE status IN ('delivered', 'superseded') AND closed_at < now() - $1::interval
    LIMIT $2 FOR UPDATE SKIP LOCKED))
RETURNING true;

-- name: prune_inbound
DELETE FROM memql.inbound WHERE id = ANY (ARRAY(
    SELECT id FROM memql.inbound
    WHERE status = 'processed' AND processed_at < now() - $1::interval AND due_at IS NULL
    LIMIT $2 FOR UPDATE SKIP LOCKED))
RETURNING true;
