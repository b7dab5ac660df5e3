-- name: oldest_transaction
-- PostgreSQL hides other users' transactions from a user without pg_read_all_stats.
SELECT coalesce(extract(epoch FROM max(clock_timestamp() - xact_start)), 0)::float8
FROM pg_stat_activity
WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid();

-- name: pipelines
SELECT name, phase, count(id), coalesce(extract(epoch FROM now() - min(created_at)), 0)::float8
FROM memql.pipelines CROSS JOIN unnest('{queued,in_progress}'::text[]) phase
LEFT JOIN memql.pipeline_runs
    ON pipeline = name AND finished_at IS NULL AND (started_at IS NULL) = (phase = 'queued')
GROUP BY name, phase;

-- name: schedules
-- One that no replica has ever taken up has been waiting at least since this program came.
SELECT key, coalesce(tick, activated_at), now()
FROM memql.active_program, jsonb_each_text($1)
LEFT JOIN memql.ticks ON (schedule, cron) = (key, value);

-- name: connectors
-- The columns are gauges. Whether one with a spec is bound is unknown until a drain has tried.
SELECT key AS connector,
    EXISTS (
        SELECT FROM memql.leases WHERE name = 'drain:' || key AND expires_at > now()
    ) AS connector_drain_up,
    value::boolean AND (
        SELECT bool_and(bound) FROM memql.sync_domains WHERE connector = key
    ) AS connector_bound,
    waiting.count AS inbound_requests,
    coalesce(extract(epoch FROM now() - waiting.oldest), 0)::float8 AS inbound_lag_seconds,
    (
        -- Not those that failed by setting a record aside, which has a gauge of its own.
        SELECT count(*) FROM memql.inbound
        WHERE source = key AND status = 'failed' AND due_at IS NULL
            AND coalesce(counts -> 'rejectedCount', '0') = '0'
    ) AS inbound_dead_requests
FROM jsonb_each_text($1), LATERAL (
    SELECT count(*), min(received_at) FILTER (WHERE isfinite(due_at)) AS oldest FROM memql.inbound
    WHERE source = key AND due_at IS NOT NULL AND status <> 'processed'
) waiting;

-- name: mirrors
-- One that has never been listed is as old as it is known to be.
SELECT value, key, extract(epoch FROM clock_timestamp() - coalesce(
    (
        SELECT max(started_at) FROM memql.sync_jobs
        WHERE (connector, concept) = (value, key) AND status = 'complete' AND NOT dry_run
    ),
    (SELECT created_at FROM memql.sync_domains WHERE (connector, concept) = (value, key)),
    activated_at))::float8
FROM memql.active_program, jsonb_each_text($1);

-- name: parked
SELECT target, concept, count(*) FROM memql.outbox WHERE parked GROUP BY target, concept;
