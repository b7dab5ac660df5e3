-- name: commit
SELECT memql.journal($1, $2, $3, $4, $5, $6);

-- name: open
SELECT memql.open_runs($1, $2);

-- name: run
SELECT * FROM memql.runs WHERE id = $1;

-- name: steps
SELECT * FROM memql.steps WHERE run = $1;

-- name: stop
UPDATE memql.runs
SET status = CASE id WHEN $1 THEN $2 ELSE 'cancelled' END, error = $3, args = NULL,
    term = term + 1, finished_at = clock_timestamp()
WHERE finished_at IS NULL AND (id = $1 OR $1 = ANY (ancestors));

-- name: forget
WITH forgotten AS (DELETE FROM memql.runs WHERE id = $1 AND term = $2 RETURNING id)
DELETE FROM memql.steps WHERE run = (SELECT id FROM forgotten);
