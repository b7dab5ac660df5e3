-- name: claim
SELECT * FROM memql.claim_entries($1, $2, $3, $4, $5, $6, $7, $8);

-- name: close
SELECT memql.close_entries($1, $2, $3, $4, $5, $6, $7, $8, $9);

-- name: set_back
-- A dying entry stays claimed, for `close` to take in the same transaction.
UPDATE memql.outbox e SET
    attempts = e.attempts - refund::int,
    tried = tried OR sent,
    parked = parks,
    last_error = coalesce(error, last_error),
    claimed_until = CASE WHEN dies THEN claimed_until END,
    due_at = coalesce(now() + make_interval(secs => delay), due_at)
FROM jsonb_to_recordset($2) AS given(
    concept text, row_id text, version bigint, attempts int,
    refund boolean, sent boolean, parks boolean, dies boolean, delay float8, error text)
WHERE (e.concept, e.row_id, e.version, e.target) = (given.concept, given.row_id, given.version, $1)
    AND e.attempts = given.attempts AND claimed_until IS NOT NULL;

-- name: recover
-- What was in flight waits out its claim, since the request may be too. Most crashes are no entry's
-- doing and going alone is slow, so one on its first attempt is not suspected while it has some to
-- spare. Having been in company, it is always left an attempt to make alone.
UPDATE memql.outbox SET
    due_at = claimed_until, claimed_until = NULL, tried = true, parked = false,
    suspect = suspect OR attempts > 1 OR $2 <= 3,
    attempts = CASE WHEN suspect THEN attempts ELSE least(attempts, $2 - 1) END,
    last_error = 'the drain stopped while it was being sent'
WHERE target = $1 AND claimed_until IS NOT NULL;

-- name: unpark
UPDATE memql.outbox SET due_at = created_at WHERE target = $1 AND parked AND due_at > now();

-- name: lock
SELECT memql.lock_outbox($1);

-- name: unseeded
SELECT concept FROM memql.push_targets WHERE target = $1 AND NOT seeded;

-- name: seeded
UPDATE memql.push_targets SET seeded = true WHERE target = $1 AND concept = $2;

-- name: adopt
-- A row that was mirrored from this target is already there, under the id that it has here.
INSERT INTO memql.remote_ids (target, concept, row_id, version, remote_id)
SELECT DISTINCT $1::text, concept, id, 0, id FROM memql.versions
WHERE concept = $2 AND id = ANY ($3) AND created_by = $4
ON CONFLICT (concept, row_id, target) DO UPDATE SET remote_id = excluded.remote_id;

-- name: rows_after
SELECT id, version, payload FROM {rows} WHERE id > $1 AND NOT retired ORDER BY id LIMIT $2;

-- name: append_current
-- Only for a row that has not moved on, and whose version nobody has given up on.
INSERT INTO memql.outbox (target, concept, row_id, version, action, key, tried)
SELECT $1, $2, id, version, action, key || (SELECT memql.key_suffix()), true
FROM jsonb_to_recordset($3) AS given(id text, version bigint, action text, key text)
WHERE given.version = (SELECT version FROM {rows} WHERE id = given.id)
    AND NOT EXISTS (
        SELECT FROM memql.outbox_closed c
        WHERE status IN ('dead', 'discarded')
            AND (c.target, c.concept, c.row_id, c.version) = ($1, $2, given.id, given.version))
ON CONFLICT DO NOTHING
RETURNING row_id;
