"""The PipelineRun: a request for one run of a Pipeline, and how that run is going."""

from typing import Annotated, Final, Literal

from pydantic import ConfigDict, Field

from memql.resources.base import Model, ObjectName, Status
from memql.resources.conditions import ResourceStatus
from memql.resources.pipeline import Conclusion, Fault, Phase
from memql.resources.pipeline_source import Ref

Event = Literal["pull_request", "merge_group", "push", "release"]
Sha = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$", max_length=40)]
StepState = Literal["pending", "running", "succeeded", "failed", "cancelled", "skipped"]

_UNCHANGED: Final = " && ".join(
    f"has(self.{f}) == has(oldSelf.{f}) && (!has(self.{f}) || self.{f} == oldSelf.{f})"
    for f in ("pipeline", "event", "sha", "tag")
)


class PipelineRunSpec(Model):
    """One run of a Pipeline."""

    model_config = ConfigDict(
        json_schema_extra={
            "x-kubernetes-validations": [
                {
                    "rule": _UNCHANGED,
                    "message": "only cancel can change; create another PipelineRun",
                }
            ]
        }
    )

    pipeline: ObjectName
    event: Event = "push"
    """What the run is for, which selects its stages. By default `push`."""
    sha: Sha | None = None
    """The commit, in full. By default, the head of the source's branch, or the tag's commit."""
    tag: Ref | None = None
    """For a release."""
    cancel: bool = False
    """Stops the run."""


class ArtifactStatus(Status):
    id: str
    """In the artifact store."""
    path: str
    size: int
    sha256: str


class StepStatus(Status):
    key: str
    status: StepState
    code: str | None = None
    """Why it did not succeed, or was skipped."""
    message: str | None = None
    """The same in words, or what a running step is waiting for."""
    exit_code: int | None = None
    started_at: str | None = None
    finished_at: str | None = None


class PipelineRunStatus(ResourceStatus):
    run_id: str | None = None
    """As `memql pipeline show` and `logs` take it."""
    phase: Phase | None = None
    conclusion: Conclusion | None = None
    """Set once the run is over."""
    sha: str | None = None
    attempt: int | None = None
    refusals: list[Fault] = []
    """What ended the run, if not a step."""
    steps: list[StepStatus] = []
    started_at: str | None = None
    finished_at: str | None = None
