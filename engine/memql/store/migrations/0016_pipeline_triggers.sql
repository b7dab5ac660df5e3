-- What the poll last saw of each repository, and the reports that GitHub is still owed.

CREATE TABLE memql.pipeline_heads (
    pipeline  text NOT NULL REFERENCES memql.pipelines ON DELETE CASCADE,
    kind      text NOT NULL CHECK (kind IN ('branch', 'pulls')),
    -- Where they were seen. Heads from anywhere else count for nothing.
    place     text NOT NULL,
    -- From a branch, or a pull request's number, to its commit.
    heads     jsonb NOT NULL,
    PRIMARY KEY (pipeline, kind)
);

CREATE TABLE memql.pipeline_reports (
    run       uuid PRIMARY KEY REFERENCES memql.pipeline_runs ON DELETE CASCADE,
    -- Rises whenever the run asks, so a report that was already under way does not pass for it.
    revision  int NOT NULL DEFAULT 1,
    asked_at  timestamptz NOT NULL DEFAULT now(),
    attempts  int NOT NULL DEFAULT 0,
    -- The end of a replica's claim, or of the wait after a failure.
    due_at    timestamptz NOT NULL DEFAULT now()
);
