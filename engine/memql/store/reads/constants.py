"""The values that a call brings to a filter, made ready to compare with stored ones."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from memql.language.concepts import MEMQL, Concept
from memql.language.ids import short_id, strip_prefix
from memql.language.plans import Column, Constant, Operand, Path
from memql.language.validation import storable
from memql.language.values import Value, as_plain, is_number
from memql.store.links import canonical_link
from memql.store.reads.clauses import Call

Given: TypeAlias = Callable[[Call], Value]


def given(constant: Constant, complete: Callable[[Value], Value] | None = None) -> Given:
    """`complete` applies to the value or, in a list, to each element."""

    def evaluate(call: Call) -> Value:
        value = as_plain(constant.evaluate(call.scope))
        storable(value, "filter")
        if complete is None:
            return value
        return [complete(item) for item in value] if isinstance(value, list) else complete(value)

    return evaluate


def id_target(concept: Concept, operand: Operand) -> str | None:
    """The concept whose canonical ids the operand holds."""
    if operand == Column("id"):
        return concept.id
    if isinstance(operand, Path) and operand.element is None:
        for link in concept.relationships:
            if link.outgoing and link.keys == operand.keys:
                return link.target
    return None


def completion(
    concept: Concept, operand: Operand, target: str | None
) -> Callable[[Value], Value] | None:
    """Makes an id canonical just as a write to that operand would."""
    if operand == Column("id"):
        return partial(_row_id, concept)
    return partial(_link, target) if target else None


def _row_id(concept: Concept, value: Value) -> Value:
    if not isinstance(value, str) and not is_number(value):
        return value
    # A colon alone is no fault: a former mirror's rows keep their origin's ids.
    short = short_id(concept.id, value, verbatim=True)
    if concept.data_origin == MEMQL:
        short = short_id(concept.id, short.strip(), verbatim=strip_prefix(short) == short)
    return short and f"{concept.id}:{short}"


def _link(target: str, value: Value) -> Value:
    return canonical_link(target, value) if isinstance(value, str) else value
