"""A checked body: statements whose names are resolved and whose expressions are compiled."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from memql.language.scope import Condition, Evaluator, Scope
from memql.language.values import Payload, Value

CallKind: TypeAlias = Literal["query", "mutation", "logic", "builtin", "automation", "action"]
Block: TypeAlias = tuple["Step", ...]


@dataclass(frozen=True, slots=True)
class Call:
    line: int
    kind: CallKind
    target: str
    """The construct's qualified name, `<namespace>.<name>`."""
    arguments: Callable[[Scope], Payload]
    """Leaves out missing values, and gives rows as maps."""
    binds: str | None = None
    returns: bool = False
    retries: int = 0
    continues: bool = False
    surface: str | None = None


@dataclass(frozen=True, slots=True)
class Bind:
    line: int
    name: str
    value: Evaluator


@dataclass(frozen=True, slots=True)
class SetField:
    line: int
    field: str
    value: Evaluator


@dataclass(frozen=True, slots=True)
class If:
    line: int
    branches: tuple[tuple[Condition, Block], ...]
    otherwise: Block


@dataclass(frozen=True, slots=True)
class Switch:
    line: int
    subject: Evaluator
    cases: tuple[tuple[Callable[[Value], bool], Block], ...]
    default: Block


@dataclass(frozen=True, slots=True)
class For:
    line: int
    name: str
    source: Callable[[Scope], list[Value]]
    where: Condition | None
    body: Block
    parallel: int = 1
    continues: bool = False


@dataclass(frozen=True, slots=True)
class Parallel:
    """Binds a map from the label of each branch that succeeded to the names that it bound."""

    line: int
    branches: tuple[tuple[str, Block], ...]
    binds: str | None = None
    wait_any: bool = False
    continues: bool = False


@dataclass(frozen=True, slots=True)
class Publish:
    line: int
    topic: str
    payload: Callable[[Scope], Payload]


@dataclass(frozen=True, slots=True)
class Return:
    line: int
    value: Evaluator | None
    """Gives rows as maps."""


Step: TypeAlias = Call | Bind | SetField | If | Switch | For | Parallel | Publish | Return
