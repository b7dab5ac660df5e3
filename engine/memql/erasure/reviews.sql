-- name: drop_revisions
WITH dropped AS (DELETE FROM memql.revisions WHERE (concept, row_id) = ($1, $2) RETURNING id)
UPDATE memql.approvals SET closed_at = now()
WHERE kind = 'revision' AND subject IN (TABLE dropped) AND status <> 'pending' AND closed_at IS NULL;

-- name: blank_approvals
-- A value may match by chance, so it withdraws nothing.
WITH blanked AS (
    UPDATE memql.approvals
    SET content = NULL, summary = NULL, note = memql.erased_text(note),
        status = CASE status WHEN 'pending' THEN 'withdrawn' ELSE status END,
        closed_at = CASE status WHEN 'pending' THEN now() ELSE closed_at END
    WHERE (concept, row_id) = ($1, $2) OR content::jsonb::text LIKE $3
        OR (status <> 'pending' AND concat(content::jsonb, summary, note) LIKE ANY ($4))
    RETURNING *
)
SELECT jsonb_build_object(
    'approvalId', id, 'kind', kind, 'subject', subject, 'name', name, 'status', status)
FROM blanked WHERE status = 'withdrawn' AND closed_at = now();
