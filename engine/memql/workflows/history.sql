-- name: list
-- Planned for its arguments, each condition falls away or names an index.
SELECT id, term, started_at, finished_at, status, role, kind, name, trigger, program, definition,
    actor, ancestors, error,
    event || jsonb_build_object('payload', jsonb_build_object('id', event #> '{payload,id}')) AS event
FROM memql.runs
WHERE ($1::text IS NULL OR actor ->> 'user_id' = $1)
    AND ($2::text IS NULL OR split_part(name, '.', -1) = split_part($2, '.', -1)
        AND $2 IN (name, split_part(name, '.', -1)))
    AND CASE WHEN $3::text IS NULL THEN true
        WHEN $3 IN ('queued', 'running')
        THEN finished_at IS NULL AND replace(status, 'pending', 'queued') = $3
        ELSE status = $3 END
    AND ($4::uuid IS NULL OR (started_at, id) < (SELECT started_at, id FROM memql.runs WHERE id = $4))
ORDER BY started_at DESC, id DESC LIMIT $5;

-- name: steps
SELECT key, line, kind, name, status, recorded_at AS at, error,
    CASE kind WHEN 'mutation' THEN result ->> 'id' END AS "rowId",
    CASE WHEN kind = 'query' AND jsonb_typeof(result) = 'array'
        THEN jsonb_array_length(result) END AS rows,
    CASE WHEN kind NOT IN ('query', 'mutation') THEN result END AS result
FROM memql.steps WHERE run = $1 ORDER BY recorded_at, key LIMIT $2;

-- name: prune
WITH old AS (
    DELETE FROM memql.runs WHERE id = ANY (ARRAY(
        SELECT id FROM memql.runs AS run
        WHERE started_at < now() - $1::interval AND finished_at < now() - $1::interval
            -- A caller that resumes must find how its child ended.
            AND NOT EXISTS (
                SELECT FROM memql.runs WHERE id = run.ancestors[1] AND finished_at IS NULL)
        LIMIT $2 FOR UPDATE SKIP LOCKED))
    RETURNING id
), their_steps AS (
    DELETE FROM memql.steps WHERE run = ANY (ARRAY(SELECT id FROM old))
)
SELECT count(*) FROM old;
