"""The Pipeline: what to run, for which repository, and what its steps may be given."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from memql.errors import Invalid
from memql.language.validation import storable
from memql.resources.base import Model, ObjectName, SecretKey, Status
from memql.resources.conditions import ResourceStatus
from memql.resources.intervals import Interval
from memql.resources.pipeline_source import Channel, Source

Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]{0,39}$")]
"""Of a stage, a step, a bucket, a service or a channel."""
Variable = Annotated[str, Field(pattern=r"^[A-Z][A-Z0-9_]{0,127}$")]
Phase = Literal["queued", "in_progress", "completed"]
Conclusion = Literal["success", "failure", "cancelled", "refused"]
TemplateName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_.]*$", max_length=200)]


def as_manifest(block: Any) -> Any:
    """The block as its author meant it. Raises `ValueError` if PostgreSQL could not hold it."""
    if isinstance(block, dict) and isinstance(block.get("stages"), list):
        block = block | {"stages": [_with_on(stage) for stage in block["stages"]]}
    _require_storable(block)
    return block


def _require_storable(value: Any) -> None:
    try:
        storable(value, "")
    except Invalid as error:
        raise ValueError(error.message) from None


def _with_on(stage: Any) -> Any:
    """YAML 1.1 reads the key `on` as true, which kubectl then sends as "true"."""
    if not isinstance(stage, dict):
        return stage
    return {"on" if key is True or key == "true" else key: value for key, value in stage.items()}


class SecretValue(Model):
    name: ObjectName
    """A Secret in this namespace."""
    key: SecretKey | None = None
    """Which of its values. By default, the one named as the variable is."""


class Templates(Model):
    """Each names an installed template, to use instead of the shipped one."""

    mode: TemplateName = "pipelines.pipelineModeForEvent"
    version: TemplateName = "pipelines.pipelineVersionForEvent"
    notification_outcome: TemplateName = "pipelines.pipelineNotificationOutcome"
    notification_copy: TemplateName = "pipelines.pipelineNotificationCopy"


class PipelineSpec(Model):
    """Stages of commands, each run in a pod, in the order that an installed template chooses."""

    # Not a schema of its own, so that the manifest is judged alike here and in a repository.
    pipeline: Annotated[dict[str, Any] | None, BeforeValidator(as_manifest)] = None
    """The manifest: `image`, `stages` and so on. Without it, each run reads it from `source`."""
    source: Source | None = None
    """The repository that each step gets a checkout of."""
    secrets: dict[Variable, SecretValue] = Field(default={}, max_length=100)
    """The only secrets that a step may ask for, by the variable that it gets each in."""
    image_pull_secrets: list[ObjectName] = Field(default=[], max_length=20)
    """The only Secrets that a step may name as its `imagePullSecret`."""
    channels: dict[Name, Channel] = Field(default={}, max_length=20)
    """The only channels that a stage may notify."""
    timeout: Interval = "2h"
    """The ceiling of a whole run, queueing included."""
    templates: Templates = Templates()

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if self.pipeline is None and self.source is None:
            raise ValueError("give the manifest as pipeline, a source that holds it, or both")
        _require_storable(self.model_dump(exclude={"pipeline"}))
        return self

    def agent_secrets(self) -> set[str]:
        """The Secrets that the driver reads. Those of steps are not among them."""
        names = {channel.secret_ref.name for channel in self.channels.values()}
        if self.source and self.source.secret_ref:
            names.add(self.source.secret_ref.name)
        return names

    def secret_names(self) -> set[str]:
        """Every Secret that it refers to."""
        of_steps = (secret.name for secret in self.secrets.values())
        return {*self.agent_secrets(), *of_steps, *self.image_pull_secrets}


class Fault(Status):
    code: str
    message: str
    scope: str | None = None
    """The stage, or `stage/step`, that is at fault."""


class LastRun(Status):
    run_id: str
    phase: Phase
    conclusion: Conclusion | None = None
    event: str
    sha: str | None = None
    created_at: str


class PipelineStatus(ResourceStatus):
    refusals: list[Fault] = []
    """Why the manifest in this resource cannot run."""
    last_run: LastRun | None = None
