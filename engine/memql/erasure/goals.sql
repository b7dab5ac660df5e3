-- name: blank_replies
-- $1 are the outermost runs that had the row, and $2 its values. What was spent stays on record.
UPDATE memql.model_calls AS call SET key = NULL, reply = NULL
WHERE run = ANY ($1) OR (reply::text LIKE ANY ($2) AND NOT EXISTS (
    SELECT FROM memql.runs WHERE runs.id = call.run AND finished_at IS NULL));

-- name: drop_entries
WITH dropped AS (
    DELETE FROM memql.catalog WHERE jsonb_build_array(statement, source)::text LIKE ANY ($1)
    RETURNING id
)
UPDATE memql.approvals
SET closed_at = now(), status = CASE status WHEN 'pending' THEN 'withdrawn' ELSE status END
WHERE kind = 'catalog' AND subject IN (TABLE dropped) AND closed_at IS NULL;

-- name: blank_goals
UPDATE memql.goals SET statement = memql.erased_text(statement), input = '{}'
WHERE run = ANY ($1) OR (jsonb_build_array(statement, input)::text LIKE ANY ($2) AND NOT EXISTS (
    SELECT FROM memql.runs WHERE runs.id = run AND finished_at IS NULL))
RETURNING run;
