-- name: list
SELECT a.concept, row_id, payload || jsonb_strip_nulls(jsonb_build_object(
    'id', id, 'summary', summary, 'note', note, 'requestedAt', memql.instant(requested_at))) AS shown
FROM memql.approvals a JOIN memql."v1:platform:approval" USING (id)
WHERE memql.sees_approval(a, $1, $2, $3)
    AND ($4::text IS NULL OR status = $4) AND ($5::text IS NULL OR kind = $5)
    AND ($6::text IS NULL OR subject = $6)
    AND ($7::text IS NULL
        OR (requested_at, id) < (SELECT requested_at, id FROM memql.approvals WHERE id = $7))
ORDER BY requested_at DESC, id DESC LIMIT $8;

-- name: show
SELECT a.concept, row_id, content, payload || jsonb_strip_nulls(jsonb_build_object(
    'id', id, 'summary', summary, 'note', note, 'requestedAt', memql.instant(requested_at))) AS shown
FROM memql.approvals a JOIN memql."v1:platform:approval" USING (id)
WHERE memql.sees_approval(a, $1, $2, $3) AND id = $4;

-- name: decide
UPDATE memql.approvals
SET status = $2, decided_by = $3, decided_role = $4, note = $5, decided_at = now()
WHERE id = $1 AND status = 'pending'
RETURNING jsonb_build_object(
    'approvalId', id, 'kind', kind, 'subject', subject, 'name', name, 'status', status,
    'decidedBy', decided_by);
