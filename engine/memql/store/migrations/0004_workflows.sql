-- Events, and the journal of the runs that they start.

-- One per subscribed automation.
CREATE TABLE memql.events (
    seq         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    automation  text NOT NULL,
    event       jsonb NOT NULL,
    cause       jsonb
);

CREATE TABLE memql.steps (
    run     uuid,
    key     text COLLATE "C",
    result  jsonb,
    PRIMARY KEY (run, key)
);
