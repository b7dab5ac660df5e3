"""What the driver counts. A run and its steps are counted together, as the run ends."""

from typing import Final, get_args

from prometheus_client import Counter, Histogram

from memql.pipelines.records import Run
from memql.resources.pipeline import Conclusion

BUCKETS: Final = (0.25, 1, 2.5, 5, 15, 30, 60, 120, 300, 600, 1200, 3600, 7200)

RUNS: Final = Counter(
    "memql_pipeline_runs_total", "Pipeline runs that have ended.", ["pipeline", "conclusion"]
)
RUN_SECONDS: Final = Histogram(
    "memql_pipeline_run_seconds", "From a run's opening to its end.", ["pipeline"], buckets=BUCKETS
)
STEPS: Final = Counter(
    "memql_pipeline_steps_total", "Steps of runs that have ended.", ["pipeline", "status"]
)
STEP_SECONDS: Final = Histogram(
    "memql_pipeline_step_seconds", "How long a step ran.", ["pipeline"], buckets=BUCKETS
)
WAIT_SECONDS: Final = Histogram(
    "memql_pipeline_step_wait_seconds",
    "From a workflow asking for a step to its command starting.",
    ["pipeline"],
    buckets=BUCKETS,
)


def expect(pipeline: str) -> None:
    """Prometheus sees no increase in a series that starts at one."""
    for conclusion in get_args(Conclusion):
        RUNS.labels(pipeline, conclusion)
    for status in ("succeeded", "failed", "cancelled", "skipped"):
        STEPS.labels(pipeline, status)
    for histogram in (RUN_SECONDS, STEP_SECONDS, WAIT_SECONDS):
        histogram.labels(pipeline)


def observe(run: Run) -> None:
    assert run.finished_at
    RUNS.labels(run.pipeline, run.conclusion).inc()
    RUN_SECONDS.labels(run.pipeline).observe((run.finished_at - run.created_at).total_seconds())
    for record in run.steps:
        STEPS.labels(run.pipeline, record.status).inc()
        asked, started, finished = record.intended_at, record.started_at, record.finished_at
        if asked and started and finished:
            WAIT_SECONDS.labels(run.pipeline).observe((started - asked).total_seconds())
            STEP_SECONDS.labels(run.pipeline).observe((finished - started).total_seconds())
