"""A compiled step, and what became of it."""

from collections.abc import Iterable, Sequence
from typing import Final, Literal, Self

from memql.effects.artifacts.records import Artifact
from memql.errors import MemqlError
from memql.language.values import Payload
from memql.resources.base import Status
from memql.resources.pipeline import Fault
from memql.resources.pipeline_run import ArtifactStatus

STAGE_BLOCKED: Final = "pipeline_stage_blocked"
NOT_AFFECTED: Final = "pipeline_not_affected"
PASSED_EARLIER: Final = "pipeline_passed_earlier"


class Service(Status):
    name: str
    image: str
    env: dict[str, str] = {}
    ready: str | None = None
    """A shell command that succeeds, in the service's container, once it is up."""


class Link(Status):
    label: str
    url: str


class Step(Status):
    """With every default filled in. A run stores it, so a later manifest cannot change it."""

    key: str
    stage: str
    stage_index: int
    kind: Literal["command", "notify"]
    needs: list[str] = []
    """The stages of this run that its stage names."""
    run_after_failure: bool = False

    run: str = ""
    image: str = ""
    image_pull_secret: str | None = None
    platform: Literal["linux/amd64", "linux/arm64"] | None = None
    services: list[Service] = []
    secrets: list[str] = []
    artifacts: list[str] = []
    timeout_seconds: float = 0
    memory_mib: int | None = None
    cpu_milli: int | None = None

    channel: str = ""
    links: list[Link] = []

    @property
    def argv(self) -> list[str]:
        return ["/bin/sh", "-e", "-c", self.run]


class Outcome(Status):
    """A step's receipt. Nothing in it may hold a secret."""

    status: Literal["succeeded", "failed", "cancelled", "skipped"]
    code: str | None = None
    message: str | None = None
    exit_code: int | None = None
    where: str | None = None
    """The pod or the machine that ran it."""
    artifacts: list[ArtifactStatus] = []
    notes: list[Fault] = []

    @classmethod
    def of_exit(cls, exit_code: int) -> Self:
        if exit_code == 0:
            return cls(status="succeeded", exit_code=0)
        message = f"the command exited with {exit_code}"
        return cls(
            status="failed", code="pipeline_step_failed", message=message, exit_code=exit_code
        )

    @classmethod
    def of_error(cls, error: MemqlError) -> Self:
        return cls(status="failed", code=error.code, message=error.message)

    def with_artifacts(self, stored: Iterable[Artifact], unmatched: Sequence[str]) -> Self:
        """A command that passed without leaving a declared artifact has failed."""
        kept = [ArtifactStatus.model_validate(each, from_attributes=True) for each in stored]
        outcome = self.model_copy(update={"artifacts": kept})
        if not unmatched:
            return outcome
        message = f"the command left no file that matches {', '.join(unmatched)}"
        return outcome.with_fault(Fault(code="pipeline_artifact_missing", message=message))

    def with_fault(self, fault: Fault) -> Self:
        """Fails a success. After a failure it is only a note: the first cause matters most."""
        if self.status != "succeeded":
            return self.model_copy(update={"notes": [*self.notes, fault]})
        failure = {"status": "failed", "code": fault.code, "message": fault.message}
        return self.model_copy(update=failure)

    def stored(self) -> Payload:
        return self.model_dump(exclude_defaults=True)

    @property
    def is_pass(self) -> bool:
        """A skip passes only if the plan made it, never if the workflow did."""
        return self.status == "succeeded" or (
            self.status == "skipped" and self.code in (NOT_AFFECTED, PASSED_EARLIER)
        )
