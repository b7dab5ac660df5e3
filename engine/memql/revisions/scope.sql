-- name: draft
UPDATE memql.revisions SET draft = coalesce(draft, $2) WHERE id = $1 AND status = 'open'
RETURNING draft;

-- name: end
UPDATE memql.revisions SET status = $2, error = $3, ended_at = now(), given = NULL, draft = NULL
WHERE id = $1 AND status = 'open'
RETURNING true;
