-- name: cutoff
SELECT now() - $1::interval;

-- name: expired_rows
SELECT id FROM {rows} WHERE created_at < $1 AND id > $2 AND NOT retired ORDER BY id LIMIT $3;

-- name: expire
-- Spares each row's newest version, and any that the outbox may yet send.
-- Gives the last version that it looked at.
WITH old AS (
    SELECT id, version FROM memql.versions
    WHERE concept = $1 AND created_at < $2 AND (id, version) > ($3, $4)
    ORDER BY id, version LIMIT $5
), expired AS (
    DELETE FROM memql.versions v USING old, {rows} newest
    WHERE (v.concept, v.id, v.version) = ($1, old.id, old.version)
        AND newest.id = old.id AND newest.version > old.version
        AND NOT EXISTS (
            SELECT FROM memql.outbox e
            WHERE (e.concept, e.row_id, e.version) = ($1, old.id, old.version))
        AND (old.id, old.version) NOT IN (
            SELECT row_id, version FROM memql.outbox_closed WHERE status = 'dead' AND concept = $1)
    RETURNING v.*
), archived AS (
    INSERT INTO memql.archived_versions SELECT * FROM expired WHERE $6
)
SELECT id, version FROM old ORDER BY id DESC, version DESC LIMIT 1;
