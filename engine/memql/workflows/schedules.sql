-- name: last_ticks
-- The tick is null for a schedule that is new, or whose cron has changed.
SELECT key AS schedule, tick, statement_timestamp() AS now
FROM jsonb_each_text($1) LEFT JOIN memql.ticks ON schedule = key AND cron = value;

-- name: begin
INSERT INTO memql.ticks AS old SELECT key, value, $2 FROM jsonb_each_text($1)
ON CONFLICT (schedule) DO UPDATE SET cron = excluded.cron, tick = excluded.tick
WHERE old.cron <> excluded.cron;

-- name: claim
WITH claimed AS (
    UPDATE memql.ticks SET tick = value::timestamptz FROM jsonb_each_text($1)
    WHERE schedule = key AND tick < value::timestamptz
    RETURNING schedule
)
SELECT ARRAY(SELECT schedule FROM claimed);

-- name: forget
DELETE FROM memql.ticks
WHERE schedule <> ALL ($1) AND schedule NOT IN (SELECT name FROM memql.user_automations);
