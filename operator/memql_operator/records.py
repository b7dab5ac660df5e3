"""The operator's side of the database: the program in force, heartbeats, and sync health."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from functools import partial
from typing import Any, Final

from asyncpg import PostgresError

from memql.coordination.services import supervise
from memql.effects.artifacts import catalog
from memql.errors import MemqlError, Unavailable
from memql.language.diagnostics import Refusal
from memql.pipelines import runs
from memql.resources.api_key import Declarations
from memql.resources.connector import DomainStatus
from memql.runtime.admission import Admission
from memql.spine import goals
from memql.store import keys, programs, replicas
from memql.store.database import Database, explain
from memql.store.hints import Hints
from memql.store.migrate import migrate
from memql.store.programs import ProgramSource
from memql.store.views import gates, reader
from memql.sync import health, jobs
from memql_operator.proposals import Proposal, judge

CONNECTIONS: Final = 6
READ_SECONDS: Final = 10
WRITE_SECONDS: Final = 120
HEALTH_SECONDS: Final = 4
"""Health moves with every write, and each reading that differs is a write to the API server."""


class Records:
    """Each method raises `Unavailable` when the database lets it down."""

    def __init__(
        self,
        on_news: Callable[[], None],
        run_steps: Callable[[runs.Runs], Coroutine[Any, Any, None]],
    ) -> None:
        """`run_steps` is kept going for as long as there is a database."""
        self.sources: dict[str, ProgramSource] = {}
        """The programs that engines may be serving, by digest."""
        self._on_news = on_news
        self._run_steps = run_steps
        self._url = ""
        self._db: Database | None = None
        self._listening: asyncio.Task[None] | None = None
        self._judged: tuple[Proposal, Admission] | None = None
        self._health: dict[str, list[DomainStatus]] = {}
        self._health_due = 0.0

    async def use(self, url: str) -> None:
        if url != self._url:
            await self.close()
            self._url = url

    async def close(self) -> None:
        if self._listening:
            self._listening.cancel()
        if self._db:
            await self._db.close()
        self._db = self._listening = None

    async def admit(self, proposal: Proposal) -> Admission:
        """Puts in force as much of the proposal as is accepted."""
        async with self._connected(READ_SECONDS) as db:
            digest = await db.pool.fetchval(programs.SQL["active_digest"])
            if self._judged and (self._judged[0], self._judged[1].source.digest) == (
                proposal,
                digest,
            ):
                return self._judged[1]
            accepted = await programs.active_source(db) or ProgramSource()
        admission = await asyncio.to_thread(judge, proposal, accepted)
        if admission.source.digest != digest:
            async with self._connected(WRITE_SECONDS) as db:
                await programs.activate(db, admission.source, admission.program)
        self._judged = proposal, admission
        self.sources |= {source.digest: source for source in (accepted, admission.source)}
        return admission

    async def declare_keys(self, declared: Declarations) -> dict[str, str | Refusal]:
        async with self._connected(READ_SECONDS) as db:
            return await keys.declare(db, declared)

    async def views(self) -> tuple[list[gates.State], reader.Reader]:
        async with self._connected(READ_SECONDS) as db:
            return await gates.states(db), await reader.find(db)

    async def set_password(self, role: reader.Reader, password: str) -> bool:
        async with self._connected(READ_SECONDS) as db:
            return await reader.set_password(db, role, password)

    async def has_artifacts(self) -> bool:
        async with self._connected(READ_SECONDS) as db:
            return await catalog.is_used(db)

    async def has_goals(self) -> bool:
        async with self._connected(READ_SECONDS) as db:
            return await goals.any_kept(db)

    async def heartbeats(self) -> list[replicas.Replica]:
        async with self._connected(READ_SECONDS) as db:
            return await replicas.live(db)

    def forget_programs(self, but: Iterable[str | None]) -> None:
        self.sources = {digest: self.sources[digest] for digest in self.sources.keys() & set(but)}

    async def health(self) -> dict[str, list[DomainStatus]]:
        """By connector."""
        if time.monotonic() >= self._health_due:
            async with self._connected(READ_SECONDS) as db:
                domains = await health.read(db)
            self._health, self._health_due = {}, time.monotonic() + HEALTH_SECONDS
            for domain in domains:
                status = DomainStatus.model_validate(domain.as_json())
                self._health.setdefault(domain.connector, []).append(status)
        return self._health

    async def request(self, connector: str, job: jobs.Kind, key: str) -> None:
        async with self._connected(READ_SECONDS) as db:
            await jobs.request(db, connector, job, key=key)

    @contextlib.asynccontextmanager
    async def pipeline_runs(self) -> AsyncIterator[runs.Runs]:
        async with self._connected(WRITE_SECONDS):
            yield self._runs

    @contextlib.asynccontextmanager
    async def _connected(self, seconds: float) -> AsyncIterator[Database]:
        try:
            db = self._db or await self._connect()
            async with asyncio.timeout(seconds):
                yield db
        except Exception as failure:
            error = explain(failure)
            if not isinstance(error, MemqlError | PostgresError):
                raise
            await self.close()
            if isinstance(error, MemqlError):
                raise Unavailable(error.code, error.message) from None
            message = f"the database refuses us ({error}); its user must own the database"
            raise Unavailable("database_unavailable", message) from None

    async def _connect(self) -> Database:
        db = self._db = await Database.connect(self._url, size=CONNECTIONS)
        async with asyncio.timeout(WRITE_SECONDS):
            await migrate(db)
        self._runs = runs.Runs(db, Hints(db))
        self._listening = asyncio.create_task(self._listen(self._runs.hints))
        return db

    async def _listen(self, hints: Hints) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(supervise("hints", hints.run))
            tasks.create_task(supervise("steps", partial(self._run_steps, self._runs)))
            with hints.watch(replicas.TOPIC, runs.TOPIC) as news:
                while True:
                    await news.wait(replicas.LIVE_SECONDS)
                    self._on_news()
