-- name: draft
UPDATE memql.revisions SET draft = coalesce(draft, $2) WHERE id = $1 AND status = 'open'
RETURNING draft;

-- name: end
SELECT memql.end_revision($1, $2, $3);
