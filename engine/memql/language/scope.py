"""What a compiled expression can see while it runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final, TypeAlias

from memql.language.actors import Actor
from memql.language.values import MISSING, Value

BUDGET: Final = 1_000_000
CONFIG: Final[Mapping[str, Value]] = {"authEnabled": True, "demoMode": False, "defaultProvider": ""}
"""All that source may read as `config.<key>`."""


@dataclass(frozen=True, slots=True)
class Ambient:
    """What the installation supplies: `config.<key>`, `var(name)` and `secret(name)`."""

    config: Mapping[str, Value] = field(default_factory=lambda: CONFIG)
    variables: Mapping[str, str] = field(default_factory=dict)
    secrets: Mapping[str, str] = field(default_factory=dict)
    hidden_fields: Callable[[str], Sequence[str]] = lambda _: ()
    """Of a concept, by its id and its current rules."""


@dataclass(slots=True)
class Scope:
    args: Mapping[str, Value]
    actor: Actor | None
    ambient: Ambient
    names: dict[str, Value] = field(default_factory=dict)
    """Bindings and loop variables, and `row` in a before-write body. An unbound one is missing."""
    event: Value = MISSING
    now: str | None = None
    """Read from the clock on first use, unless the caller fixed it."""
    budget: int = BUDGET
    parameters: dict[object, Value] = field(default_factory=dict)
    """The compiler's own: the current argument of each lambda."""


Evaluator: TypeAlias = Callable[[Scope], Value]
"""A compiled expression. It raises `Invalid`, with the language's code."""

Condition: TypeAlias = Callable[[Scope], bool]

RowTest: TypeAlias = Callable[[Scope, Value], bool]
"""A compiled one-parameter predicate, applied to its second argument."""
