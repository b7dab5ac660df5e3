-- name: as_of
-- Each row as it was at an instant, for a caller who may read it as it is now.
(SELECT latest.id, past.*
FROM (SELECT * FROM {relation} WHERE {tier}) AS latest, LATERAL (
    SELECT latest.version, latest.created_at, latest.retired, latest.created_by,
        latest.provenance, latest.payload
    WHERE latest.created_at <= {instant}
    UNION ALL
    (SELECT version, created_at, retired, created_by, provenance, payload
    FROM memql.versions
    WHERE latest.created_at > {instant}
        AND concept = {concept} AND id = latest.id AND created_at <= {instant}
    ORDER BY version DESC LIMIT 1)
) AS past) AS earlier

-- name: unchanged
(SELECT * FROM {relation} WHERE (created_at > {instant}) IS FALSE) AS unchanged

-- name: changed
-- The planner takes a range with both ends for a narrow one, and OFFSET keeps it to that index.
(SELECT * FROM {relation} WHERE created_at > (SELECT {instant})
    AND created_at < (SELECT timestamptz 'infinity') OFFSET 0) AS changed

-- name: holders
-- The rows that hold the id `wanted`. OFFSET keeps this a look-up for each id, and never a scan.
LATERAL (
    SELECT id FROM {relation} WHERE NOT retired AND {key} = {start} AND {whole} = wanted OFFSET 0
) AS holders
