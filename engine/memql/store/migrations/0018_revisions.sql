-- A proposed change to one text field of one row, from its proposal to the version that it wrote.

CREATE TABLE memql.revisions (
    id                text COLLATE "C" PRIMARY KEY,
    concept           text COLLATE "C" NOT NULL,
    row_id            text COLLATE "C" NOT NULL,
    field             text NOT NULL,
    expected_version  bigint NOT NULL,
    proposed_by       text COLLATE "C" NOT NULL,
    proposed_at       timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- Of the whole call, so that sending it again finds this row.
    request           text NOT NULL,
    recipe            jsonb NOT NULL,
    -- The latest to replay the recipe.
    run               uuid UNIQUE,
    -- What the person gave, and the text that the recipe made of it. Both go when it ends.
    given             jsonb,
    draft             text,
    status            text NOT NULL DEFAULT 'open'
        CHECK (status IN ('open', 'applied', 'rejected', 'conflict', 'cancelled', 'failed')),
    error             jsonb,
    ended_at          timestamptz,
    CHECK ((status = 'open') = (ended_at IS NULL)),
    CHECK (status = 'open' OR num_nonnulls(given, draft) = 0)
);
CREATE UNIQUE INDEX revisions_once ON memql.revisions (request) WHERE status IN ('open', 'applied');
CREATE INDEX revisions_by_row ON memql.revisions (concept, row_id);
CREATE INDEX revisions_by_age ON memql.revisions (proposed_at);
CREATE INDEX revisions_ended ON memql.revisions (ended_at) WHERE ended_at IS NOT NULL;

CREATE FUNCTION memql.end_revision(which text, how text, why jsonb) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    was_open boolean;
BEGIN
    UPDATE memql.revisions
    SET status = how, error = why, ended_at = now(), given = NULL, draft = NULL, run = NULL
    WHERE id = which AND status = 'open';
    was_open := FOUND;
    PERFORM memql.close_approvals('revision', which);
    RETURN was_open;
END $$;

-- A run that is cancelled, abandoned or met by a fault cannot say so itself.
CREATE FUNCTION memql.fail_revision() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memql.end_revision(id, 'failed', NEW.error) FROM memql.revisions WHERE run = NEW.id;
    RETURN NULL;
END $$;

CREATE TRIGGER fail_revision AFTER UPDATE OF status ON memql.runs FOR EACH ROW
    WHEN (NEW.status IN ('failed', 'cancelled')) EXECUTE FUNCTION memql.fail_revision();

CREATE VIEW memql."v1:platform:revision" AS
SELECT 1::bigint AS version, proposed_at AS created_at, false AS retired,
    'v1:platform:revision' COLLATE "C" AS concept, id, proposed_by AS created_by,
    '{"kind": "engine"}'::jsonb AS provenance,
    jsonb_strip_nulls(jsonb_build_object(
        'conceptId', concept, 'rowId', row_id, 'field', field, 'expectedVersion', expected_version,
        'proposedBy', proposed_by, 'recipe', recipe ->> 'name', 'awaiting', awaiting,
        'status', CASE
            WHEN status <> 'open' THEN status WHEN awaiting = '{}' THEN 'working' ELSE 'waiting' END,
        'writtenVersion', CASE status WHEN 'applied' THEN expected_version + 1 END,
        'errorCode', error ->> 'code', 'error', error ->> 'message',
        'endedAt', memql.instant(ended_at)
    )) AS payload
FROM memql.revisions, memql.pending_approvals('revision', id) AS awaiting;
