-- name: ask
-- The lock keeps a quotation from slipping in behind its row's erasure.
INSERT INTO memql.approvals (
    id, kind, subject, digest, name, content, summary, concept, row_id, domains, is_private,
    requested_by, roles, users, allow_requester)
SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15
WHERE $8::text IS NULL
    OR EXISTS (SELECT FROM memql.rows WHERE concept = $8 AND id = $9::text AND NOT retired FOR SHARE)
ON CONFLICT DO NOTHING
RETURNING jsonb_strip_nulls(jsonb_build_object(
    'approvalId', id, 'kind', kind, 'subject', subject, 'name', name, 'requestedBy', requested_by,
    'roles', roles, 'users', users));

-- name: find
SELECT id, name, status, decided_by, decided_role, note, closed_at IS NOT NULL
FROM memql.approvals WHERE id = $1;

-- name: of_subject
-- A rejection comes first, since waiting for the others would be in vain.
SELECT id, name, status, decided_by, decided_role, note, closed_at IS NOT NULL
FROM memql.approvals WHERE (kind, subject, digest) = ($1, $2, $3)
ORDER BY status = 'rejected' DESC, requested_at;

-- name: close
-- Each close prunes more than it will leave behind, so no background work is needed.
WITH old AS (
    DELETE FROM memql.approvals WHERE id = ANY (ARRAY(
        SELECT id FROM memql.approvals WHERE closed_at < now() - $3::interval
        LIMIT 100 FOR UPDATE SKIP LOCKED))
)
SELECT memql.close_approvals($1, $2);
