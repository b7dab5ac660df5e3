"""The syntax tree. Every node keeps the token at which a refusal about it points."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar, cast, dataclass_transform

from memql.language.syntax.tokens import Token
from memql.language.values import Value

T = TypeVar("T")


@dataclass_transform(eq_default=False)
def node(cls: type[T]) -> type[T]:
    return dataclass(slots=True, eq=False, repr=False)(cls)


@node
class Literal:
    at: Token
    value: Value


@node
class Name:
    at: Token
    name: str


@node
class Member:
    at: Token
    of: "Expr"
    name: str
    optional: bool


@node
class Method:
    at: Token
    of: "Expr"
    name: str
    arguments: Sequence["Expr"]


@node
class Function:
    at: Token
    name: str
    arguments: Sequence["Expr"]


@node
class Entry:
    at: Token
    name: str
    value: "Expr"


@node
class Call:
    """Of a construct. `at` is its kind."""

    at: Token
    name: str
    arguments: Sequence[Entry]


@node
class List:
    at: Token
    items: Sequence["Expr"]


@node
class Map:
    at: Token
    entries: Sequence[Entry]


@node
class Prefix:
    at: Token
    operator: str
    operand: "Expr"


@node
class Infix:
    """A run of operators of one precedence, with one operand more than operators."""

    at: Token
    operators: Sequence[str]
    operands: Sequence["Expr"]


@node
class Ternary:
    at: Token
    condition: "Expr"
    then: "Expr"
    otherwise: "Expr"


@node
class Lambda:
    at: Token
    parameters: Sequence[str]
    body: "Expr"


Expr: TypeAlias = (
    Literal
    | Name
    | Member
    | Method
    | Function
    | Call
    | List
    | Map
    | Prefix
    | Infix
    | Ternary
    | Lambda
)


@node
class Path:
    at: Token
    keys: tuple[str, ...]


@node
class Annotation:
    at: Token
    name: str
    options: Sequence[tuple[Token | None, Expr]] | None
    """Each with its key, if it has one. None where there are no parentheses."""


@node
class Type:
    at: Token
    name: str
    element: "Type | None" = None
    choices: tuple[str, ...] = ()


@node
class Field:
    at: Token
    type: Type
    required: bool
    annotations: Sequence[Annotation]
    fields: "Sequence[Field] | None"


@node
class Args:
    at: Token
    fields: Sequence[Field]


@node
class Clause:
    at: Token
    values: Sequence[Expr]


@node
class Write:
    """An `insert`, `update`, `accept` or `stamp` block."""

    at: Token
    entries: "Sequence[Entry | Path | Write]"


@node
class Section:
    """A precondition, or a provider's `params` or `auth`. `at` is its name."""

    at: Token
    entries: Sequence[Entry]


@node
class Trailer:
    at: Token
    words: tuple[str, ...]
    value: Expr | None


Block: TypeAlias = Sequence["Statement"]


@node
class Parallel:
    at: Token
    branches: Sequence[tuple[Token, Block]]


@node
class Assignment:
    """Also a call or a `parallel` that binds no name."""

    at: Token
    name: str | None
    value: Expr | Parallel


@node
class FieldWrite:
    at: Token
    field: str
    value: Expr


@node
class If:
    at: Token
    arms: Sequence[tuple[Expr, Block]]
    otherwise: Block


@node
class For:
    at: Token
    variable: Token
    source: Expr
    guard: Expr | None
    width: Expr | None
    body: Block


@node
class Case:
    at: Token
    labels: Sequence[Expr]
    body: Block


@node
class Switch:
    at: Token
    subject: Expr
    cases: Sequence[Case]


@node
class Publish:
    at: Token
    topic: Expr
    payload: Map


@node
class Return:
    at: Token
    value: Expr | None


Form: TypeAlias = Assignment | FieldWrite | If | For | Switch | Publish | Return


@node
class Statement:
    form: Form
    trailers: Sequence[Trailer]


@node
class Use:
    at: Token
    path: tuple[str, ...]
    names: Sequence[tuple[Token, str]]
    """Each imported name, and what the file calls it."""


@node
class Declaration:
    at: Token
    kind: str
    name: str
    subject: Token | None
    """The concept or shape that it is about."""
    members: Sequence[object]
    annotations: Sequence[Annotation] = ()
    doc: str | None = None
    digest: str = ""

    @property
    def expression(self) -> Expr:
        """The body of a spec or a trait."""
        return cast("Expr", self.members[0])

    def all(self, kind: type[T]) -> list[T]:
        return [member for member in self.members if isinstance(member, kind)]
