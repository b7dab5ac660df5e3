-- name: replace
WITH wanted AS (
    SELECT * FROM jsonb_to_recordset($1) AS t(concept text, domain text, shown text[])
), closed AS (
    DELETE FROM memql.views WHERE concept NOT IN (SELECT concept FROM wanted)
)
INSERT INTO memql.views (concept, domain, shown) SELECT * FROM wanted
ON CONFLICT (concept) DO UPDATE SET domain = excluded.domain, shown = excluded.shown;

-- name: record
UPDATE memql.views SET tried_for = $2, reason = $3, message = $4
WHERE concept = $1 AND (tried_for, reason, message) IS DISTINCT FROM ($2, $3, $4) RETURNING true;

-- name: states
SELECT concept, domain, tried_for, reason, message FROM memql.views ORDER BY concept;
