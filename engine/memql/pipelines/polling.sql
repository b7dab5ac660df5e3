-- name: is_needed
SELECT EXISTS (
    SELECT FROM memql.pipelines
    WHERE spec #>> '{source,url}' IS NOT NULL AND spec #> '{source,poll}' IS DISTINCT FROM 'false');

-- name: seen
SELECT heads FROM memql.pipeline_heads WHERE (pipeline, kind, place) = ($1, $2, $3);

-- name: record
INSERT INTO memql.pipeline_heads AS old
SELECT name, $2, $3, $4 FROM memql.pipelines WHERE name = $1 FOR KEY SHARE
ON CONFLICT (pipeline, kind) DO UPDATE SET place = excluded.place, heads = excluded.heads
WHERE (old.place, old.heads) <> (excluded.place, excluded.heads);
