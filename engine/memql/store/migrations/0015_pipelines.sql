-- Pipelines, their runs, and each step's intent, receipt and log.

CREATE TABLE memql.pipelines (
    name  text PRIMARY KEY,
    spec  jsonb NOT NULL
);

CREATE TABLE memql.pipeline_runs (
    id            uuid PRIMARY KEY,
    pipeline      text NOT NULL,
    -- The Pipeline as it was when the run opened.
    spec          jsonb NOT NULL,
    sha           text,
    -- With the pipeline and the commit, what opens one run: the event, its tag, and if it is a fork's.
    occasion      text NOT NULL,
    attempt       int NOT NULL DEFAULT 1,
    trigger       jsonb NOT NULL,
    -- The attempt whose passed steps, and their artifacts, this one carries.
    carries       uuid REFERENCES memql.pipeline_runs,
    -- What the driver settled before the first step: the mode, the version, the pinned definitions.
    plan          jsonb,
    fault         jsonb,
    cancelled_by  text,
    -- Decided first and reported next, so it is set a moment before finished_at.
    conclusion    text CHECK (conclusion IN ('success', 'failure', 'cancelled', 'refused')),
    created_by    text NOT NULL,
    created_at    timestamptz NOT NULL DEFAULT clock_timestamp(),
    deadline      timestamptz NOT NULL,
    started_at    timestamptz,
    finished_at   timestamptz,
    UNIQUE (pipeline, sha, occasion, attempt),
    CHECK (finished_at IS NULL OR conclusion IS NOT NULL),
    CHECK (conclusion <> 'success' OR (plan IS NOT NULL AND fault IS NULL))
);
CREATE INDEX pipeline_runs_by_age ON memql.pipeline_runs (created_at);
CREATE INDEX pipeline_runs_by_pipeline ON memql.pipeline_runs (pipeline, created_at);
CREATE INDEX pipeline_runs_open ON memql.pipeline_runs (created_at) WHERE finished_at IS NULL;
CREATE INDEX pipeline_runs_carrying ON memql.pipeline_runs (carries) WHERE carries IS NOT NULL;

CREATE TABLE memql.pipeline_steps (
    run          uuid NOT NULL REFERENCES memql.pipeline_runs ON DELETE CASCADE,
    key          text NOT NULL,
    position     int NOT NULL,
    step         jsonb NOT NULL,
    -- The intent: the workflow has asked for this step.
    intended_at  timestamptz,
    -- From here on something may exist outside, so only who took the step can end it.
    taken_at     timestamptz,
    -- Names the work once it exists, such as a Job by its uid. It is never created a second time.
    place        text,
    waiting      text,
    started_at   timestamptz,
    -- The outcome to record if the step has to be cut short.
    stop         jsonb,
    -- The receipt, which is written once.
    outcome      jsonb,
    finished_at  timestamptz,
    cleaned_at   timestamptz,
    -- How far into the command's output the log reaches, in the runner's own terms.
    log_cursor   text NOT NULL DEFAULT '',
    log_bytes    bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (run, key),
    CHECK (taken_at IS NULL OR intended_at IS NOT NULL),
    CHECK ((outcome IS NULL) = (finished_at IS NULL)),
    CHECK (outcome ->> 'status' <> 'succeeded' OR taken_at IS NOT NULL),
    CHECK (cleaned_at IS NULL OR outcome IS NOT NULL)
);
CREATE INDEX pipeline_steps_open ON memql.pipeline_steps (intended_at)
    WHERE intended_at IS NOT NULL AND cleaned_at IS NULL;

CREATE TABLE memql.pipeline_logs (
    run    uuid NOT NULL,
    key    text NOT NULL,
    -- Where in the step's log this chunk starts, in bytes.
    start  bigint NOT NULL,
    text   text NOT NULL,
    PRIMARY KEY (run, key, start),
    FOREIGN KEY (run, key) REFERENCES memql.pipeline_steps ON DELETE CASCADE
);

-- Ends the steps that nobody has taken, and asks for the end of the others.
CREATE FUNCTION memql.stop_pipeline_steps(of_run uuid, cut jsonb) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    UPDATE memql.pipeline_steps
    SET stop = coalesce(stop, cut),
        outcome = CASE WHEN taken_at IS NULL THEN cut END,
        finished_at = CASE WHEN taken_at IS NULL THEN now() END,
        cleaned_at = CASE WHEN taken_at IS NULL THEN now() END
    WHERE run = of_run AND outcome IS NULL;
END;

-- A run that was open at the backup may have gone on after it, so none of its steps may start.
CREATE FUNCTION memql.stop_restored_pipelines() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    cause jsonb := jsonb_build_object(
        'code', 'pipeline_execution_uncertain', 'message', memql.restored_cause());
BEGIN
    UPDATE memql.pipeline_runs SET fault = coalesce(fault, cause) WHERE conclusion IS NULL;
    PERFORM memql.stop_pipeline_steps(id, cause || '{"status": "failed"}')
    FROM memql.pipeline_runs WHERE conclusion IS NULL;
    RETURN NULL;
END $$;

CREATE TRIGGER stop_restored_pipelines AFTER INSERT ON memql.restores
    EXECUTE FUNCTION memql.stop_restored_pipelines();

CREATE VIEW memql."v1:pipelines:pipelineRun" AS
SELECT 1::bigint AS version, created_at, false AS retired,
    'v1:pipelines:pipelineRun' COLLATE "C" AS concept, id::text COLLATE "C" AS id,
    created_by COLLATE "C" AS created_by, '{"kind": "engine"}'::jsonb AS provenance,
    jsonb_strip_nulls(jsonb_build_object(
        'pipeline', pipeline, 'eventName', coalesce(trigger ->> 'event', 'push'), 'sha', sha,
        'branch', trigger -> 'branch', 'attempt', attempt,
        'mode', plan -> 'mode', 'version', plan -> 'version',
        'phase', CASE
            WHEN finished_at IS NOT NULL THEN 'completed'
            WHEN started_at IS NOT NULL THEN 'in_progress'
            ELSE 'queued'
        END,
        'conclusion', CASE WHEN finished_at IS NOT NULL THEN conclusion END,
        'finishedAt', memql.instant(finished_at))) AS payload
FROM memql.pipeline_runs;
