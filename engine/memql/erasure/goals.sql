-- name: blank_replies
-- $1 are the outermost runs that had the row. Only a run that may resume needs a reply, so no
-- other is kept either. What was spent stays on record.
UPDATE memql.model_calls AS call SET key = NULL, reply = NULL
WHERE key IS NOT NULL AND (run = ANY ($1) OR NOT EXISTS (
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
-- $2 are the row's values. A confirmation quotes its goal, and what a model proposed to do.
WITH blanked AS (
    UPDATE memql.goals SET statement = memql.erased_text(statement), input = '{}'
    WHERE run = ANY ($1) OR (jsonb_build_array(statement, input)::text LIKE ANY ($2)
        AND NOT EXISTS (SELECT FROM memql.runs WHERE runs.id = run AND finished_at IS NULL))
    RETURNING id, run
), confirmations AS (
    UPDATE memql.approvals
    SET content = NULL, summary = NULL, note = memql.erased_text(note),
        status = CASE status WHEN 'pending' THEN 'withdrawn' ELSE status END,
        closed_at = coalesce(closed_at, now())
    WHERE kind = 'goal' AND subject IN (SELECT id::text FROM blanked)
)
SELECT run FROM blanked;
