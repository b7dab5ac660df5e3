-- name: due
SELECT q.concept, row_id, doubts, attempts, known, deleted_at,
    (SELECT payload FROM memql.rows r WHERE (r.concept, r.id) = (q.concept, q.row_id)) AS stored
FROM memql.refetches q JOIN memql.sync_domains USING (connector, concept)
WHERE connector = $1 AND due_at <= now() AND NOT paused
ORDER BY due_at LIMIT $2;

-- name: answered
DELETE FROM memql.refetches USING jsonb_to_recordset($3) AS given(id text, asked bigint)
WHERE (connector, concept, row_id, doubts) = ($1, $2, id, asked);

-- name: unanswered
UPDATE memql.refetches
SET attempts = tries, last_error = error, due_at = now() + make_interval(secs => delay)
FROM jsonb_to_recordset($3) AS given(id text, tries int, error text, delay float8)
WHERE (connector, concept, row_id) = ($1, $2, id);
