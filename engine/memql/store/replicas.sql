-- name: report
-- Answers whether the report is news.
WITH forgotten AS (
    DELETE FROM memql.replicas WHERE identity IN (
        SELECT identity FROM memql.replicas
        WHERE seen_at < now() - interval '1 hour' AND identity <> $1 FOR UPDATE SKIP LOCKED)
), beat AS (
    INSERT INTO memql.replicas VALUES ($1, $2, now())
    ON CONFLICT (identity) DO UPDATE SET report = excluded.report, seen_at = excluded.seen_at
)
SELECT NOT EXISTS (SELECT FROM memql.replicas WHERE identity = $1 AND report = $2);

-- name: leave
DELETE FROM memql.replicas WHERE identity = $1;

-- name: live
SELECT report FROM memql.replicas WHERE seen_at > now() - make_interval(secs => $1) ORDER BY identity;
