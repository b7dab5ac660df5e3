-- name: is_view
SELECT relkind = 'v' FROM pg_class WHERE oid = $1::text::regclass;

-- name: place
SELECT memql.place_changes($1, $2);

-- name: look_up_only
-- A plan kept from when the tables were small would scan them once for each change.
SET LOCAL enable_seqscan = off;

-- name: page
-- The tier judges as it does for history. A version that it hides, or that has expired or been
-- erased, has no result.
SELECT place, n, result FROM (
    SELECT *, sum(octet_length(result)) OVER earlier AS bytes_before
    FROM memql.changes_after($1, $2, $3, $4) LEFT JOIN LATERAL (
        SELECT convert_to({result}, 'UTF8') AS result FROM memql.versions
        WHERE concept = $1 AND id = row_id AND version = row_version AND {tier}
            AND (SELECT true FROM {relation} WHERE id = row_id AND {tier})
        OFFSET 0
    ) AS shown ON true
    WINDOW earlier AS (ORDER BY place, n ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
) AS changes
WHERE coalesce(bytes_before, 0) < {bytes} ORDER BY place, n;

-- name: has_moved
-- Entries with no place come last.
SELECT place IS DISTINCT FROM $2 FROM memql.changes WHERE concept = $1 ORDER BY place DESC LIMIT 1;

-- name: prune
-- Entries from before the cutoff whose versions have all gone. A caller who is less far behind than
-- that may hold the newest of them as a cursor, so it stays. Gives the last place looked at.
WITH old AS (
    SELECT ctid, * FROM memql.changes
    WHERE concept = $1 AND place > $3 AND place < (
        SELECT max(place) FROM memql.changes WHERE concept = $1 AND place < memql.place_at($2))
    ORDER BY place LIMIT $4
), pruned AS (
    DELETE FROM memql.changes WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM old WHERE NOT EXISTS (
            SELECT FROM unnest(ids, versions) AS item(id, version)
            WHERE (SELECT true FROM memql.versions v
                WHERE (v.concept, v.id, v.version) = ($1, item.id, item.version)))))
)
SELECT max(place) FROM old;
