-- name: show
SELECT payload || jsonb_build_object(
    'id', id, 'createdBy', created_by, 'createdAt', memql.instant(created_at)) AS shown
FROM memql."v1:platform:release" WHERE starts_with(id, $1) LIMIT 2;
