"""The checked constructs that can be called or triggered."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from memql.language.concepts import Schema, SourceOrigin
from memql.language.plans import Column, Constant, Path, Predicate
from memql.language.scope import Condition, Evaluator, RowTest, Scope
from memql.language.steps import Block
from memql.language.values import Payload

MergeRule: TypeAlias = Literal[
    "createOnly", "noUnset", "mergeFields", "appendFields", "addToSet", "removeFromSet"
]


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Construct:
    name: str
    """Qualified: `<namespace>.<name>`."""
    domain: str
    origin: SourceOrigin
    digest: str
    """Of this declaration's own text, annotations included."""
    args: Schema
    description: str = ""
    disabled: bool = False
    server_only: bool = False
    roles: frozenset[str] | None = None
    """The roles that pass `@requiresRank` and `@requiresCapability`; None with neither."""


@dataclass(frozen=True, slots=True)
class SortKey:
    by: Column | Path
    descending: bool


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Query(Construct):
    concept: str
    filter: Predicate | None = None
    sort: tuple[SortKey, ...] = ()
    page_size: int | None = None
    unbounded: bool = False
    refine: RowTest | None = None
    count: bool = False
    as_of: Evaluator | None = None
    """Gives the instant's text, or None for the latest."""
    shape: Mapping[str, Column | Path | Constant] | None = None
    """From output key to what it holds. None gives whole rows."""


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Mutation(Construct):
    concept: str
    verb: Literal["insert", "update"]
    delta: Callable[[Scope], Payload]
    """A new map on each call, without `id`, `createdAt` or missing values."""
    id: Evaluator | None = None
    created_at: Evaluator | None = None
    merge: Mapping[MergeRule, tuple[str, ...]] = field(default_factory=dict)
    scrub_pii: bool = False


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Logic(Construct):
    body: Block


@dataclass(frozen=True, slots=True)
class EventTrigger:
    topic: str
    """A bus pattern. Row events are spelt out: `graph.node.created.<concept id>`."""


@dataclass(frozen=True, slots=True)
class ScheduleTrigger:
    cron: str
    node: str | None = None
    lease: str | None = None
    """Set, to its default if need be, exactly when `node` is."""


@dataclass(frozen=True, slots=True)
class WriteTrigger:
    concept: str
    before: Literal["create", "update", "write"]


@dataclass(frozen=True, slots=True)
class Precondition:
    name: str
    check: Condition
    source: str
    literal: str = ""
    description: str = ""


@dataclass(frozen=True, slots=True)
class Mode:
    name: Literal["single", "queued", "restart", "parallel"] = "parallel"
    max: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Automation(Construct):
    body: Block
    trigger: EventTrigger | ScheduleTrigger | WriteTrigger | None = None
    template: bool = False
    filter: RowTest | None = None
    preconditions: tuple[Precondition, ...] = ()
    mode: Mode = Mode()
    max_depth: int | None = None
    journal: Literal["required", "onWrite"] | None = None


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Builtin(Construct):
    executor: str


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Capability(Construct):
    """Named by its verb, such as `fs.readFile`, with no namespace."""

    side_effect: Literal["read", "write", "exec"]


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Action(Construct):
    capability: str
    arguments: Callable[[Scope], Payload]


@dataclass(frozen=True, slots=True)
class Seed:
    """Written through `mutation`, which takes the row's id as the argument `id_argument`."""

    name: str
    mutation: str
    id_argument: str
    id: str
    """With `per_user`, the prefix that each user's short id completes."""
    arguments: Payload
    per_user: bool = False
