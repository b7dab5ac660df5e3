-- name: webhooks_wait
SELECT EXISTS (
    SELECT FROM memql.inbound
    WHERE source = $1 AND due_at < 'infinity' AND status IN ('received', 'processing')
        AND received_at < $2);

-- name: listed
INSERT INTO memql.listed VALUES ($1, $2);

-- name: unlisted
-- Live rows, heard of before the job began, that none of its pages held.
SELECT id FROM (
    SELECT id FROM {rows}
    WHERE id > $2 AND NOT retired
        AND (created_at < $3 OR (stamp -> 'at')::bigint < extract(epoch FROM $3) * 1e6)
    EXCEPT ALL
    SELECT unnest(ids) FROM memql.listed WHERE job = $1
) absent ORDER BY id LIMIT $4;

-- name: payloads
SELECT id, payload FROM {rows} WHERE id = ANY ($1);

-- name: clear_set_aside
DELETE FROM memql.set_aside WHERE (connector, concept) = ($1, $2) AND seen_at < $3;
