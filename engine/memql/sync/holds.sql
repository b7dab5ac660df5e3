-- name: status
-- A hold has been `compared` once a dry run that began after the restore has come to an end.
SELECT jsonb_build_object(
    'id', r.id, 'noticedAt', memql.instant(r.noticed_at), 'declared', r.declared,
    'catchingUp', ARRAY(
        SELECT concept FROM memql.catch_ups WHERE until = 'infinity' AND concept IN (
            SELECT concept FROM memql.sync_domains WHERE direction = 'inbound')
        ORDER BY concept),
    'held', ARRAY(
        SELECT jsonb_build_object(
            'connector', target, 'conceptId', concept,
            'waiting', (
                SELECT count(*) FROM memql.outbox e
                WHERE (e.target, e.concept) = (h.target, h.concept)),
            'compared', seen.status IS NOT NULL,
            'drift', CASE seen.status WHEN 'complete' THEN coalesce(seen.counts -> 'drift', '0') END)
        FROM memql.holds h JOIN memql.push_targets USING (target, concept)
        LEFT JOIN LATERAL (
            SELECT status, counts FROM memql.sync_jobs j
            WHERE (j.connector, j.concept) = (h.target, h.concept) AND dry_run
                AND status IN ('complete', 'skipped') AND started_at > r.noticed_at
            ORDER BY id DESC LIMIT 1
        ) seen ON true
        ORDER BY target, concept))
FROM memql.last_restore() r;

-- name: discard
-- The entries that came with the backup.
WITH old AS (
    DELETE FROM memql.outbox
    WHERE target = $1 AND concept = ANY ($2)
        AND created_at < (SELECT noticed_at FROM memql.last_restore())
    RETURNING *
), closed AS (
    INSERT INTO memql.outbox_closed (
        seq, version, created_at, attempts, status, target, concept, row_id, action, key, last_error)
    SELECT seq, version, created_at, attempts, 'discarded', target, concept, row_id, action, key,
        'it was restored from a backup'
    FROM old
)
SELECT count(*) FROM old;

-- name: release
-- A claim sets an entry behind again, if there is still one before it.
WITH released AS (DELETE FROM memql.holds WHERE target = $1 AND concept = ANY ($2))
UPDATE memql.outbox SET due_at = created_at
WHERE target = $1 AND concept = ANY ($2) AND due_at IS NULL;
