-- name: row
SELECT (
    SELECT convert_to({result}, 'UTF8') FROM {relation} WHERE id = $1 AND NOT retired AND {tier});

-- name: history
-- The tier judges the row as it is now, and each version as it was. Once the versions before
-- it fill the page, a version has no result.
SELECT CASE WHEN (sum(octet_length(payload::text)) OVER earlier > {bytes}) IS NOT TRUE
    THEN convert_to({result}, 'UTF8') END, version
FROM memql.versions
WHERE concept = {concept} AND id = $1 AND version > (SELECT $2::bigint) AND {tier}
    AND EXISTS (SELECT FROM {relation} WHERE id = $1 AND {tier})
WINDOW earlier AS (ORDER BY version ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
ORDER BY version LIMIT (SELECT {limit});

-- name: whole_keys
SELECT {keys} FROM {relation} WHERE id = $1 AND version = $2
UNION ALL
SELECT {keys} FROM memql.versions WHERE concept = {concept} AND id = $1 AND version = $2
LIMIT 1;
