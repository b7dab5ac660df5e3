-- name: stored
SELECT version, created_at, retired, payload, stamp FROM {rows} WHERE id = $1;

-- name: is_set_aside
SELECT EXISTS (SELECT FROM memql.set_aside WHERE (concept, row_id) = ($1, $2));

-- name: now
SELECT clock_timestamp();

-- name: ask
INSERT INTO memql.refetches AS queued (connector, concept, row_id, known) VALUES ($1, $2, $3, '{}')
ON CONFLICT (connector, concept, row_id) DO UPDATE
SET doubts = queued.doubts + 1, due_at = now(), last_error = NULL;

-- name: question
-- Nothing once the origin has answered. Otherwise what, if anything, is in the way.
SELECT CASE
    WHEN paused THEN 'it is paused; run memql sync resume'
    WHEN suspended THEN 'its Connector has spec.paused set'
    WHEN NOT bound THEN obstacle
    ELSE last_error END AS obstacle
FROM memql.refetches JOIN memql.sync_domains USING (connector, concept)
WHERE (connector, concept, row_id) = ($1, $2, $3);

-- name: erased_among
SELECT concept, id FROM memql.read($1) WHERE stamp ? 'erased';
