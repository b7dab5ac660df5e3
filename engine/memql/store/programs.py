"""Programs as PostgreSQL keeps them: immutable, content-addressed, and one in force at a time."""

import asyncio
import contextlib
import functools
import gc
import hashlib
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Final, Self

from asyncpg import LockNotAvailableError

from memql.errors import Invalid, NotFound, Unavailable
from memql.language.program import Program
from memql.language.values import Payload, decode_json, encode_sorted
from memql.resources.views import viewed
from memql.store.database import Connection, Database
from memql.store.hints import Hints, notify
from memql.store.relations import create_partitions
from memql.store.sql import statements
from memql.store.views import gates

SQL = statements(__file__)
TOPIC: Final = "program"
POLL_SECONDS: Final = 2
COLLECT_SECONDS: Final = 0.5
"""After a swap, for the work that began under the old program to end."""
KEPT_PROGRAMS: Final = 4
"""Earlier ones, for the runs that resume under them."""
FIRST_WAIT_SECONDS: Final = 0.25
LONGEST_WAIT_SECONDS: Final = 2


@dataclass(frozen=True)
class ProgramSource:
    domains: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """From each domain to its files' text. The core domains come with the engine instead."""
    connectors: Mapping[str, Payload] = field(default_factory=dict)
    """From each Connector's name to its spec, as JSON."""

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return cls(**decode_json(data))

    def encode(self) -> bytes:
        content = {"domains": self.domains, "connectors": self.connectors}
        return encode_sorted(content)

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.encode()).hexdigest()

    def digest_of(self, domain: str) -> str:
        return ProgramSource({domain: self.domains[domain]}).digest


@dataclass(frozen=True, slots=True, eq=False)
class Loaded:
    source: ProgramSource
    program: Program

    @property
    def digest(self) -> str:
        return self.source.digest

    @property
    def derived(self) -> dict[object, Any]:
        return self.program.derived


async def active_source(db: Database) -> ProgramSource | None:
    data = await db.pool.fetchval(SQL["active_source"])
    return None if data is None else ProgramSource.decode(data)


async def activate(db: Database, source: ProgramSource, program: Program) -> None:
    """Puts a program in force. No write made under the one before it commits after this."""
    await create_partitions(db, program.concepts)
    targets = [
        {"concept": concept.id, "target": target}
        for concept in program.concepts.values()
        for target in concept.mirrored_to
    ]
    in_sql = viewed(source.domains, program)
    await db.pool.execute(SQL["store"], source.digest, source.encode())
    async with _between_writes(db) as connection:
        hidden = await connection.fetchval(SQL["hidden"])
        for concept in _withholding(program, hidden).concepts.values():
            hidden[concept.id] = concept.hidden_fields
        await connection.execute(SQL["activate"], source.digest, targets, hidden)
        await gates.replace(connection, in_sql)
        await notify(connection, TOPIC)


@contextlib.asynccontextmanager
async def _between_writes(db: Database) -> AsyncIterator[Connection]:
    """Every new write queues behind a swap that is waiting, so the swap waits in short spells."""
    seconds = FIRST_WAIT_SECONDS
    while True:
        async with db.transaction() as connection:
            try:
                await connection.execute(SQL["lock"].format(seconds=seconds))
            except LockNotAvailableError:
                pass
            else:
                yield connection
                return
        await asyncio.sleep(seconds)
        seconds = min(seconds * 2, LONGEST_WAIT_SECONDS)


def _withholding(program: Program, hidden: Mapping[str, Sequence[str]]) -> Program:
    """The program, knowing which of the fields that its concepts have dropped were `@internal`."""
    concepts = dict(program.concepts)
    for concept in program.concepts.values():
        if dropped := [n for n in hidden.get(concept.id, ()) if n not in concept.schema.fields]:
            concepts[concept.id] = replace(concept, withheld=tuple(dropped))
    return replace(program, concepts=concepts)


class Programs:
    """This replica's view of the stored programs."""

    def __init__(
        self, db: Database, hints: Hints, compile_source: Callable[[ProgramSource], Program]
    ) -> None:
        self._db = db
        self._hints = hints
        self._compile = compile_source
        self._loaded: dict[str, Loaded] = {}
        self._current: Loaded | None = None
        self._refused: str | None = None
        self.refusal: str | None = None
        self._refreshing = asyncio.Lock()
        self._replaced = asyncio.Event()

    @property
    def current(self) -> Loaded:
        if self._current is None:
            raise Unavailable("program_not_loaded", "this engine has not loaded a program yet")
        return self._current

    async def after(self, seen: Loaded | None) -> Loaded:
        """Waits until the current program is another than `seen`."""
        while self._current is None or self._current is seen:
            await self._replaced.wait()
        return self._current

    async def load(self, digest: str) -> Loaded:
        """Any program that was ever in force, such as the one that a run started with."""
        if self._current and self._current.digest == digest:
            return self._current
        loaded = self._loaded.pop(digest, None) or await self._read(digest)
        self._loaded[digest] = loaded
        if len(self._loaded) > KEPT_PROGRAMS:
            del self._loaded[next(iter(self._loaded))]
        return loaded

    async def refresh(self) -> None:
        """Swaps to the program in force, unless this build refuses it."""
        async with self._refreshing:
            digest = await self._db.pool.fetchval(SQL["active_digest"])
            if digest != self._refused:
                self._refused = self.refusal = None
            if digest is None or (self._current and self._current.digest == digest):
                return
            if digest == self._refused:
                raise Unavailable("program_refused", str(self.refusal))
            try:
                loaded = await self._read(digest)
            except Invalid as error:
                self._refused, self.refusal = digest, f"this engine refuses the program: {error}"
                raise Unavailable("program_refused", self.refusal) from None
            # This build's core domains may have concepts that the activating one's lacked.
            await create_partitions(self._db, loaded.program.concepts)
            hidden = await self._db.pool.fetchval(SQL["hidden"])
            if self._current:  # it has cycles, and the next full collection may be hours away
                asyncio.get_running_loop().call_later(COLLECT_SECONDS, gc.collect)
            self._current = Loaded(loaded.source, _withholding(loaded.program, hidden))
            self._replaced.set()
            self._replaced = asyncio.Event()

    async def follow(self) -> None:
        with self._hints.watch(TOPIC) as signal:
            while True:
                await self.refresh()
                await signal.wait(POLL_SECONDS)

    async def _read(self, digest: str) -> Loaded:
        data = await self._db.pool.fetchval(SQL["source"], digest)
        if data is None:
            raise NotFound("program_unknown", f"no program has the digest {digest}")
        source = ProgramSource.decode(data)
        return Loaded(source, await asyncio.to_thread(self._compile, source))
