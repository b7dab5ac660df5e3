"""A candidate as the database holds it, and the changes of its state."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import cached_property
from typing import Final
from uuid import UUID

import msgspec

from memql.approvals.service import KEPT, Approvals
from memql.approvals.subjects import Subject, digest_of
from memql.effects.artifacts import pins
from memql.errors import Conflict
from memql.language.actors import Actor
from memql.language.values import Payload, Value, decode_json
from memql.releases.manifest import Manifest
from memql.store import events
from memql.store.database import Connection
from memql.store.sql import statements
from memql.store.store import Store
from memql.workflows.replays import PinnedRecipe
from memql.workflows.runs import Failure

SQL = statements(__file__)
KIND: Final = "release"


@dataclass(frozen=True)
class Candidate:
    content: Payload
    """The manifest as JSON. The id and all that is published come from this alone."""
    created_by: str
    recipe: PinnedRecipe
    lookups: Payload
    """What `findRun` answered, so that a replay chooses as the first pass did."""
    receipts: Payload

    @cached_property
    def id(self) -> str:
        return digest_of(self.content).removeprefix("sha256:")

    @cached_property
    def manifest(self) -> Manifest:
        return msgspec.convert(self.content, Manifest)

    @cached_property
    def subject(self) -> Subject:
        summary = f"Publish {self.manifest.version} to {', '.join(self.manifest.destinations)}"
        return Subject(KIND, self.id, self.content, summary, self.created_by)

    @property
    def reference(self) -> str:
        return reference(self.id)


class Candidates:
    def __init__(self, store: Store, approvals: Approvals) -> None:
        self._store = store
        self._approvals = approvals
        self._pool = store.db.pool

    async def add(self, candidate: Candidate) -> None:
        """The same manifest again is the same candidate, in whatever state that is."""
        await self._pool.execute(SQL["prune"], KEPT)
        stored = candidate.subject.canonical, candidate.created_by, candidate.recipe
        async with self._changing() as connection:
            if await connection.fetchval(SQL["add"], candidate.id, *stored, candidate.lookups):
                files = [file.artifact_id for file in candidate.manifest.files()]
                await pins.pin(connection, candidate.reference, files)
                await self._announce(connection, "started", candidate.id)

    async def take(self, release_id: str, run: UUID) -> Candidate | None:
        """None unless it is open."""
        listeners = events.subscriptions(self._store.program).subscribers("release.failed")
        row = await self._pool.fetchrow(SQL["take"], release_id, run, listeners)
        if row is None:
            return None
        manifest, created_by, recipe, lookups, receipts = row
        pinned = msgspec.convert(recipe, PinnedRecipe)
        return Candidate(decode_json(manifest), created_by, pinned, lookups, receipts)

    async def status(self, release_id: str) -> str:
        return str(await self._pool.fetchval(SQL["status"], release_id))

    async def record(self, candidate: Candidate, step: str, receipt: Value) -> None:
        """The ledger forgets after a while, and a release's record must not."""
        await self._pool.execute(SQL["record"], candidate.id, {step: receipt})
        candidate.receipts[step] = receipt

    async def end(self, release_id: str, status: str, failure: Failure | None = None) -> None:
        async with self._changing() as connection:
            if await connection.fetchval(SQL["end"], release_id, status, failure):
                await self._announce(connection, status, release_id)
                if status != "failed":
                    await self._close(connection, release_id)

    async def reopen(self, release_id: str, actor: Actor) -> None:
        """It goes on with this actor's authority."""
        async with self._changing() as connection:
            if not await connection.fetchval(SQL["reopen"], release_id, actor):
                message = "it was published, rejected or retired, so nothing is left to try"
                raise Conflict("release_ended", message)
            await self._announce(connection, "started", release_id)

    async def retire(self, release_id: str) -> None:
        async with self._store.db.transaction() as connection:
            await connection.execute(SQL["retire"], release_id)
            if effect := await connection.fetchval(SQL["unsettled"], reference(release_id)):
                message = f"its effect {effect} is under way or uncertain, and may need the files"
                advice = f"wait, or run `memql release retry {release_id[:12]}` to find out"
                raise Conflict("release_unsettled", f"{message}; {advice}", effect=effect)
            await self._close(connection, release_id)

    async def _close(self, connection: Connection, release_id: str) -> None:
        """It will never write again, so its files need take up no more of the quota."""
        await pins.release(connection, reference(release_id))
        await self._approvals.close(KIND, release_id, connection)

    @contextlib.asynccontextmanager
    async def _changing(self) -> AsyncIterator[Connection]:
        async with self._store.db.transaction() as connection:
            yield connection
        self._store.hints.send(events.TOPIC)

    async def _announce(self, connection: Connection, what: str, release_id: str) -> None:
        facts = await connection.fetchval(SQL["facts"], release_id)
        program, actor_id = self._store.program, facts["createdBy"]
        await events.announce(connection, program, f"release.{what}", facts, actor_id)


def reference(release_id: str) -> str:
    """Names its pins, and begins the operation of each of its effects."""
    return f"release/{release_id}"
