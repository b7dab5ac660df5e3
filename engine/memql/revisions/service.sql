-- name: requested
SELECT id FROM memql.revisions WHERE request = $1 AND status IN ('open', 'applied');

-- name: open
INSERT INTO memql.revisions
    (id, concept, row_id, field, expected_version, proposed_by, request, recipe, given)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
ON CONFLICT (request) WHERE status IN ('open', 'applied') DO UPDATE SET request = excluded.request
RETURNING jsonb_build_object('revisionId', id);

-- name: take
UPDATE memql.revisions SET run = $2 WHERE id = $1 AND status = 'open'
RETURNING jsonb_build_object(
    'id', id, 'recipe', recipe, 'given', given, 'draft', draft, 'version', expected_version,
    'document', jsonb_build_object('concept', concept, 'row_id', row_id, 'field', field));

-- name: tidy
-- It may have ended just as its recipe asked for an approval.
SELECT memql.close_approvals('revision', $1)
WHERE NOT EXISTS (SELECT FROM memql.revisions WHERE id = $1 AND status = 'open');

-- name: show
SELECT payload || jsonb_build_object('id', id) FROM memql."v1:platform:revision" WHERE id = $1;

-- name: prune
DELETE FROM memql.revisions WHERE id = ANY (ARRAY(
    SELECT id FROM memql.revisions WHERE ended_at < now() - $1::interval
    LIMIT 100 FOR UPDATE SKIP LOCKED));
