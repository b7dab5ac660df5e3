-- name: is_needed
SELECT EXISTS (
    SELECT FROM memql.pipelines
    WHERE spec #>> '{source,url}' IS NOT NULL AND spec #> '{source,poll}' IS DISTINCT FROM 'false');

-- name: seen
SELECT heads FROM memql.pipeline_heads WHERE (pipeline, kind, place) = ($1, $2, $3);

-- name: record
-- A first look ($4) yields to another's: it opened no run, so it must not move a head past one.
INSERT INTO memql.pipeline_heads AS old
SELECT name, $2, $3, $5 FROM memql.pipelines WHERE name = $1 FOR KEY SHARE
ON CONFLICT (pipeline, kind) DO UPDATE SET place = excluded.place, heads = excluded.heads
WHERE old.place <> excluded.place OR (old.heads <> excluded.heads AND NOT $4);
