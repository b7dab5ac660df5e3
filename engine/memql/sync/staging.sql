-- name: stage
-- A redelivery keeps its row. Its body may yet stand for a new event, so a processed one is looked
-- at again, for records to ask the origin about.
WITH staged AS (
    INSERT INTO memql.inbound AS first (id, source, headers, body, is_text, content_type, due_at)
    VALUES ($1, $2, $3, $4, $5, $6, now() + make_interval(secs => $7))
    ON CONFLICT (id) DO UPDATE SET
        repeats = first.repeats + 1,
        due_at = CASE first.status WHEN 'processed' THEN now() ELSE first.due_at END
    RETURNING repeats = 0 AS is_new
)
SELECT is_new, memql.append_events(CASE WHEN is_new THEN $8::jsonb ELSE '[]' END) FROM staged;

-- name: route
SELECT memql.route_request($1, $2);

-- name: requeue
UPDATE memql.inbound SET status = 'received', attempts = 0, due_at = now(), last_error = NULL
WHERE source = $1 AND status = 'failed'
RETURNING true;
