-- name: due
SELECT concept, row_id, doubts, attempts, known, deleted_at
FROM memql.refetches JOIN memql.sync_domains USING (connector, concept)
WHERE connector = $1 AND due_at <= now() AND NOT paused
ORDER BY due_at LIMIT $2;

-- name: stored
-- Not joined to the doubts through memql.rows, which would lock every concept's table at each poll.
SELECT id, payload FROM memql.read($1) WHERE id IS NOT NULL;

-- name: answered
DELETE FROM memql.refetches USING jsonb_to_recordset($3) AS given(id text, asked bigint)
WHERE (connector, concept, row_id, doubts) = ($1, $2, id, asked);

-- name: unanswered
UPDATE memql.refetches
SET attempts = tries, last_error = error, due_at = now() + make_interval(secs => delay)
FROM jsonb_to_recordset($3) AS given(id text, tries int, error text, delay float8)
WHERE (connector, concept, row_id) = ($1, $2, id);
