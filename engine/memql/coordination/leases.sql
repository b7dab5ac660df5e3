-- name: look
SELECT holder, expires_at > clock_timestamp() AS is_held FROM memql.leases WHERE name = $1;

-- name: lock
-- Waits for every transaction that the last holder has fenced.
SELECT pg_advisory_xact_lock(memql.lease_lock($1));

-- name: take
INSERT INTO memql.leases AS lease VALUES ($1, $2, 1, clock_timestamp() + make_interval(secs => $3))
ON CONFLICT (name) DO UPDATE
SET holder = excluded.holder, epoch = lease.epoch + 1, expires_at = excluded.expires_at
WHERE lease.expires_at <= clock_timestamp()
RETURNING epoch;

-- name: renew
UPDATE memql.leases SET expires_at = clock_timestamp() + make_interval(secs => $3)
WHERE name = $1 AND epoch = $2 AND expires_at > clock_timestamp()
RETURNING true;

-- name: release
UPDATE memql.leases SET expires_at = clock_timestamp() WHERE name = $1 AND epoch = $2;
