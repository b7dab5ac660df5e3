-- name: rows_after
-- One row at a time, so that it stops once it has $3 bytes, however large the rows are.
WITH RECURSIVE batch (id, payload, bytes) AS (
    SELECT $2::text COLLATE "C", NULL::bytea, 0
    UNION ALL
    SELECT next.id, next.payload, bytes + length(next.id) + length(next.payload)
    FROM batch, LATERAL (
        SELECT id, convert_to(payload::text, 'UTF8') AS payload FROM memql.rows
        WHERE concept = $1 AND id > batch.id AND NOT retired ORDER BY id LIMIT 1
    ) next
    WHERE bytes < $3
)
SELECT id, payload FROM batch WHERE payload IS NOT NULL ORDER BY bytes;
