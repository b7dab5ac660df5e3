"""A running job: where it has got to and what it has found, saved with each page that it writes."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from datetime import datetime
from typing import Final, Literal, Self, TypeVar

import asyncpg

from memql.language.values import Payload
from memql.store.sql import statements
from memql.store.writer import Transaction
from memql.sync.contract import Change, ConnectorError, NotServed, Outage, Permanent, Ref
from memql.sync.gate import LONGEST_PROBE_SECONDS, Gate, unfetched
from memql.sync.term import Term

T = TypeVar("T")

SQL = statements(__file__)
MAX_DIFFERENCES: Final = 1000
KEPT_JOBS: Final = 10
TRIES: Final = 3
TRIES_IN_OUTAGE: Final = 5
TRIES_WHEN_THROTTLED: Final = 20


class Paused(Exception):
    """The job stays running, and goes on from its cursor when its domain is resumed."""


class Progress:
    def __init__(self, term: Term, gate: Gate, job: asyncpg.Record) -> None:
        self.term, self.gate = term, gate
        self.id: int = job["id"]
        self.concept: str = job["concept"]
        self.kind: str = job["kind"]
        self.dry_run: bool = job["dry_run"]
        self.force: bool = job["force"]
        self.started_at: datetime = job["started_at"]
        self.cursor: str | None = job["cursor"]
        self.listings: int = job["listings"]
        self.counts = Counter[str](job["counts"])
        self._differences: list[Payload] = job["differences"]
        self._saved_differences = len(self._differences)

    @classmethod
    async def start(cls, term: Term, gate: Gate, job: int, mapping: str) -> Self:
        """Goes on from what was saved, unless records would now map differently."""
        async with term.transaction() as transaction:
            await transaction.connection.execute(SQL["rewind"], job, mapping)
            (row,) = await transaction.connection.fetch(SQL["start"], job)
        return cls(term, gate, row)

    @contextlib.asynccontextmanager
    async def step(self) -> AsyncIterator[Transaction]:
        """What is written in it commits with the cursor and the counts, or not at all."""
        async with self.term.transaction() as transaction:
            connection = transaction.connection
            if await connection.fetchval(SQL["is_paused"], self.term.name, self.concept):
                raise Paused
            yield transaction
            grown = self._differences if len(self._differences) > self._saved_differences else None
            self._saved_differences = len(self._differences)
            await connection.execute(
                SQL["save"], self.id, self.cursor, self.listings, dict(+self.counts), grown
            )

    def differs(self, row_id: str, how: str, fields: Iterable[str] = (), **more: str) -> None:
        if len(self._differences) < MAX_DIFFERENCES:
            self._differences.append({"id": row_id, "kind": how, "fields": sorted(fields), **more})

    async def finish(self, status: Literal["complete", "failed", "skipped"], why: object) -> None:
        error = None if why is None else self.gate.redact(why)
        async with self.term.transaction() as transaction:
            execute = transaction.connection.execute
            await execute(SQL["finish"], self.id, status, error)
            await execute(SQL["prune"], self.term.name, self.concept, KEPT_JOBS)

    async def patiently(self, call: Callable[[], Awaitable[T]]) -> T:
        """Rides out a hiccup or throttling. It gives up in the end: someone may be waiting."""
        tries = 0
        while True:
            tries += 1
            try:
                return await call()
            except ConnectorError as error:
                # An outage that was already long when the job began counts against it.
                earlier = self.gate.failed_probes if isinstance(error, Outage) else 0
                if max(tries, earlier) >= _tries_allowed(error):
                    raise
                if not isinstance(error, Outage):  # for which the gate makes us wait
                    await self._show(error)
                    delay = self.term.settings.backoff(tries)
                    await asyncio.sleep(min(delay, LONGEST_PROBE_SECONDS))

    async def fetch(self, refs: Sequence[Ref]) -> list[Change]:
        """A record that cannot be read is set aside, unless the trouble looks like the origin's."""
        answers: dict[str, Change] = {}
        errors: dict[str, ConnectorError] = {}

        async def advance() -> None:
            asked = [ref for ref in refs if ref.id not in answers]
            errors.clear()
            for ref, answer in zip(asked, await self.gate.get(asked), strict=True):
                if isinstance(answer, Permanent):
                    answers[ref.id] = unfetched(ref, answer)
                elif isinstance(answer, ConnectorError):
                    errors[ref.id] = answer
                else:
                    answers[ref.id] = answer
            if len(errors) == len(asked):
                raise errors[asked[0].id]

        try:
            while len(answers) < len(refs):
                await self.patiently(advance)
        except ConnectorError:
            if not answers or any(isinstance(e, Outage | NotServed) for e in errors.values()):
                raise
        return [answers.get(ref.id) or unfetched(ref, errors[ref.id]) for ref in refs]

    async def _show(self, error: ConnectorError) -> None:
        """Until the next step, since a slow origin takes a long time to fail the job."""
        async with self.term.transaction() as transaction:
            await transaction.connection.execute(SQL["show"], self.id, self.gate.redact(error))


def _tries_allowed(error: ConnectorError) -> int:
    if isinstance(error, Outage):
        return TRIES_IN_OUTAGE if error.retry_after is None else TRIES_WHEN_THROTTLED
    return 1 if isinstance(error, Permanent | NotServed) else TRIES
