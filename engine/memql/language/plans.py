"""A checked query filter: the forms that can become SQL, and no others.

Specs and traits are inlined, ternaries expanded, `a != b` is `Not(a == b)`, and each largest
subtree that reads no row is a `Constant`.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from memql.language.scope import Evaluator

Intrinsic: TypeAlias = Literal["id", "concept", "type", "createdAt", "createdBy", "provenance"]


@dataclass(frozen=True, slots=True)
class Constant:
    """Evaluated in process once per call. As a predicate it gives a bool or raises."""

    evaluate: Evaluator


@dataclass(frozen=True, slots=True)
class Column:
    name: Intrinsic
    keys: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Path:
    """Keys into the payload, or into the element of the `Quantified` numbered `element`."""

    keys: tuple[str, ...]
    element: int | None = None


@dataclass(frozen=True, slots=True)
class Count:
    of: Column | Path


Operand: TypeAlias = Constant | Column | Path | Count


@dataclass(frozen=True, slots=True)
class Compare:
    operator: Literal["==", "<", "<=", ">", ">=", "in", "startsWith", "includes"]
    left: Operand
    right: Operand


@dataclass(frozen=True, slots=True)
class IsTrue:
    operand: Column | Path


@dataclass(frozen=True, slots=True)
class Not:
    operand: "Predicate"


@dataclass(frozen=True, slots=True)
class And:
    operands: tuple["Predicate", ...]


@dataclass(frozen=True, slots=True)
class Or:
    operands: tuple["Predicate", ...]


@dataclass(frozen=True, slots=True)
class Quantified:
    quantifier: Literal["any", "all"]
    over: Constant | Path
    element: int
    test: "Predicate"


@dataclass(frozen=True, slots=True)
class Edge:
    """One way to reach the filtered row from the rows of `concept` that pass `test`.

    `holder` says which of the two keeps the other's id, in the payload field at `keys`. With
    `same`, the reached row is the matching row itself.
    """

    concept: str
    test: "Predicate"
    holder: Literal["match", "row", "same"]
    keys: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Traversal:
    """True where any of the edges reaches the row."""

    edges: tuple[Edge, ...]


Predicate: TypeAlias = Constant | Compare | IsTrue | Not | And | Or | Quantified | Traversal
