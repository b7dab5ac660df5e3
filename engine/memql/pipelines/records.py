"""A run as the database holds it."""

from datetime import datetime
from functools import cached_property
from uuid import UUID

from pydantic import Field

from memql.errors import NotFound
from memql.language.diagnostics import suggest
from memql.language.values import Payload
from memql.pipelines.steps import Outcome, Step
from memql.resources.base import Status
from memql.resources.pipeline import Conclusion, Fault, Phase, PipelineSpec
from memql.resources.pipeline_run import Event, Sha, StepState
from memql.resources.pipeline_source import Ref
from memql.store.listing import present


class Trigger(Status):
    """What a run is for."""

    event: Event = "push"
    sha: Sha | None = None
    """Without it, the driver finds the commit of `tag`, or the head of the source's branch."""
    branch: Ref | None = None
    tag: Ref | None = None
    base: Sha | None = None
    """What a pull request would be merged into. By default, the head of the source's branch."""
    pull_request: int | None = None
    title: str | None = Field(default=None, max_length=1000)
    """Of the pull request or the commit. By default, the commit's subject."""
    is_fork: bool = False
    """Such a run is concluded as refused, and nothing of its commit is read."""

    @property
    def occasion(self) -> str:
        """A commit has one run for each. A fork's refusal does not use the commit up."""
        return " ".join(filter(None, ("fork" if self.is_fork else "", self.event, self.tag)))


class Plan(Status):
    """What the driver settles before the first step, and a successor starts from."""

    name: str
    """The package's name, or else the Pipeline's."""
    mode: str
    version: str
    workflow: str
    fingerprint: str


class StepRecord(Status):
    step: Step
    intended_at: datetime | None = None
    taken_at: datetime | None = None
    waiting: str | None = None
    started_at: datetime | None = None
    stop: Outcome | None = None
    outcome: Outcome | None = None
    finished_at: datetime | None = None
    cleaned_at: datetime | None = None

    @property
    def status(self) -> StepState:
        if self.outcome:
            return self.outcome.status
        return "running" if self.intended_at else "pending"

    def shown(self) -> Payload:
        receipt = self.outcome.stored() if self.outcome else {}
        times = {"startedAt": self.started_at, "finishedAt": self.finished_at}
        state = {"key": self.step.key, "status": self.status, "message": self.waiting}
        return present(state | receipt | times)


class Run(Status):
    id: UUID
    pipeline: str
    spec: PipelineSpec
    trigger: Trigger
    attempt: int
    carries: UUID | None = None
    plan: Plan | None = None
    fault: Fault | None = None
    """What ended the run, if not a step."""
    cancelled_by: str | None = None
    conclusion: Conclusion | None = None
    """Set a moment before `finished_at`: the last report goes out in between."""
    created_by: str
    created_at: datetime
    deadline: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None
    steps: list[StepRecord] = []

    @property
    def phase(self) -> Phase:
        if self.finished_at:
            return "completed"
        return "in_progress" if self.started_at else "queued"

    @property
    def is_stopped(self) -> bool:
        return bool(self.cancelled_by or self.fault)

    @property
    def notifies(self) -> bool:
        return any(record.step.kind == "notify" for record in self.steps)

    @cached_property
    def by_key(self) -> dict[str, StepRecord]:
        return {record.step.key: record for record in self.steps}

    def record(self, key: str) -> StepRecord:
        if key not in self.by_key:
            message = f"this run has no step {key[:100]!r}{suggest(key, self.by_key)}"
            raise NotFound("pipeline_step_unknown", message)
        return self.by_key[key]

    def shown(self) -> Payload:
        """As the API gives it. `PipelineRunStatus` and `LastRun` each read their part of it."""
        return present(
            {
                "runId": str(self.id),
                "pipeline": self.pipeline,
                "phase": self.phase,
                "conclusion": self.conclusion if self.finished_at else None,
                "event": self.trigger.event,
                **self.trigger.model_dump(exclude_defaults=True),
                "attempt": self.attempt,
                **(self.plan.model_dump(exclude={"name", "fingerprint"}) if self.plan else {}),
                "createdBy": self.created_by,
                "cancelledBy": self.cancelled_by,
                "createdAt": self.created_at,
                "startedAt": self.started_at,
                "finishedAt": self.finished_at,
                "refusals": [self.fault.model_dump(exclude_none=True)] if self.fault else [],
                "steps": [record.shown() for record in self.steps],
            }
        )
