-- A release candidate: its manifest, and the receipt of each write that has published part of it.

CREATE TABLE memql.releases (
    id          text COLLATE "C" PRIMARY KEY,
    manifest    text NOT NULL CHECK (id = encode(sha256(convert_to(manifest, 'UTF8')), 'hex')),
    created_by  text COLLATE "C" NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT clock_timestamp(),
    recipe      jsonb NOT NULL,
    lookups     jsonb NOT NULL,
    receipts    jsonb NOT NULL DEFAULT '{}',
    -- It pins its files until it is retired.
    status      text NOT NULL DEFAULT 'open'
        CHECK (status IN ('open', 'published', 'failed', 'rejected', 'retired')),
    error       jsonb,
    ended_at    timestamptz,
    CHECK ((status = 'open') = (ended_at IS NULL))
);

CREATE VIEW memql."v1:platform:release" AS
SELECT 1::bigint AS version, created_at, false AS retired,
    'v1:platform:release' COLLATE "C" AS concept, id, created_by,
    '{"kind": "engine"}'::jsonb AS provenance,
    jsonb_build_object('manifest', manifest::jsonb) || jsonb_strip_nulls(jsonb_build_object(
        'version', manifest::jsonb -> 'version', 'receipts', receipts, 'awaiting', awaiting,
        'status', CASE
            WHEN status <> 'open' THEN status WHEN awaiting = '{}' THEN 'working' ELSE 'waiting' END,
        'errorCode', error ->> 'code', 'error', error ->> 'message',
        'endedAt', memql.instant(ended_at)
    )) AS payload
FROM memql.releases, memql.pending_approvals('release', id) AS awaiting;
