"""The one way into a mirror, for webhooks, backfill and reconcile alike."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Final, NamedTuple

from memql.errors import Invalid, MemqlError
from memql.language.actors import connector_actor
from memql.language.concepts import Concept
from memql.language.validation import storable
from memql.language.values import Payload, Value, without_nulls
from memql.store import writes
from memql.store.batch import MAX_ID_BYTES
from memql.store.database import Connection
from memql.store.links import link
from memql.store.sql import statements
from memql.store.writer import Transaction
from memql.sync import guard
from memql.sync.contract import Change, Domain, Gone, Record, Ref, Rejected
from memql.sync.gate import Gate, batches
from memql.sync.guard import Outcome, Source
from memql.sync.term import Term
from memql.sync.texts import printable

SQL = statements(__file__)
WRITE_BATCH: Final = 1000


def refetch_topic(connector: str) -> str:
    return f"refetch {connector}"


def is_row_id(text: object) -> bool:
    return (
        isinstance(text, str)
        and printable(text, MAX_ID_BYTES) == text
        and 0 < len(text.encode()) <= MAX_ID_BYTES
    )


class Served(NamedTuple):
    version_field: str | None
    can_ask: bool


@dataclass(slots=True)
class News:
    """One change that a connector reported, and what became of it."""

    change: Change
    source: Source
    dry_run: bool = False
    outcome: Outcome = "rejected"
    rejection: Rejected | None = None
    doubtful: bool = False
    found: writes.Stored | None = None
    """What the mirror held."""
    payload: Payload | None = None
    """What it would hold."""
    version: Value = None

    @property
    def is_unconfirmed_delete(self) -> bool:
        return isinstance(self.change, Gone) and self.outcome == "refetched"

    def decide(
        self, domain: Served, concept: Concept, stored: writes.Stored | None
    ) -> writes.Change | None:
        change, field = self.change, domain.version_field
        if isinstance(change, Record):
            payload = change.payload
            if None in payload.values():
                payload = without_nulls(payload)
            self.payload = link(concept, payload) if concept.relationships else payload
            self.version = payload.get(field) if field else None
        elif isinstance(change, Gone) and field:
            storable(change.version, field)
            self.version = change.version
        self.found = stored
        self.outcome, decided, doubtful = guard.judge(
            self.payload, self.version, stored, field, self.source, domain.can_ask
        )
        self.doubtful = doubtful and domain.can_ask
        if not self.dry_run:
            return decided
        if self.outcome == "applied" and self.payload is not None:
            concept.schema.validate(self.payload)
        return None

    def reject(self, message: str, field: object = None) -> None:
        self.outcome, self.doubtful = "rejected", False
        named = None if field is None else printable(str(field), 200)
        self.rejection = Rejected(self.change.concept, self.change.id, message, named)


class Mirror:
    def __init__(self, term: Term, gate: Gate, domains: Mapping[str, Domain]) -> None:
        self._name = term.name
        self._actor = connector_actor(term.name)
        self._redact = gate.redact
        self._served = {
            concept.id: Served(domain.version_field, gate.connector.can_get(concept.id))
            for concept in term.concepts.values()
            if concept.data_origin == term.name and (domain := domains.get(concept.id))
        }

    def serves(self, concept: str) -> bool:
        return concept in self._served

    async def take(self, transaction: Transaction, news: Sequence[News], why: str) -> None:
        """Writes what the guard lets through, sets bad records aside, and queues the doubts."""
        await self.judge(transaction, news, why)
        await self._set_aside(transaction.connection, news)
        await self.doubt(transaction, news)

    async def judge(self, transaction: Transaction, news: Sequence[News], why: str) -> None:
        """Gives each its outcome, and writes those that are not a dry run."""
        provenance = {"kind": "connector", "name": self._name, "via": why}
        for batch in batches([item for item in news if self._is_write(item)], WRITE_BATCH):
            outcomes = await transaction.write([self._write(item, provenance) for item in batch])
            for item, outcome in zip(batch, outcomes, strict=True):
                if isinstance(outcome, MemqlError):
                    item.reject(self._redact(outcome.message), outcome.details.get("field"))

    async def doubt(self, transaction: Transaction, news: Iterable[News]) -> None:
        doubts = {
            (change.concept, change.id): {
                "concept": change.concept,
                "row_id": change.id,
                "known": {} if guard.is_erased(item.found) else _known(change),
                "deleted_at": item.source.at if item.is_unconfirmed_delete else None,
            }
            for item in news
            if item.doubtful and not isinstance(change := item.change, Rejected)
        }
        if doubts:
            await transaction.connection.execute(SQL["doubt"], self._name, list(doubts.values()))
            transaction.topics.add(refetch_topic(self._name))

    def _write(self, item: News, provenance: Payload) -> writes.Write:
        change = item.change
        decide = partial(item.decide, self._served[change.concept])
        return writes.Write(change.concept, change.id or "", self._actor, decide, provenance)

    def _is_write(self, item: News) -> bool:
        """Settles the news that is not."""
        change = item.change
        domain = self._served.get(change.concept)
        if domain is None:
            item.reject(self._redact(f"{change.concept} is no mirror that {self._name} serves"))
        elif isinstance(change, Record | Gone):
            return True
        elif isinstance(change, Rejected):
            item.reject(self._redact(change.message), change.field)
        elif not is_row_id(change.id):
            item.reject(f"an id is 1 to {MAX_ID_BYTES} bytes of text", "id")
        elif item.source.kind == "fetch":  # the origin cannot tell
            item.outcome = "unchanged"
        elif not domain.can_ask:
            item.reject(f"the record was only named, and {self._name} cannot fetch it")
        else:
            item.outcome, item.doubtful = "refetched", True
        return False

    async def _set_aside(self, connection: Connection, news: Sequence[News]) -> None:
        if await connection.fetchval(SQL["any_set_aside"], self._name):
            taken = [i.change for i in news if i.outcome in ("applied", "unchanged")]
            concepts, ids = [c.concept for c in taken], [c.id for c in taken]
            await connection.execute(SQL["taken"], self._name, concepts, ids)
        aside = {
            (bad.concept, row_id := shown_id(bad.id)): {
                "concept": bad.concept,
                "row_id": row_id,
                "field": bad.field,
                "message": bad.message,
            }
            for item in news
            if (bad := item.rejection) and self.serves(bad.concept)
        }
        if aside:
            await connection.execute(SQL["set_aside"], self._name, list(aside.values()))


def shown_id(row_id: str | None) -> str:
    """Even one that no row could have."""
    return row_id if row_id and is_row_id(row_id) else printable(row_id or "", 200)


def _known(change: Record | Gone | Ref) -> Payload:
    known = change.payload if isinstance(change, Record) else change.known
    try:
        storable(known, "")
    except Invalid:
        return {}
    return known
