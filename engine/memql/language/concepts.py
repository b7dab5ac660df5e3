"""A checked concept: its fields, where its data comes from, and who may see it."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import Final, Literal, TypeAlias

from memql.language.plans import Predicate
from memql.language.values import MISSING, Payload, Value

MEMQL: Final = "memql"
RESERVED_FIELDS: Final = frozenset(
    {"id", "createdat", "createdby", "partition", "concept", "payload", "schema", "type"}
    | {"provenance", "row", "actor", "args", "now", "config", "trace", "meta"}
)
"""In lower case: no payload field has one of these names, however it is capitalised."""

DataState: TypeAlias = Literal["mirror", "origin", "native"]
SourceOrigin: TypeAlias = Literal["core", "bundle"]
TypeName: TypeAlias = Literal[
    "string", "bool", "int", "float", "datetime", "enum", "any", "object", "list", "map"
]


@dataclass(frozen=True, slots=True)
class Type:
    name: TypeName
    element: "Type | None" = None
    choices: tuple[str, ...] = ()
    fields: "Mapping[str, Field] | None" = None
    """None where an object takes any map."""
    open: bool = False
    discriminator: str | None = None
    variants: "Mapping[str, Type]" = field(default_factory=dict)
    minimum: int | Decimal | None = None
    maximum: int | Decimal | None = None
    min_length: int | None = None
    max_length: int | None = None
    pattern: str | None = None


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    type: Type
    required: bool = False
    description: str = ""
    internal: bool = False
    server_set: bool = False
    pii: bool = False
    secret: bool = False
    default: Value = MISSING
    """For a tool or a prompt. A stored field and an argument have none."""
    injected: bool = False
    """A tool's field that the runtime fills, and that the model never sees."""


@dataclass(frozen=True, slots=True)
class Schema:
    """A concept's payload, or a construct's arguments."""

    fields: Mapping[str, Field]
    validate: Callable[[Payload], None]
    """Raises `Invalid` with the path as `field`. What passes, PostgreSQL can store."""

    def pick(self, offered: Payload) -> Payload:
        """Those of the offered values that it declares."""
        return {name: value for name, value in offered.items() if name in self.fields}


@dataclass(frozen=True, slots=True)
class Relationship:
    type: str
    keys: tuple[str, ...]
    target: str
    """A concept id."""
    outgoing: bool
    label: str | None = None


@dataclass(frozen=True, slots=True)
class RowAuthz:
    """`@rowAuthz`. With neither `owner` nor `via` nor `cluster_owner`, the tier admits everyone."""

    owner: str | None = None
    cluster_owner: bool = False
    via: Predicate | None = None
    rank_floor: str | None = None
    rank_visible: bool = False
    rank_strict: bool = False
    unowned: str | None = None


@dataclass(frozen=True, slots=True)
class Retention:
    ttl: timedelta
    keep_latest: bool
    archive: bool


@dataclass(frozen=True, eq=False)
class Concept:
    id: str
    namespace: str
    name: str
    domain: str
    origin: SourceOrigin
    schema: Schema
    description: str = ""
    type: str = "object"
    data_origin: str = MEMQL
    mirrored_to: tuple[str, ...] = ()
    relationships: tuple[Relationship, ...] = ()
    authz: RowAuthz = RowAuthz()
    server_written: bool = False
    retention: Retention | None = None
    hints: Payload = field(default_factory=dict)
    """`displayCard`, `composable` and `belongsTo`, as a descriptor shows them."""
    withheld: tuple[str, ...] = ()
    """Fields that an earlier program declared `@internal`, and that stored rows may still hold."""

    @functools.cached_property
    def hidden_fields(self) -> tuple[str, ...]:
        declared = (name for name, each in self.schema.fields.items() if each.internal)
        return (*declared, *self.withheld)

    @property
    def data_state(self) -> DataState:
        if self.data_origin != MEMQL:
            return "mirror"
        return "origin" if self.mirrored_to else "native"

    @property
    def connectors(self) -> tuple[str, ...]:
        return self.mirrored_to if self.data_origin == MEMQL else (self.data_origin,)
