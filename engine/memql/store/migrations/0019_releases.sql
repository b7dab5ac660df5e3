-- A release candidate: its manifest, and the receipt of each write that has published part of it.

CREATE TABLE memql.releases (
    id          text COLLATE "C" PRIMARY KEY,
    manifest    text NOT NULL CHECK (id = encode(sha256(convert_to(manifest, 'UTF8')), 'hex')),
    created_by  text COLLATE "C" NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT clock_timestamp(),
    recipe      jsonb NOT NULL,
    lookups     jsonb NOT NULL,
    -- The latest to replay the recipe.
    run         uuid UNIQUE,
    -- The automations that awaited `release.failed` when that run began.
    listeners   text[] NOT NULL DEFAULT '{}',
    receipts    jsonb NOT NULL DEFAULT '{}',
    -- It pins its files while it is open or failed.
    status      text NOT NULL DEFAULT 'open'
        CHECK (status IN ('open', 'published', 'failed', 'rejected', 'retired')),
    error       jsonb,
    ended_at    timestamptz,
    CHECK ((status = 'open') = (ended_at IS NULL))
);
CREATE INDEX releases_by_age ON memql.releases (created_at);

-- The payload of its events.
CREATE FUNCTION memql.release_facts(r memql.releases) RETURNS jsonb STABLE LANGUAGE sql
    RETURN jsonb_strip_nulls(jsonb_build_object(
        'releaseId', r.id, 'version', r.manifest::jsonb -> 'version', 'createdBy', r.created_by,
        'errorCode', r.error -> 'code'));

-- A run that is cancelled, abandoned or met by a fault cannot say so itself.
CREATE FUNCTION memql.fail_release() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    failed memql.releases;
BEGIN
    UPDATE memql.releases SET status = 'failed', error = NEW.error, ended_at = now()
    WHERE run = NEW.id AND status = 'open' RETURNING * INTO failed;
    INSERT INTO memql.events (automation, event)
    SELECT listener, jsonb_build_object(
        'topic', 'release.failed', 'kind', 'message', 'payload', memql.release_facts(failed),
        'actor', jsonb_build_object('id', failed.created_by), 'timestamp', memql.instant(now()))
    FROM unnest(failed.listeners) AS listener;
    RETURN NULL;
END $$;

CREATE TRIGGER fail_release AFTER UPDATE OF status ON memql.runs FOR EACH ROW
    WHEN (NEW.status IN ('failed', 'cancelled')) EXECUTE FUNCTION memql.fail_release();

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
