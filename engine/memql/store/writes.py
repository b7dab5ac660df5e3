"""What a caller hands to the write path, and what it gets back."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import TypeAlias
from uuid import UUID

from memql.errors import MemqlError
from memql.language.actors import Actor
from memql.language.concepts import Concept
from memql.language.values import Payload, Row, Value


@dataclass(slots=True)
class Stored:
    """A row as the write finds it. A retired one is a tombstone, which reads do not show."""

    version: int
    created_at: datetime
    retired: bool
    payload: Payload
    stamp: Value


@dataclass(slots=True)
class Change:
    """The row's next version, whole."""

    payload: Payload
    retired: bool = False
    stamp: Value = None
    """Kept with the current row and not in its history: a mirror's version guard lives here."""
    appends: bool = True
    """False moves only the stamp of a stored row: no version, no entry, no event."""


def emptied(concept: Concept, payload: Payload) -> Payload:
    """For a tombstone with no content. It still names the row's owner, so that they can see it."""
    field = concept.schema.fields.get(concept.authz.owner or "")
    if field is None or field.pii or field.name not in payload:
        return {}
    return {field.name: payload[field.name]}


@dataclass(slots=True)
class Checkpoint:
    """A journal step that commits with the write, or fails it if the run's term has ended."""

    run: UUID
    term: int
    key: str
    line: int
    name: str
    keeps_row: bool
    """Whether the body reads the written row, so that a replay needs more than its id."""

    def step(self, n: int, row: Row) -> Payload:
        return {
            "n": n,
            "run": self.run,
            "term": self.term,
            "key": self.key,
            "line": self.line,
            "name": self.name,
            "result": row if self.keeps_row else {"id": row.id},
        }


@dataclass(slots=True)
class Write:
    concept: str
    id: str
    """The short id."""
    actor: Actor
    change: Callable[[Concept, Stored | None], Change | None]
    """Decides from the stored row, which it must not alter. None leaves the row alone.

    It runs again each time another writer gets there first; the last run is the one that counts.
    """
    provenance: Payload
    is_update: bool = False
    created_at: datetime | None = None
    cause: Value = None
    """Stored with the events that the write fires, so that a chain of runs can be followed."""
    checkpoint: Checkpoint | None = None


Outcome: TypeAlias = Row | MemqlError | None
"""The version that was appended, why it was refused, or None where there was nothing to append."""
