"""Where an expression stands: what it may read, and the program around it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Final, Literal, TypeAlias

from memql.language.annotations import Refuse
from memql.language.concepts import Concept, Field, Relationship, Type
from memql.language.names import Declared, Names
from memql.language.plans import Path
from memql.language.scope import Condition, RowTest
from memql.language.syntax import nodes

Position: TypeAlias = Literal["sql", "refine", "filter", "value", "body", "alone"]
"""`filter` is a trigger's, `body` a statement, and `alone` outside any declaration."""

_STRING: Final = Type("string")
INTRINSICS: Final = {
    **{name: Field(name, _STRING, True) for name in ("id", "concept", "type", "createdBy")},
    "createdAt": Field("createdAt", Type("datetime"), True),
    "provenance": Field(
        "provenance",
        Type("object", fields={k: Field(k, _STRING) for k in ("kind", "name", "trigger", "via")}),
        True,
    ),
}
ROOTS: Final = ("args", "actor", "now", "config", "partition", "event", "trace")


@dataclass(frozen=True, slots=True, eq=False)
class Parameter:
    """A lambda's parameter. At run time it is the key of its own argument."""

    type: Type | None = None
    concept: Concept | None = None
    paths: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Where a shape's keys lie in the row."""
    stored: Condition = lambda _: False
    """Whether the argument is a part of a stored row."""
    place: Path | None = None
    """In SQL: what the parameter stands for. The row itself has no keys and no element."""

    def keys(self, members: list[nodes.Member]) -> tuple[str, ...]:
        names = tuple(member.name for member in members)
        return (*self.paths.get(names[0], names[:1]), *names[1:]) if names else ()


def row_of(concept: Concept | None) -> Parameter:
    if concept is None:
        return Parameter()
    return Parameter(Type("object", fields={**concept.schema.fields, **INTRINSICS}), concept)


@dataclass(frozen=True, slots=True)
class NamedPredicate:
    """A spec or a trait that loaded."""

    declared: Declared
    function: nodes.Lambda
    parameter: Parameter
    on_actor: bool
    test: RowTest | None
    """None where it holds a traversal, which only SQL can follow."""
    cost: int
    height: int


@dataclass
class World:
    """The program, as far as it has been checked."""

    names: Names
    concepts: dict[Declared, Concept] = field(default_factory=dict)
    by_id: dict[str, Concept] = field(default_factory=dict)
    links: dict[str, list[tuple[Concept, Relationship]]] = field(default_factory=dict)
    """For each concept id, the relationships from and to it, each with its declarer."""
    predicates: dict[Declared, NamedPredicate] = field(default_factory=dict)
    secret_names: set[str] = field(default_factory=set)

    def add(self, declared: Declared, concept: Concept) -> None:
        self.concepts[declared] = self.by_id[concept.id] = concept


@dataclass(slots=True)
class Site:
    world: World
    owner: Declared
    refuse: Refuse
    position: Position = "value"
    args: Mapping[str, Field] | None = None
    actor: Literal["readable", "undeclared", "forbidden"] = "readable"
    event: bool = False
    binding: Callable[[nodes.Name], bool] = lambda _: False
    """Whether a statement bound the name, or it has been refused as one bound elsewhere."""
    bound: Collection[str] = ()

    @classmethod
    def of(cls, world: World, owner: Declared, args: Mapping[str, Field] | None = None) -> "Site":
        actor: Literal["readable", "undeclared"]
        actor = "readable" if "actor" in owner.notes else "undeclared"
        return cls(world, owner, owner.refuse, args=args, actor=actor)

    def at(self, position: Position) -> "Site":
        return replace(self, position=position)

    def code(self, in_body: str, elsewhere: str = "lower_unknown_name") -> str:
        return in_body if self.position in ("body", "alone") else elsewhere
