"""A drain's side of the outbox. Every transition is fenced, and rechecks the claim that it ends."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Final, Literal

from memql.language.actors import connector_actor
from memql.language.values import Payload, decode_json, encode_json
from memql.store import outbox
from memql.store.database import Connection
from memql.store.fences import check_fence
from memql.store.floors import Floor
from memql.store.relations import relation
from memql.store.sql import statements
from memql.store.writer import Transaction
from memql.sync.contract import Entry
from memql.sync.term import Term, outward

SQL = statements(__file__)
SEED_BATCH: Final = 1000


@dataclass(slots=True)
class Claim(Entry):
    attempts: int = 0
    """This one included."""
    suspect: bool = False
    new_remote_id: str | None = None


@dataclass(frozen=True, slots=True)
class Setback:
    """The end of a claim that did not deliver."""

    claim: Claim
    error: str | None = None
    refund: bool = False
    sent: bool = True
    parks: bool = False
    dies: bool = False
    delay: float | None = None
    """None keeps its place in the queue."""


class Queue:
    def __init__(self, term: Term) -> None:
        self._term = term
        self._db = term.store.db
        self.floor = Floor(lag=1)
        self._reshaped = {
            concept.id: concept
            for concept in term.concepts.values()
            if concept.relationships or concept.hidden_fields
        }

    async def recover(self) -> None:
        """Takes over from the last drain. This one may serve what that one parked."""
        term = self._term
        async with term.transaction() as transaction:
            execute = transaction.connection.execute
            await execute(SQL["recover"], term.name, term.settings.outbox_max_attempts)
            await execute(SQL["unpark"], term.name)

    async def claim(self, ordinary: int, suspects: int, seconds: float) -> tuple[list[Claim], int]:
        """Gives the claims, oldest first, and how many entries it looked at to find them."""
        term, fence, digest = self._term, self._term.fence, self._term.loaded.digest
        fences, asked = (digest, fence.lease, fence.epoch), (ordinary, suspects, seconds)
        with self.floor.scan() as since:
            rows = await self._db.pool.fetch(SQL["claim"], *fences, term.name, *asked, since)
            claimed = [row for row in rows if row[0]]
            self.floor.saw(row[0] for row in claimed[:1])
        claims = [Claim(*row[1:]) for row in claimed]
        if self._reshaped:
            for claim in claims:
                if concept := self._reshaped.get(claim.concept):
                    shown = outward(concept, decode_json(claim.payload_json))
                    claim.payload_json = encode_json(shown)
        return claims, len(rows)

    async def deliver(self, claims: Sequence[Claim]) -> None:
        async with self._db.pool.acquire() as connection:
            remote_ids = [
                {
                    "concept": claim.concept,
                    "row_id": claim.row_id,
                    "version": claim.version,
                    "remote_id": remote_id,
                }
                for claim in claims
                if (remote_id := claim.new_remote_id or claim.remote_id)
            ]
            attempts = [claim.attempts for claim in claims]
            await self._close(connection, "delivered", claims, attempts, remote_ids)

    async def set_back(self, setbacks: Sequence[Setback]) -> None:
        given = [
            {
                "concept": s.claim.concept,
                "row_id": s.claim.row_id,
                "version": s.claim.version,
                "attempts": s.claim.attempts,
                "refund": s.refund,
                "sent": s.sent,
                "parks": s.parks,
                "dies": s.dies,
                "delay": s.delay,
                "error": s.error,
            }
            for s in setbacks
        ]
        # What happened to a claim is recorded whichever program is in force by now.
        async with self._db.transaction() as connection:
            await check_fence(connection, None, self._term.fence)
            await connection.execute(SQL["lock"], self._term.name)
            await connection.execute(SQL["set_back"], self._term.name, given)
            if dead := [setback for setback in setbacks if setback.dies]:
                attempts = [setback.claim.attempts - setback.refund for setback in dead]
                await self._close(connection, "dead", [s.claim for s in dead], attempts, [])

    async def seed(self) -> None:
        """Queues the rows that a new target has missed. Run before any claim, it doubles none."""
        name = self._term.name
        author = connector_actor(name).user_id
        for (concept,) in await self._db.pool.fetch(SQL["unseeded"], name):
            after = ""
            while rows := await self._db.pool.fetch(
                SQL["rows_after"].format(rows=relation(concept)), after, SEED_BATCH
            ):
                async with self._term.transaction() as transaction:
                    ids = [row["id"] for row in rows]
                    await transaction.connection.execute(SQL["adopt"], name, concept, ids, author)
                    await self.append_current(transaction, concept, map(tuple, rows))
                after = rows[-1]["id"]
            async with self._term.transaction() as transaction:
                await transaction.connection.execute(SQL["seeded"], name, concept)

    async def append_current(
        self,
        transaction: Transaction,
        concept: str,
        rows: Iterable[tuple[str, int, Payload]],
        key_suffix: str = "",
    ) -> int:
        """Queues rows that no write is queueing, and answers how many."""
        name = self._term.name
        given = [
            {
                "id": row_id,
                "version": version,
                "action": outbox.action(payload),
                "key": outbox.idempotency_key(concept, row_id, version, name) + key_suffix,
            }
            for row_id, version, payload in rows
        ]
        transaction.topics.add(outbox.topic(name))
        await transaction.connection.execute(SQL["lock"], name)
        statement = SQL["append_current"].format(rows=relation(concept))
        return len(await transaction.connection.fetch(statement, name, concept, given))

    async def _close(
        self,
        connection: Connection,
        outcome: Literal["delivered", "dead"],
        claims: Sequence[Claim],
        attempts: list[int],
        remote_ids: list[Payload],
    ) -> None:
        fence = self._term.fence
        await connection.execute(
            SQL["close"],
            fence.lease,
            fence.epoch,
            self._term.name,
            outcome,
            [claim.concept for claim in claims],
            [claim.row_id for claim in claims],
            [claim.version for claim in claims],
            attempts,
            remote_ids,
        )
