"""One pass of the write path: read the stored rows, decide in Python, write what is unchanged."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Final, TypeAlias

import msgspec

from memql.errors import Invalid, MemqlError, TooLarge
from memql.language.actors import Actor
from memql.language.concepts import Concept
from memql.language.constructs import Automation
from memql.language.validation import storable
from memql.language.values import Payload, Row, Value, encode_json, format_instant
from memql.store import dropped_fields, events, outbox
from memql.store.authorization import USER, admit_overwrite, admit_writer, guards_stored_rows
from memql.store.batching import MAX_BATCH
from memql.store.database import Connection
from memql.store.fences import Fence
from memql.store.links import link
from memql.store.programs import Loaded
from memql.store.sql import statements
from memql.store.writes import Change, Outcome, Stored, Write

SQL = statements(__file__)
MAX_ID_BYTES: Final = 1024
MAX_PAYLOAD_BYTES: Final = 4 * 1024 * 1024
PART: Final = MAX_BATCH
"""Rows in a statement. A batch of the queue has no transaction around it, so it must be one."""
TICK: Final = timedelta(microseconds=1)
UNREAD: Final = datetime.min.replace(tzinfo=UTC)
"""The database's clock, in a batch that skips the read. The statement then supplies it."""

BeforeWrite: TypeAlias = Callable[[Sequence[Automation], Row, Actor], Awaitable[None]]
"""Runs the automations in order. They set top-level fields of the row's payload, in place."""


class _Version(msgspec.Struct, omit_defaults=True, gc=False):
    """An entry of `memql.write`'s batch."""

    n: int
    concept: str
    id: str
    version: int
    appended: bool
    created_at: datetime | None
    created_by: str
    retired: bool
    provenance: Payload
    payload: msgspec.Raw
    stamp: Value = None
    revision: int | None = None


class _Slot:
    """One row within a batch. Writes to it fold in order, each seeing the one before."""

    __slots__ = ("concept", "last", "n", "revision", "stored", "writes")

    def __init__(self, n: int, concept: Concept) -> None:
        self.n = n
        self.concept = concept
        self.revision = 0
        self.stored: Stored | None = None
        self.last: _Version | None = None
        self.writes: list[int] = []


class Batch:
    def __init__(
        self,
        connection: Connection,
        loaded: Loaded,
        before_write: BeforeWrite,
        fence: Fence | None,
        patience: str | None,
    ) -> None:
        self._connection = connection
        self._loaded = loaded
        self._subscriptions = events.subscriptions(loaded.program)
        self._before_write = before_write
        self._fence = fence
        self._patience = patience
        self._now, self._now_text = UNREAD, ""
        self._versions: list[_Version] = []
        self._entries: list[Payload] = []
        self._events: list[Payload] = []
        self._steps: list[Payload] = []
        self._writing: asyncio.Task[None] | None = None
        self._beaten: list[int] = []
        self.topics: set[str] = set()
        """What to hint once the batch has committed."""

    async def run(
        self, writes: Sequence[Write], *, expect_new: bool
    ) -> tuple[list[Outcome], list[int]]:
        """Gives each write's outcome, and the positions of those that must be run again.

        With `expect_new` it may skip the read: a row that does exist beats its write, as in a race.
        """
        outcomes: list[Outcome] = [None] * len(writes)
        slots: dict[tuple[str, str], _Slot] = {}
        for position, write in enumerate(writes):
            try:
                concept = self._admit(write)
            except MemqlError as error:
                outcomes[position] = error
                continue
            slot = slots.setdefault((write.concept, write.id), _Slot(len(slots), concept))
            slot.writes.append(position)
        if not slots:
            return outcomes, []

        unread = expect_new and len(slots) == len(writes) and not self._needs_clock(writes)
        if not unread:
            await self._read(slots)
        await self._fold_and_write(slots, writes, outcomes)

        numbered = list(slots.values())
        again = {position for n in self._beaten for position in numbered[n].writes}
        if unread:
            for position, outcome in enumerate(outcomes):
                if isinstance(outcome, Row):
                    outcome.created_at = self._now_text
                else:  # only the statement confirms that a row is new, and it did not see this one
                    again.add(position)
        return outcomes, sorted(again)

    async def _fold_and_write(
        self, slots: dict[tuple[str, str], _Slot], writes: Sequence[Write], outcomes: list[Outcome]
    ) -> None:
        """PostgreSQL writes one part of many rows while the next is folded. They lock in order."""
        rows = [slots[key] for key in sorted(slots)] if len(slots) > PART else [*slots.values()]
        try:
            for start in range(0, len(rows), PART):
                part = rows[start : start + PART]
                for slot in part:
                    for position in slot.writes:
                        try:
                            outcomes[position] = await self._fold(writes[position], slot)
                        except MemqlError as error:
                            outcomes[position] = error
                await self._free_connection()
                if start + PART >= len(rows):
                    await self._write(part)
                else:
                    self._writing = asyncio.create_task(self._write(part))
                    await asyncio.sleep(0)  # sends it
        finally:
            if self._writing:
                await asyncio.gather(self._writing, return_exceptions=True)

    async def _free_connection(self) -> None:
        if self._writing:
            await self._writing
            self._writing = None

    def _needs_clock(self, writes: Sequence[Write]) -> bool:
        """Whether something looks at a new row's `createdAt` before the statement has run."""
        return any(map(self._subscriptions.watch_new_rows, {w.concept for w in writes})) or any(
            w.created_at or w.is_update or (w.checkpoint and w.checkpoint.keeps_row) for w in writes
        )

    def _admit(self, write: Write) -> Concept:
        concept = self._loaded.program.concept(write.concept)
        admit_writer(concept, write.actor)
        storable(write.id, "id")
        if not 0 < len(write.id.encode()) <= MAX_ID_BYTES:
            raise Invalid("id_invalid", f"an id is 1 to {MAX_ID_BYTES} bytes long", field="id")
        return concept

    async def _read(self, slots: dict[tuple[str, str], _Slot]) -> None:
        wanted: dict[str, list[str]] = {}
        for concept, row_id in slots:
            wanted.setdefault(concept, []).append(row_id)
        (*_, clock), *found = await self._connection.fetch(SQL["read"], wanted)
        self._now, self._now_text = clock, format_instant(clock)
        for concept, row_id, revision, version, retired, payload, stamp, created_at in found:
            slot = slots[concept, row_id]
            slot.revision = revision
            slot.stored = Stored(version, created_at, retired, payload, stamp)

    async def _fold(self, write: Write, slot: _Slot) -> Row | None:
        concept, stored = slot.concept, slot.stored
        exists = stored is not None and not stored.retired
        if stored and exists and guards_stored_rows(concept, write.actor):
            await admit_overwrite(concept, write.actor, write.id, stored.payload, self._role_of)
        change = write.change(concept, stored)
        if change is None:
            return None
        if stored and not change.appends:
            self._restamp(write, slot, stored, change.stamp)
            return None

        created_at = min(write.created_at, self._now) if write.created_at else self._now
        if stored and created_at <= stored.created_at:
            created_at = stored.created_at + TICK
        row = Row(
            f"{concept.id}:{write.id}",
            concept.id,
            concept.type,
            stored.version + 1 if stored else 1,
            self._now_text if created_at is self._now else format_instant(created_at),
            write.actor.user_id,
            write.provenance,
            change.payload,
        )
        if not change.retired:
            hooks = self._subscriptions
            automations = (hooks.before_update if exists else hooks.before_create).get(concept.id)
            if automations:
                row.payload = link(concept, row.payload)  # a body sees canonical ids
                await self._before_write(automations, row, write.actor)
            if concept.relationships:
                row.payload = link(concept, row.payload)
            dropped_fields.validate(concept, row.payload, stored.payload if stored else None)
        self._append(write, concept, slot, row, change, created_at)
        return row

    def _append(
        self,
        write: Write,
        concept: Concept,
        slot: _Slot,
        row: Row,
        change: Change,
        created_at: datetime,
    ) -> None:
        n, encoded = slot.n, encode_json(row.payload)
        if len(encoded) > MAX_PAYLOAD_BYTES:
            raise TooLarge("payload_too_large", f"a row holds at most {MAX_PAYLOAD_BYTES} bytes")
        slot.last = _Version(
            n,
            concept.id,
            write.id,
            row.version,
            True,
            None if created_at is UNREAD else created_at,
            row.created_by,
            change.retired,
            write.provenance,
            msgspec.Raw(encoded),
            change.stamp,
        )
        self._versions.append(slot.last)
        for target in concept.mirrored_to:
            self._entries.append(
                {
                    "n": n,
                    "target": target,
                    "concept": concept.id,
                    "row_id": write.id,
                    "version": row.version,
                    "action": "retire" if change.retired else outbox.action(row.payload),
                    "key": outbox.idempotency_key(concept.id, write.id, row.version, target),
                }
            )
            self.topics.add(outbox.topic(target))
        for name, event in self._subscriptions.fired(write, row, slot.stored, change.retired):
            self._events.append({"n": n, "automation": name, "event": event, "cause": write.cause})
            self.topics.add(events.TOPIC)
        if write.checkpoint:
            self._steps.append(write.checkpoint.step(n, row))
        slot.stored = Stored(row.version, created_at, change.retired, row.payload, change.stamp)

    def _restamp(self, write: Write, slot: _Slot, stored: Stored, stamp: Value) -> None:
        stored.stamp = stamp
        if slot.last is None:  # the statement keeps the stored author and payload in this case
            slot.last = _Version(
                slot.n,
                write.concept,
                write.id,
                stored.version,
                False,
                stored.created_at,
                "",
                stored.retired,
                {},
                msgspec.Raw(b"{}"),
            )
            self._versions.append(slot.last)
        slot.last.stamp = stamp

    async def _write(self, slots: list[_Slot]) -> None:
        folded = self._versions, self._entries, self._events, self._steps
        if not self._versions:
            return
        self._versions, self._entries, self._events, self._steps = [], [], [], []
        for slot in slots:
            if slot.last:
                slot.last.revision = slot.revision + 1
        fence = self._fence
        [(beaten, clock)] = await self._connection.fetch(
            SQL["write"],
            self._loaded.digest,
            fence and fence.lease,
            fence and fence.epoch,
            self._patience,
            *folded,
        )
        self._now_text = self._now_text or format_instant(clock)
        self._beaten += beaten

    async def _role_of(self, user_id: str) -> str | None:
        await self._free_connection()
        _, *found = await self._connection.fetch(SQL["read"], {USER: [user_id]})
        return found[0]["payload"]["role"] if found else None
