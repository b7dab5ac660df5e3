"""The manifest: its shape, and how a fault in it is named. It is data, and holds no workflow."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated, Any, Final, Literal, Self, TypeAlias

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    model_validator,
)

from memql.errors import Invalid
from memql.pipelines.globs import Bucket, Glob
from memql.resources.base import FieldProblem, Model, ObjectName, field_problems
from memql.resources.intervals import Interval, length
from memql.resources.pipeline import Fault, Name, TemplateName, Variable

Path: TypeAlias = Sequence[str | int]

MAX_STAGES: Final = 64
MAX_STEPS: Final = 256
LONGEST_STEP: Final = timedelta(hours=2)
NOTIFY: Final = "notify"
"""The name of a channel stage's one step."""

_GO: Final = "selecting Go packages is not supported; use select.buckets and a step's when"
_WORKERS: Final = "desktop workers are not supported: every step runs in a container; remove it"
UNSUPPORTED: Final = {
    **dict.fromkeys(("go", "dbGated", "packages", "only"), _GO),
    "shards": "sharding is not supported; write one step for each part",
    "caches": "caches are not supported; remove it, or put what they hold in the image",
    **dict.fromkeys(("needs", "execution", "placement"), _WORKERS),
}
"""Keys of the format that this engine does not serve. A stage's `needs` is not among them."""


class ManifestRefused(Invalid):
    def __init__(self, code: str, path: Path, cause: str, scope: str | None = None) -> None:
        super().__init__(code, str(FieldProblem(("pipeline", *path), cause)))
        self.path = path
        self.fault = Fault(code=code, message=self.message, scope=scope)


def _as_text(value: Any) -> Any:
    """YAML reads `run: false` and `PORT: 5432` as what they look like."""
    return str(value).lower() if isinstance(value, int) else value


def _is_a_bucket(patterns: list[str]) -> list[str]:
    Bucket(patterns)
    return patterns


def _is_a_glob(pattern: str) -> str:
    Glob(pattern)
    return pattern


def _is_a_timeout(interval: str) -> str:
    if not timedelta(seconds=1) <= length(interval) <= LONGEST_STEP:
        raise ValueError("expected a length of time from 1s to 2h")
    return interval


Text = Annotated[str, Field(max_length=64_000), BeforeValidator(_as_text)]
Command = Annotated[str, Field(pattern=r"\S", max_length=64_000), BeforeValidator(_as_text)]
Image = Annotated[str, Field(pattern=r"^[!-~]+$", max_length=500)]
Platform = Literal["linux/amd64", "linux/arm64"]
Pattern = Annotated[str, Field(max_length=500)]
Patterns = Annotated[list[Pattern], Field(max_length=100), AfterValidator(_is_a_bucket)]
Occasion = Literal["pull_request", "merge_group", "push", "release", "affected", "full"]


class Service(Model):
    image: Image
    env: dict[Annotated[str, Field(pattern=r"^[A-Za-z_][\w.]*$")], Text] = Field({}, max_length=100)
    ready: Command | None = None


class Select(Model):
    buckets: dict[Name, Patterns] = Field({}, max_length=100)
    full: Patterns | None = None


class When(Model):
    bucket: str


class Step(Model):
    name: Name
    run: Command
    image: Image | None = None
    image_pull_secret: ObjectName | None = None
    platform: Platform | None = None
    placement: Literal["cluster"] = "cluster"
    execution: Literal["container"] = "container"
    when: When | None = None
    services: list[str] = Field([], max_length=10)
    secrets: list[Variable] = Field([], max_length=100)
    artifacts: list[Annotated[Pattern, AfterValidator(_is_a_glob)]] = Field([], max_length=100)
    timeout: Annotated[Interval, AfterValidator(_is_a_timeout)] = "20m"
    memory_mib: int | None = Field(None, alias="memoryMiB", ge=128, le=1 << 20)
    cpu_milli: int | None = Field(None, ge=10, le=1_000_000)


class Link(Model):
    label: str = Field(min_length=1, max_length=100)
    url: str = Field(pattern=r"^https?://\S+$", max_length=2000)


class Stage(Model):
    name: Name
    needs: list[str] = Field([], max_length=MAX_STAGES)
    on: list[Occasion] = Field([], max_length=10)
    run_after_failure: bool = False
    steps: list[Step] = Field([], max_length=MAX_STEPS)
    channel: Name | None = None
    links: list[Link] = Field([], max_length=10)

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if bool(self.steps) == bool(self.channel):
            raise ValueError("give a stage either steps or a channel")
        if self.links and not self.channel:
            raise ValueError("only a stage with a channel has links; remove them")
        return self


class Manifest(Model):
    workflow: TemplateName = "pipelines.runPipelineStages"
    image: Image | None = None
    platform: Platform | None = None
    services: dict[Name, Service] = Field({}, max_length=20)
    select: Select | None = None
    stages: list[Stage] = Field(min_length=1, max_length=MAX_STAGES)


def parse(block: Any) -> Manifest:
    """Raises `ManifestRefused` for the first fault."""
    try:
        return Manifest.model_validate(block)
    except ValidationError as error:
        problem, is_unknown = field_problems(error)[0], error.errors()[0]["type"] == "field_unknown"
    path = [part for part in problem.path if part != "[key]"]
    scope = _scope(block, path)
    if path and path[-1] in UNSUPPORTED and (is_unknown or path[-3:-2] == ["steps"]):
        raise ManifestRefused("pipeline_key_unsupported", path, UNSUPPORTED[str(path[-1])], scope)
    code = "package_manifest_invalid" if is_unknown else _code(path)
    raise ManifestRefused(code, path, problem.cause, scope)


def _code(path: Path) -> str:
    match path:
        case ["stages", _, "on", *_]:
            return "pipeline_event_unknown"
        case ["stages", _, "steps", _, "secrets" | "imagePullSecret", *_]:
            return "pipeline_secret_invalid"
        case ["stages", _, "steps", _, *_] | ["services" | "image" | "platform", *_]:
            return "pipeline_step_invalid"
        case ["stages", *_]:
            return "pipeline_stage_invalid"
        case ["select", *_]:
            return "pipeline_select_invalid"
        case ["workflow"]:
            return "pipeline_workflow_invalid"
    return "package_manifest_invalid"


def _scope(block: Any, path: Path) -> str | None:
    """The names of the stage and the step that the path leads through."""
    names = []
    for key, index in zip(path[:4:2], path[1:4:2], strict=False):
        if key not in ("stages", "steps") or not isinstance(index, int):
            break
        block = block[key][index]
        if isinstance(block, dict) and isinstance(block.get("name"), str):
            names.append(block["name"][:40])
    return "/".join(names) or None
