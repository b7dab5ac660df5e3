"""A document is one text field of one row, as its reader and writer may use it."""

from dataclasses import dataclass
from typing import Final

from memql.errors import Conflict, Forbidden, Invalid, TooLarge
from memql.language.actors import RANKS, Actor
from memql.language.concepts import Concept
from memql.language.diagnostics import suggest
from memql.language.values import Payload, text
from memql.store import dropped_fields
from memql.store.reads import Reads
from memql.store.store import Store
from memql.store.writes import Change, Stored, Write

MAX_TEXT_BYTES: Final = 256 << 10


@dataclass(frozen=True, slots=True)
class Document:
    concept: str
    row_id: str
    field: str

    def __str__(self) -> str:
        return f"{self.field} of {self.concept}:{self.row_id}"

    async def look(self, store: Store, reads: Reads, actor: Actor) -> Stored:
        """Its row, if the actor may both read and write it now. The write path is the judge."""
        await reads.row(self.concept, self.row_id, actor)
        found: list[Stored] = []

        def keep(concept: Concept, stored: Stored | None) -> None:
            found.append(self._admit(concept, stored, actor))

        await store.write(Write(self.concept, self.row_id, actor, keep, {"kind": "revision"}))
        _require_small(self.text_of(found[-1]))
        return found[-1]

    def text_of(self, stored: Stored) -> str:
        return text(stored.payload.get(self.field))

    def require_version(self, stored: Stored, version: int) -> None:
        if stored.version != version:
            message = f"{self} is at version {stored.version}, not {version}"
            advice = "read it again, and propose against that"
            raise Conflict("document_moved", f"{message}; {advice}", version=stored.version)

    def require_writable(self, concept: Concept, stored: Stored, after: str) -> None:
        """So that nobody is asked to review what could never be written."""
        _require_small(after)
        if after == self.text_of(stored):
            raise Invalid("revision_empty", f"{self} already reads exactly so")
        dropped_fields.validate(concept, stored.payload | {self.field: after}, stored.payload)

    def write(self, actor: Actor, version: int, after: str, provenance: Payload) -> Write:
        def change(concept: Concept, stored: Stored | None) -> Change:
            stored = self._admit(concept, stored, actor)
            self.require_version(stored, version)
            return Change(stored.payload | {self.field: after})

        return Write(self.concept, self.row_id, actor, change, provenance, is_update=True)

    def _admit(self, concept: Concept, stored: Stored | None, actor: Actor) -> Stored:
        """No mutation says what this caller may set, so the rules are those of a raw insert."""
        if actor.rank < RANKS["writer"]:
            raise Forbidden("role_required", "a revision needs the role writer or above")
        texts = [
            field.name
            for field in concept.schema.fields.values()
            if field.type.name == "string"
            and not (field.internal or field.server_set or field.secret)
            and field.name != concept.authz.owner
        ]
        if self.field not in texts:
            message = f"{concept.id} has no text field {self.field[:100]!r} that a caller may set"
            raise Invalid(
                "field_not_revisable", message + suggest(self.field, texts), field="field"
            )
        if stored is None or stored.retired:
            raise Conflict("document_moved", f"the row {self.concept}:{self.row_id} was deleted")
        return stored


def _require_small(document: str) -> None:
    if len(document.encode()) > MAX_TEXT_BYTES:
        message = f"a document holds at most {MAX_TEXT_BYTES >> 10} KiB, before and after"
        raise TooLarge("document_too_large", message)
