-- name: lock
SELECT pg_advisory_xact_lock(hashtextextended('memql goals of ' || $1, 0));

-- name: run
SELECT run FROM memql.goals WHERE id = $1;

-- name: unfinished
SELECT count(*) FROM memql.runs WHERE name = $2 AND finished_at IS NULL AND actor ->> 'user_id' = $1;

-- name: create
INSERT INTO memql.goals (id, run, user_id, is_personal, statement, input, spine)
VALUES ($1, $2, $3, $4, $5, $6, $7);
