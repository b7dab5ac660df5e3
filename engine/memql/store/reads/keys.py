"""The expressions that order rows and that indexes hold.

A B-tree entry has room for about 2,700 bytes, so a key keeps only the start of a long value. Keys
order rows exactly unless two of them were cut to the same start. Only then are whole values needed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from typing import Final, Literal, TypeAlias

from memql.language.concepts import Concept
from memql.language.constructs import SortKey
from memql.language.plans import Column, Path
from memql.store.reads.operands import as_jsonb, as_text, declared_type

KEY_LENGTH: Final = 64
"""In characters. `memql.number_key` keeps as many digits."""


@dataclass(frozen=True, slots=True)
class Key:
    sql: str
    type: Literal["text", "numeric", "timestamptz"]
    whole: str | None = None
    """What orders the rows whose key was cut. None for a key that never is."""
    descending: bool = False

    @property
    def ordering(self) -> str:
        return f"{self.sql} DESC" if self.descending else self.sql

    def parse(self, text: str) -> object:
        """The inverse of `str`, for this key's values."""
        if self.type == "timestamptz":
            return datetime.fromisoformat(text)
        return Decimal(text) if self.type == "numeric" else text

    def is_cut(self, column: str) -> str:
        """The condition that a column with this key holds less than the whole value."""
        if self.type == "numeric":
            return f"scale({column}) > {KEY_LENGTH} OR abs({column}) = 1e{KEY_LENGTH}"
        return f"length({column}) = {KEY_LENGTH}"


Order: TypeAlias = tuple[Key, ...]
"""Ends in the id, so it has no ties."""

ID: Final = Key("id", "text")
CREATED_AT: Final = Key("created_at", "timestamptz")


def text_key(text: str) -> Key:
    whole = f"(coalesce({text}, '') COLLATE \"C\")"
    return Key(f"left({whole}, {KEY_LENGTH})", "text", whole)


def keys_of(concept: Concept, operand: Column | Path) -> tuple[Key, ...]:
    """Ascending: absent values, numbers by value, then the rest by their text."""
    match operand:
        case Column("id"):
            return (ID,)
        case Column("createdAt"):
            return (CREATED_AT,)
        case Column("concept" | "type"):
            return ()
        case Column():
            return (text_key(as_text(concept, operand)),)
    value = as_jsonb(concept, operand)
    number = Key(f"memql.number_key({value})", "numeric", f"coalesce(memql.number({value}), 0)")
    text = text_key(as_text(concept, operand))
    declared = declared_type(concept, operand.keys).name
    if declared == "any":
        return (number, text)
    return (number,) if declared in ("int", "float") else (text,)


def order_of(concept: Concept, sort: Sequence[SortKey]) -> Order:
    """Ties go by id, in the direction of the last key, so that one comparison finds a cursor."""
    keys: dict[str, Key] = {}
    for entry in (*sort, SortKey(Column("id"), bool(sort) and sort[-1].descending)):
        for key in keys_of(concept, entry.by):
            keys.setdefault(key.sql, replace(key, descending=entry.descending))
        if ID.sql in keys:
            break
    return tuple(keys.values())


def exactly(order: Order) -> Order:
    """The same order, with each cut key followed by its whole value. No index can give it."""
    keys = []
    for key in order:
        keys.append(replace(key, whole=None))
        if key.whole:
            keys.append(Key(key.whole, key.type, None, key.descending))
    return tuple(keys)
