-- name: next
-- The oldest events of each automation that has any, as many as $1 gives it room for.
WITH RECURSIVE waiting(name) AS (
    SELECT min(automation) FROM memql.events
    UNION ALL
    SELECT (SELECT min(automation) FROM memql.events WHERE automation > name)
    FROM waiting WHERE name IS NOT NULL
)
SELECT oldest.* FROM waiting, LATERAL (
    SELECT seq, automation, event, cause FROM memql.events WHERE automation = name ORDER BY seq
    LIMIT greatest(0, coalesce(($1::jsonb ->> name)::int, $2))
) AS oldest;

-- name: lock
-- One replica opens runs at a time, so they open in order and each sees its chain's earlier ones.
SELECT pg_advisory_xact_lock(hashtextextended('memql events', 0));

-- name: take
WITH taken AS (
    DELETE FROM memql.events WHERE automation = ANY ($1) AND seq = ANY ($2) RETURNING seq
)
SELECT ARRAY(SELECT seq FROM taken ORDER BY seq);

-- name: known
SELECT ARRAY(SELECT id FROM memql.runs WHERE id = ANY ($1));

-- name: loops
SELECT jsonb_object_agg(one, (SELECT count(*) FROM memql.runs WHERE loop = one))
FROM unnest($1::text[]) AS one;
