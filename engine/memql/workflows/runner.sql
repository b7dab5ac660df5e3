-- name: beat
INSERT INTO memql.runners VALUES ($1, clock_timestamp() + make_interval(secs => $2))
ON CONFLICT (name) DO UPDATE SET expires_at = excluded.expires_at;

-- name: leave
WITH gone AS (DELETE FROM memql.runners WHERE name = $1)
UPDATE memql.runs SET runner = NULL WHERE runner = $1 AND finished_at IS NULL;

-- name: lost
SELECT id FROM memql.runs
WHERE id = ANY ($2) AND (status = 'cancelled' OR runner IS DISTINCT FROM $1);

-- name: unattended
-- The runs that no other live runner has. A child resumes with its caller, and is cancelled here
-- if it opened just as that caller was stopped.
WITH stranded AS (
    UPDATE memql.runs AS child
    SET status = 'cancelled', error = caller.error, term = child.term + 1, finished_at = now()
    FROM memql.runs AS caller
    WHERE child.finished_at IS NULL AND caller.id = child.ancestors[cardinality(child.ancestors)]
        AND caller.finished_at IS NOT NULL
)
SELECT id, term FROM memql.runs
WHERE finished_at IS NULL AND ancestors IS NULL AND role = ANY ($2) AND NOT EXISTS (
    SELECT FROM memql.runners
    WHERE runners.name = runner AND runner <> $1 AND expires_at > clock_timestamp())
ORDER BY seq;

-- name: adopt
-- Raising the term waits for the commits in flight, so the journal is whole when it is read.
WITH orphans AS (
    SELECT id, term FROM memql.runs
    JOIN jsonb_to_recordset($2) AS seen(id uuid, term int) USING (id, term)
    FOR UPDATE OF runs SKIP LOCKED
), family AS (
    SELECT runs.id, orphans.term,
        sum((SELECT count(*) FROM memql.steps WHERE run = runs.id))
            OVER (PARTITION BY orphans.id) AS steps
    FROM orphans JOIN memql.runs
        ON orphans.id = coalesce(ancestors[1], runs.id) AND finished_at IS NULL
), adopted AS (
    UPDATE memql.runs
    SET term = family.term + 1, runner = $1, progress = steps, deaths = CASE
        WHEN progress <> steps THEN 0 WHEN runner <> $1 THEN deaths + 1 ELSE deaths END
    FROM family WHERE runs.id = family.id AND finished_at IS NULL
    RETURNING runs.*
)
SELECT * FROM adopted WHERE ancestors IS NULL ORDER BY seq;
