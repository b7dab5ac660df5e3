-- name: lock_domain
SELECT FROM memql.sync_domains WHERE (connector, concept) = ($1, $2) FOR NO KEY UPDATE;

-- name: unasked
UPDATE memql.sync_domains SET asked = asked || jsonb_build_object($2::text, $3::text)
WHERE connector = $1 AND asked ->> $2 IS DISTINCT FROM $3
RETURNING concept, direction;

-- name: latest
SELECT * FROM memql.sync_jobs
WHERE (connector, concept, kind, dry_run, force) = ($1, $2, $3, $4, $5)
ORDER BY id DESC LIMIT 1;

-- name: add
INSERT INTO memql.sync_jobs (connector, concept, kind, dry_run, force)
VALUES ($1, $2, $3, $4, $5) RETURNING id;

-- name: resume
INSERT INTO memql.sync_jobs (connector, concept, kind, mapping, cursor, counts, started_at)
SELECT connector, concept, kind, mapping, cursor, counts, started_at
FROM memql.sync_jobs WHERE id = $1 RETURNING id;

-- name: rewind
UPDATE memql.sync_jobs SET mapping = NULL WHERE id = $1 AND status = 'queued' RETURNING id;

-- name: show
SELECT jsonb_strip_nulls(jsonb_build_object(
    'id', id, 'connector', connector, 'conceptId', concept, 'kind', kind, 'status', status,
    'dryRun', dry_run, 'error', error, 'differences', differences,
    'startedAt', memql.instant(started_at), 'finishedAt', memql.instant(finished_at),
    'blockedBy', CASE WHEN finished_at IS NULL THEN CASE
        WHEN paused THEN 'it is paused; run memql sync resume'
        WHEN suspended THEN 'the Connector has spec.paused set'
        WHEN NOT bound THEN obstacle END END,
    'obstacle', obstacle,
    'expected', (
        SELECT counts -> 'checked' FROM memql.sync_jobs earlier
        WHERE (earlier.connector, earlier.concept) = (job.connector, job.concept)
            AND earlier.kind <> 'poll' AND earlier.status = 'complete'
        ORDER BY earlier.id DESC LIMIT 1)
)) || '{"checked": 0, "drift": 0, "applied": 0, "stale": 0, "rejected": 0}' || counts
FROM memql.sync_jobs job JOIN memql.sync_domains USING (connector, concept) WHERE id = $1;
