-- name: next
SELECT * FROM memql.next_events($1, $2, $3);

-- name: lock
-- One replica opens runs at a time, so they open in order and each sees its chain's earlier ones.
-- The statements below keep their plans, which must not date from when the queue was empty.
SELECT pg_advisory_xact_lock(hashtextextended('memql events', 0)),
    set_config('enable_seqscan', 'off', true);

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

-- name: lag
SELECT coalesce(extract(epoch FROM now() - min((event ->> 'timestamp')::timestamptz)), 0)::float8
FROM memql.next_events('{}', 1, 0);
