-- name: offer
INSERT INTO memql.worker_calls
    (id, effect, attempt, operation, capability, is_lookup, arguments, worker, start_by, deadline)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8,
    now() + make_interval(secs => $9), now() + make_interval(secs => $10));

-- name: state
SELECT outcome, ticket IS NULL AND start_by <= now() AS is_overdue
FROM memql.worker_calls WHERE id = $1;

-- name: find
-- Whoever asks after a call still wants it.
UPDATE memql.worker_calls SET cancel_at = NULL WHERE effect = $1 AND attempt = $2
RETURNING id, outcome, deadline <= now() AS is_over;

-- name: cancel
UPDATE memql.worker_calls SET cancel_at = now() + make_interval(secs => $2)
WHERE id = $1 AND outcome IS NULL;

-- name: withdraw
UPDATE memql.worker_calls SET outcome = $2, arguments = '{}'
WHERE id = $1 AND ticket IS NULL AND outcome IS NULL
RETURNING true;

-- name: take
-- Checks the token once more, in the statement that starts the call.
UPDATE memql.worker_calls SET worker = $1, ticket = $2
WHERE id = (
    SELECT id FROM memql.worker_calls
    WHERE ticket IS NULL AND outcome IS NULL AND capability = ANY ($3)
        AND coalesce(worker, $1) = $1 AND start_by > now()
    ORDER BY created_at LIMIT 1 FOR UPDATE SKIP LOCKED)
    AND EXISTS (SELECT FROM memql.workers WHERE name = $1 AND token = $4)
    AND NOT EXISTS (SELECT FROM memql.worker_calls WHERE worker = $1 AND ticket = $2);

-- name: taken
SELECT id, capability, operation, is_lookup, arguments, outcome IS NOT NULL AS is_finished,
    extract(epoch FROM least(deadline, cancel_at) - now())::float AS seconds_left
FROM memql.worker_calls WHERE worker = $1 AND ticket = $2;

-- name: held
SELECT effect, attempt, arguments, least(deadline, cancel_at) <= now() AS must_stop
FROM memql.worker_calls WHERE id = $1 AND worker = $2 AND ticket IS NOT NULL;

-- name: report
UPDATE memql.worker_calls SET reports = $2, output = right(output || $3, $4)
WHERE id = $1 AND reports < $2 AND outcome IS NULL;

-- name: finish
-- The first outcome stands.
UPDATE memql.worker_calls SET outcome = coalesce(outcome, $2), arguments = '{}' WHERE id = $1
RETURNING outcome;
