-- A person's decision about exact content.

CREATE TABLE memql.approvals (
    id            text COLLATE "C" PRIMARY KEY,
    kind          text NOT NULL,
    subject       text COLLATE "C" NOT NULL,
    digest        text NOT NULL,
    -- Tells apart the approvals that one subject needs, such as `security` and `product`.
    name          text NOT NULL,
    -- The very text that was hashed. It and the summary are null once erased.
    content       text CHECK (digest = 'sha256:' || encode(sha256(convert_to(content, 'UTF8')), 'hex')),
    summary       text,
    -- The row that the content quotes. Only its readers see the approval.
    concept       text COLLATE "C",
    row_id        text COLLATE "C",
    -- Those that the content may come from, or null for any. A limited key must reach them all.
    domains       text[],
    -- Hidden even from owners, unless they may decide it.
    is_private    boolean NOT NULL,
    requested_by  text NOT NULL,
    requested_at  timestamptz NOT NULL DEFAULT clock_timestamp(),
    roles         text[] NOT NULL,
    users         text[] CHECK (cardinality(users) > 0),  -- null for anyone with one of the roles
    allow_requester  boolean NOT NULL,
    status        text NOT NULL DEFAULT 'pending'
        CHECK (status IN ('pending', 'approved', 'rejected', 'withdrawn')),
    decided_by    text,
    decided_role  text,
    decided_at    timestamptz,
    note          text,
    -- Its subject is finished, so it allows nothing more.
    closed_at     timestamptz,
    UNIQUE (kind, subject, digest, name),
    CHECK (num_nonnulls(decided_by, decided_role, decided_at)
        = CASE WHEN status IN ('approved', 'rejected') THEN 3 ELSE 0 END),
    CHECK (status <> 'pending' OR (content IS NOT NULL AND closed_at IS NULL)),
    CONSTRAINT decider_was_named CHECK (
        decided_role = ANY (roles) AND decided_by = ANY (users)
        AND (allow_requester OR decided_by <> requested_by))
);
CREATE INDEX approvals_by_age ON memql.approvals (requested_at, id);
CREATE INDEX approvals_closed ON memql.approvals (closed_at) WHERE closed_at IS NOT NULL;

CREATE FUNCTION memql.keep_approval() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'an approval''s subject and terms never change, and it is decided once'
        USING ERRCODE = 'integrity_constraint_violation';
END $$;

CREATE TRIGGER keep_terms BEFORE UPDATE OF
    kind, subject, digest, name, concept, row_id, requested_by, roles, users, allow_requester
    ON memql.approvals FOR EACH ROW EXECUTE FUNCTION memql.keep_approval();

CREATE TRIGGER keep_decision BEFORE UPDATE ON memql.approvals FOR EACH ROW
    WHEN (OLD.status <> 'pending' AND (NEW.status, NEW.decided_by, NEW.decided_role)
            IS DISTINCT FROM (OLD.status, OLD.decided_by, OLD.decided_role)
        OR OLD.closed_at IS NOT NULL AND NEW.closed_at IS NULL)
    EXECUTE FUNCTION memql.keep_approval();

CREATE FUNCTION memql.pending_approvals(of_kind text, of_subject text) RETURNS text[]
STABLE LANGUAGE sql
    RETURN ARRAY(
        SELECT id FROM memql.approvals
        WHERE kind = of_kind AND subject = of_subject COLLATE "C" AND status = 'pending'
        ORDER BY requested_at);

CREATE FUNCTION memql.close_approvals(of_kind text, of_subject text) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    UPDATE memql.approvals
    SET closed_at = now(), status = CASE status WHEN 'pending' THEN 'withdrawn' ELSE status END
    WHERE kind = of_kind AND subject = of_subject COLLATE "C" AND closed_at IS NULL;
END;

-- An owner sees every approval, and anyone else those that they asked for or may decide.
CREATE FUNCTION memql.sees_approval(a memql.approvals, who text, role text, reach text[])
RETURNS boolean IMMUTABLE LANGUAGE sql
    RETURN (reach IS NULL OR a.domains <@ reach) AND (
        (role = 'owner' AND NOT a.is_private) OR who = a.requested_by
        OR (role = ANY (a.roles) AND (who = ANY (a.users)) IS NOT FALSE));

CREATE VIEW memql."v1:platform:approval" AS
SELECT 1::bigint AS version, requested_at AS created_at, false AS retired,
    'v1:platform:approval' COLLATE "C" AS concept, id, requested_by COLLATE "C" AS created_by,
    '{"kind": "engine"}'::jsonb AS provenance,
    jsonb_strip_nulls(jsonb_build_object(
        'kind', kind, 'subject', subject, 'name', name, 'digest', digest,
        'summary', CASE WHEN NOT is_private THEN summary END,
        'note', CASE WHEN NOT is_private THEN note END,
        'requestedBy', requested_by, 'roles', roles, 'users', users,
        'allowRequester', allow_requester, 'status', status, 'decidedBy', decided_by,
        'decidedAt', memql.instant(decided_at), 'closedAt', memql.instant(closed_at)
    )) AS payload
FROM memql.approvals;
