-- name: append
-- The cursor is a compare-and-set: output that another runner has stored is not stored again.
WITH before AS (
    SELECT log_bytes AS start,
        CASE WHEN log_bytes + octet_length($5::text) > $6 THEN $5 || $7 ELSE $5 END AS text
    FROM memql.pipeline_steps
    WHERE (run, key) = ($1, $2) AND log_cursor = $3 AND log_bytes <= $6
    FOR NO KEY UPDATE
), chunk AS (
    INSERT INTO memql.pipeline_logs SELECT $1, $2, start, text FROM before
)
UPDATE memql.pipeline_steps
SET log_cursor = $4, log_bytes = start + octet_length(text)
FROM before WHERE (run, key) = ($1, $2)
RETURNING log_bytes;

-- name: read
SELECT coalesce(string_agg(text, '' ORDER BY start), '') FROM memql.pipeline_logs
WHERE (run, key) = ($1, $2) AND start >= $3 AND start < $3::bigint + $4::bigint;

-- name: tail
SELECT coalesce(string_agg(text, '' ORDER BY start), '')
FROM memql.pipeline_logs JOIN memql.pipeline_steps USING (run, key)
WHERE (run, key) = ($1, $2) AND start + octet_length(text) > log_bytes - $3;
