-- name: of_run
SELECT * FROM memql.goals WHERE run = $1;

-- name: any_kept
SELECT EXISTS (SELECT FROM memql.goals);

-- name: elapsed
-- From when a planner took the goal up, less the time that it waited for a person.
SELECT coalesce(1000 * extract(epoch FROM
    until - (SELECT min(recorded_at) FROM memql.steps WHERE run = $1) - (
        SELECT coalesce(sum(least(decided_at, until) - requested_at), '0')
        FROM memql.approvals WHERE (kind, subject) = ($2, $3))), 0)
FROM (
    SELECT coalesce((SELECT finished_at FROM memql.runs WHERE id = $1), clock_timestamp()) AS until
) AS clock;

-- name: list
-- $1 to $3 are the caller. A key sees no goal that could reach a domain that it cannot.
SELECT is_open, jsonb_strip_nulls(jsonb_build_object(
    'goalId', id, 'runId', run, 'state', state, 'status', status, 'user', user_id,
    'readOnly', actor -> 'read_only', 'route', route, 'approvalId', approval,
    'createdAt', memql.instant(created_at), 'finishedAt', memql.instant(finished_at),
    'statement', CASE WHEN is_open THEN statement END,
    'error', CASE WHEN error IS NOT NULL THEN jsonb_build_object(
        'code', error -> 'code', 'message', CASE WHEN is_open THEN error -> 'message' END) END
)) AS shown
FROM memql.goal_states, LATERAL (SELECT user_id = $1 OR NOT is_personal AS is_open) AS seen
WHERE (user_id = $1 OR $2)
    AND ($3::text[] IS NULL OR actor -> 'domains' <@ to_jsonb($3))
    AND ($4::uuid IS NULL OR id = $4) AND ($5::text IS NULL OR status = $5)
    AND ($6::uuid IS NULL OR (created_at, id) < (SELECT created_at, id FROM memql.goals WHERE id = $6))
ORDER BY created_at DESC, id DESC LIMIT $7;

-- name: content
-- Progress is the steps of the run, without what they read or were told.
SELECT jsonb_build_object(
    'input', input,
    'result', runs.result,
    'plan', (
        SELECT result FROM memql.steps WHERE run = $1 AND name = 'plan'
        ORDER BY recorded_at DESC LIMIT 1),
    'progress', ARRAY(
        SELECT jsonb_strip_nulls(jsonb_build_object(
            'key', key, 'at', memql.instant(recorded_at),
            'status', CASE WHEN finished_at IS NULL THEN status
                ELSE replace(status, 'running', 'cancelled') END,
            'step', CASE kind WHEN 'operation' THEN name ELSE kind || ' ' || name END,
            'cause', CASE WHEN name LIKE 'recovery %' THEN result -> 'cause' END,
            'detail', coalesce(error -> 'message', CASE split_part(name, ' ', 1)
                WHEN 'note' THEN result WHEN 'validation' THEN result
                WHEN 'plan' THEN result -> 'route'
                WHEN 'recovery' THEN result -> 'act' WHEN 'fallback' THEN result -> 'act' END)))
        FROM (
            SELECT * FROM memql.steps WHERE run = $1 AND key LIKE '%.%'
            ORDER BY recorded_at DESC LIMIT $2) AS latest
        ORDER BY recorded_at))
FROM memql.goals JOIN memql.runs ON runs.id = run WHERE run = $1;

-- name: left_asking
-- A run that was stopped from outside could not withdraw its own question.
SELECT DISTINCT subject FROM memql.approvals
WHERE kind = $1 AND closed_at IS NULL AND NOT EXISTS (
    SELECT FROM memql.goals JOIN memql.runs ON runs.id = run
    WHERE goals.id::text = subject AND finished_at IS NULL);

-- name: prune
DELETE FROM memql.goals WHERE id = ANY (ARRAY(
    SELECT id FROM memql.goals WHERE NOT EXISTS (SELECT FROM memql.runs WHERE runs.id = run)
    LIMIT $1 FOR UPDATE SKIP LOCKED))
RETURNING run;
