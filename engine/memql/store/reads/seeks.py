"""The indexes that a filter and an order need, and the conditions that lead a scan into one.

A seek only repeats, loosely and over an index's keys, what the filter says exactly. So an index
can change what a query costs, and never what it gives.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Final, TypeAlias

from memql.language import plans
from memql.language.concepts import Concept
from memql.language.instants import parse_instant
from memql.language.plans import Column, Constant, Path
from memql.language.values import Value, format_instant, is_absent, is_blank, is_number, text
from memql.store.reads import tiers
from memql.store.reads.clauses import Call
from memql.store.reads.constants import Given, completion, given, id_target
from memql.store.reads.filters import MIRRORED
from memql.store.reads.keys import CREATED_AT, ID, KEY_LENGTH, Key, Order, keys_of, text_key
from memql.store.relations import FIELD_COLUMNS

MAX_KEYS: Final = 6
"""Before the id. Six keys of four-byte characters and the longest id just fit an index entry."""
MAX_REQUIRED: Final = 3
MAX_OPTIONAL: Final = 4
MAX_CHOSEN: Final = 4
"""The keys of one choice."""
_LAST_TEXT: Final = "\U0010ffff" * KEY_LENGTH
_SECOND: Final = timedelta(seconds=1)


@dataclass(frozen=True, slots=True)
class Index:
    concept: str
    columns: tuple[str, ...]
    holds_retired: bool = False


@dataclass(frozen=True, slots=True)
class _Seek:
    key: Key
    operator: str
    value: Given
    unless: tuple[Callable[[Call], object], ...] = ()
    """Any of these lifts it, as `args.x == nil` does in `args.x == nil || row.x == args.x`."""

    def applies(self, call: Call) -> bool:
        return not any(lifted(call) for lifted in self.unless)


@dataclass(frozen=True, slots=True)
class _Choice:
    """Seeks of which a row meets at least one, as in `row.a in args.x || row.b == args.y`."""

    options: tuple[_Seek, ...]
    unless: tuple[Callable[[Call], object], ...]

    @property
    def keys(self) -> list[Key]:
        return list(dict.fromkeys(option.key for option in self.options))


Bounds: TypeAlias = tuple[Value, Value]
"""The lowest and the highest key that a seek admits, or None for an open end."""


def index(concept: Concept, equal: Sequence[Key], order: Order) -> Index:
    """An index reads backwards too, so opposite orders share one."""
    flip = order[0].descending
    keys = [*equal, *[replace(key, descending=key.descending != flip) for key in order]]
    if len(keys) > MAX_KEYS + 1:
        keys = keys[:MAX_KEYS]
    return Index(concept.id, tuple(replace(key, sql=f"({key.sql})").ordering for key in keys))


class Seeks:
    def __init__(
        self, concept: Concept, test: plans.Predicate | None, order: Order | None, *, guarded: bool
    ) -> None:
        """Without an order, the index is ordered to suit the filter's first range."""
        every = list(_find(concept, test, ())) if test else []
        found = [seek for seek in every if isinstance(seek, _Seek)]
        self._ids = [s for s in found if s.key == ID and s.operator in ("==", "in")]
        found = [seek for seek in found if seek not in self._ids]
        ranged = [seek.key for seek in found if seek.operator != "=="]
        order = order or tuple(dict.fromkeys([*ranged[:1], ID]))
        self._first = order[0]
        self._ranges = [seek for seek in found if seek.key.sql == order[0].sql]

        equal: dict[str, _Seek] = {}
        owner = _owner(concept, found) if guarded else ()
        for seek in sorted([*owner, *found], key=lambda seek: bool(seek.unless)):
            if seek.operator == "==" and all(seek.key.sql != key.sql for key in order):
                equal.setdefault(seek.key.sql, seek)
        self._required = [seek for seek in equal.values() if not seek.unless][:MAX_REQUIRED]
        self._optional = [seek for seek in equal.values() if seek.unless][:MAX_OPTIONAL]

        required = [seek.key for seek in self._required]
        choices = [c for c in every if isinstance(c, _Choice) and not {*c.keys} & {*required}]
        self._choice = min(choices, key=lambda choice: bool(choice.unless), default=None)

        narrowing: tuple[_Seek | _Choice, ...] = (*self._ids, *self._required, *choices)
        self.narrows = any(not seek.unless for seek in narrowing)
        """Whether every call reads only part of an index."""

        leads = [required, *[[*required, seek.key] for seek in self._optional]]
        self.indexes = [index(concept, lead, order) for lead in leads if lead or len(order) > 1]
        for key in self._choice.keys if self._choice else ():
            if key != ID:
                rest = tuple(each for each in order if each.sql != key.sql)
                self.indexes.append(index(concept, [*required, key], rest))
        if any(not seek.unless for seek in self._ids):
            self.indexes = []

    def conditions(self, call: Call, *, resumed: bool) -> list[str]:
        """A resumed scan starts at its cursor, and a second starting point might mislead it."""
        conditions = [_by_id(seek, call) for seek in self._ids if seek.applies(call)]
        if conditions:
            return conditions
        optional = [seek for seek in self._optional if seek.applies(call)]
        for seek in (*self._required, *optional[:1]):
            value = _key_value(seek.key, seek.value(call))
            if value is not None:
                conditions.append(f"{seek.key.sql} = {_bind(seek.key, value, call)}")
        first = self._first
        start = "<=" if first.descending else ">="
        for seek in self._ranges:
            if seek.applies(call):
                for operator, value in zip((">=", "<="), _bounds(seek, call), strict=True):
                    if value is not None and not (resumed and operator == start):
                        bound = _bind(first, value, call)
                        conditions.append(f"{first.sql} {operator} (SELECT {bound})")
        return conditions

    def choices(self, call: Call) -> dict[str, str]:
        """Keys, each with an array: a row that passes has one of them in its array.

        There are none where `conditions` has found a better index.
        """
        choice = self._choice
        if choice is None or any(lifted(call) for lifted in choice.unless):
            return {}
        if any(seek.applies(call) for seek in (*self._ids, *self._optional)):
            return {}
        wanted: dict[Key, list[Value]] = {key: [] for key in choice.keys}
        for option in choice.options:
            values = _key_values(option, call)
            if values is None:
                return {}
            wanted[option.key] += values
        return {key.sql: _array(key, values, call) for key, values in wanted.items()}


def _find(
    concept: Concept, test: plans.Predicate, unless: tuple[Callable[[Call], object], ...]
) -> Iterator[_Seek | _Choice]:
    match test:
        case plans.And(operands):
            for operand in operands:
                yield from _find(concept, operand, unless)
        case plans.Or(operands):
            on_row = [operand for operand in operands if not isinstance(operand, Constant)]
            guards = [given(operand) for operand in operands if isinstance(operand, Constant)]
            if len(on_row) == 1:
                yield from _find(concept, on_row[0], (*unless, *guards))
            elif all(options := [_options(concept, operand) for operand in on_row]):
                choice = _Choice(sum(options, ()), (*unless, *guards))
                if 0 < len(choice.keys) <= MAX_CHOSEN:
                    yield choice
        case plans.IsTrue(Path() as path):
            yield from _find(concept, plans.Compare("==", path, Constant(lambda _: True)), unless)
        case plans.Compare(operator, Constant() as value, Column() | Path() as stored):
            if operator in MIRRORED:
                yield from _seek(concept, MIRRORED[operator], stored, value, unless)
        case plans.Compare(operator, Column() | Path() as stored, Constant() as value):
            yield from _seek(concept, operator, stored, value, unless)


def _options(concept: Concept, test: plans.Predicate) -> tuple[_Seek, ...]:
    """The first equality or choice that every row passing the test meets, if there is one."""
    for found in _find(concept, test, ()):
        if isinstance(found, _Choice) and not found.unless:
            return found.options
        if isinstance(found, _Seek) and not found.unless and found.operator in ("==", "in"):
            return (found,)
    return ()


def _seek(
    concept: Concept,
    operator: str,
    stored: Column | Path,
    constant: Constant,
    unless: tuple[Callable[[Call], object], ...],
) -> Iterator[_Seek | _Choice]:
    keys = keys_of(concept, stored)
    if not keys or operator == "includes" or (isinstance(stored, Column) and stored.keys):
        return
    if isinstance(stored, Path) and ".".join(stored.keys) in FIELD_COLUMNS.get(concept.id, ()):
        keys = (Key(stored.keys[0], "text"),)
    complete = completion(concept, stored, id_target(concept, stored))
    value = given(constant, None if operator == "startsWith" else complete)
    if keys == (ID,):
        if operator in ("==", "in"):
            yield _Seek(ID, operator, lambda call: _short_ids(concept, value(call)), unless)
    elif keys != (CREATED_AT,) or operator not in ("==", "in"):
        seek = _Seek(keys[-1], operator, value, unless)
        yield _Choice((seek,), unless) if operator == "in" else seek


def _owner(concept: Concept, found: list[_Seek]) -> Iterator[_Seek]:
    """A tier that shows each caller only their own rows is one more equality."""
    authz = concept.authz
    if not authz.owner or authz.owner == "id" or authz.rank_visible or authz.via:
        return
    field = keys_of(concept, Path((authz.owner,)))[-1]
    if any(seek.key == field and seek.operator == "==" and not seek.unless for seek in found):
        return

    def sees_all(call: Call) -> bool:
        return tiers.verdict(concept, call.actor) is not None

    def user(call: Call) -> Value:
        return [] if sees_all(call) else call.actor.user_id  # no key matches a list

    is_shared = authz.cluster_owner or authz.rank_floor
    yield _Seek(text_key(tiers.owner_of(authz.owner)), "==", user, (sees_all,) if is_shared else ())


def _short_ids(concept: Concept, value: Value) -> list[str]:
    ids = value if isinstance(value, list) else [value]
    return [row_id.removeprefix(f"{concept.id}:") for row_id in ids if isinstance(row_id, str)]


def _by_id(seek: _Seek, call: Call) -> str:
    ids = seek.value(call)
    if len(ids) == 1:
        return f"id = {call.bind(ids[0], 'text')}"
    return f"id = ANY ((SELECT {call.bind(ids, 'text[]')})::text[])"


def _key_value(key: Key, value: Value) -> Value:
    """What gives the key of every stored value equal to this one, or None if their keys differ."""
    if key.type == "numeric":
        return value if is_number(value) else None
    return text(value)[:KEY_LENGTH] if isinstance(value, str | bool) or is_absent(value) else None


def _key_values(option: _Seek, call: Call) -> list[Value] | None:
    """As `_key_value`, for each value that the option admits."""
    value = option.value(call)
    if option.key == ID:
        return list(value)
    values = (value or []) if option.operator == "in" else [value]
    if not isinstance(values, list):
        return None
    keys = [_key_value(option.key, each) for each in values]
    return None if None in keys else keys


def _array(key: Key, values: list[Value], call: Call) -> str:
    item = "memql.number_key(item)" if key.type == "numeric" else "item #>> '{}'"
    items = f"jsonb_array_elements({call.bind(values, 'jsonb')}) AS item"
    return f"ARRAY(SELECT DISTINCT {item} FROM {items})"


def _bind(key: Key, value: Value, call: Call) -> str:
    if key.type == "numeric":
        return f"memql.number_key({call.bind(value, 'jsonb')})"
    return call.bind(value, key.type)


def _bounds(seek: _Seek, call: Call) -> Bounds:
    value = seek.value(call)
    if seek.key == CREATED_AT:
        lowest, highest = _second_of(value)
    else:
        lowest = highest = _key_value(seek.key, value)
    if seek.operator == "startsWith":
        is_text = seek.key.type == "text" and isinstance(value, str) and not is_blank(value)
        return (lowest, (value + _LAST_TEXT)[:KEY_LENGTH]) if is_text else (None, None)
    return None if "<" in seek.operator else lowest, None if ">" in seek.operator else highest


def _second_of(value: Value) -> Bounds:
    """Times compare as strings, which agree with time itself down to the second."""
    start = f"{value}T00:00:00"[:19] + "Z"
    instant = parse_instant(start) if isinstance(value, str) else None
    if instant is None or format_instant(instant) != start or instant.year == 9999:
        return None, None
    return instant, instant + _SECOND
