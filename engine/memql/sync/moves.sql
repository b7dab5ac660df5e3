-- name: facts
SELECT
    (SELECT max(created_at) FROM memql.rows WHERE concept = $2) AS changed_at,
    (SELECT max(finished_at) FROM memql.sync_jobs
        WHERE (connector, concept) = ($1, $2) AND kind = 'reconcile' AND status = 'complete'
            AND NOT dry_run) AS reconciled_at,
    (SELECT count(*) FROM memql.refetches WHERE (connector, concept) = ($1, $2)) AS doubts,
    EXISTS (SELECT FROM memql.push_targets WHERE (target, concept) = ($1, $2) AND seeded) AS seeded,
    EXISTS (
        SELECT FROM memql.outbox_closed c JOIN memql.sync_domains d ON d.connector = c.target
        WHERE (c.target, c.concept, d.concept, c.status) = ($1, $2, $2, 'delivered')
            AND c.closed_at > d.created_at) AS delivered;
