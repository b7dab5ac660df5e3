-- name: values
-- The texts and long numbers that some version of the row holds, outside the fields $3. One that
-- is a row's id is a reference.
SELECT text FROM (
    SELECT DISTINCT value #>> '{}' AS text FROM (
        SELECT payload FROM memql.versions WHERE (concept, id) = ($1, $2)
        UNION ALL
        SELECT payload FROM memql.archived_versions WHERE (concept, id) = ($1, $2)
    ) AS kept, jsonb_path_query(payload - $3::text[], 'strict $.**') AS value
    WHERE length(value #>> '{}') >= CASE jsonb_typeof(value)
        WHEN 'string' THEN $4::int WHEN 'number' THEN $5::int END
) AS held
WHERE (SELECT true FROM memql.rows WHERE id = text LIMIT 1) IS NULL;

-- name: shared
-- The patterns that match another row of the concept. OFFSET has each row turned into text once.
SELECT DISTINCT pattern
FROM (SELECT payload::text AS document FROM {rows} WHERE id <> $1 OFFSET 0) AS others,
    unnest($2::text[]) AS pattern
WHERE document LIKE pattern;
