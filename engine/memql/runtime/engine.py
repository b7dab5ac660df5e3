"""One engine process: the parts, and the background services that its roles call for."""

import asyncio
import contextlib
import secrets
import socket
from collections.abc import AsyncIterator, Hashable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Final

from memql.approvals.service import Approvals
from memql.connectors.registry import connector_type
from memql.coordination.kubernetes import lease_mirror
from memql.coordination.leases import Leases
from memql.coordination.services import Service, follow_program, supervise
from memql.effects.artifacts.service import ArtifactService
from memql.effects.artifacts.store import Artifacts
from memql.effects.service import Effects
from memql.language.scope import Ambient
from memql.models.service import Models
from memql.pipelines.service import Pipelines
from memql.releases.service import Releases
from memql.revisions.service import Revisions
from memql.roles import BFF, DRAIN
from memql.runtime.admission import compile_source
from memql.runtime.secrets import Secrets
from memql.runtime.settings import Settings
from memql.spine.service import Spine
from memql.store import indexes, replicas, restores, retention, seeds, users
from memql.store.database import Database
from memql.store.keys import OWNER, Keys
from memql.store.migrate import migrate
from memql.store.programs import Loaded
from memql.store.reads import Reads
from memql.store.store import Store
from memql.store.views import builder as views
from memql.sync.service import Sync
from memql.workflows.context import current_step
from memql.workflows.service import Workflows

REPORT_CHECK_SECONDS: Final = 0.1


class Engine:
    def __init__(
        self,
        db: Database,
        settings: Settings,
        credentials: Secrets,
        roles: Iterable[str],
        connector: str | None = None,
        artifact_directory: Path | None = None,
        is_local: bool = False,
    ) -> None:
        """As a drain it serves `connector`, or without one every connector of the program.

        If `is_local`, it runs the steps of pipelines itself, as processes of this machine.
        """
        self.settings = settings
        self.credentials = credentials
        self.roles = frozenset(roles)
        self._connector = connector
        self._identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._prepared = asyncio.Event()

        revealed = {name: value.get_secret_value() for name, value in settings.secrets.items()}
        ambient = Ambient(variables=settings.variables, secrets=revealed)
        self.store = store = Store(db, compile_source, ambient)
        self.reads = Reads(store)
        owner_key = settings.owner_key.get_secret_value() if settings.owner_key else None
        self.keys = Keys(store, owner_key)
        self.leases = Leases(db, store.hints, self._identity, mirror=lease_mirror())

        self.sync = Sync(store, self.leases, connector_type)
        self.effects = Effects(store, _is_personal_run)
        ledger, perform = self.effects.ledger, self.effects.perform
        self.artifacts = Artifacts(db, artifact_directory)
        self.artifact_service = ArtifactService(store, self.artifacts)
        self.models = Models(store)
        self.approvals = Approvals(store, self.reads)
        self.pipelines = Pipelines(
            store, self.leases, ledger, self.artifacts, credentials.named, self.roles, is_local
        )
        self.spine = Spine(store, self.models, self.approvals, self.artifacts, perform)

        builtins = {
            **self.sync.builtins,
            **self.effects.builtins,
            **self.artifact_service.builtins,
            **self.models.builtins,
            **self.approvals.builtins,
            **self.pipelines.builtins,
            **self.spine.builtins,
            **Revisions(store, self.reads, self.approvals, self.models).builtins,
            **Releases(store, self.approvals, self.artifacts, ledger).builtins,
        }
        self.workflows = Workflows(store, self.reads, self.leases, builtins, perform)
        self.workflows.scheduler.conditions |= self.pipelines.schedule_conditions

    @property
    def is_ready(self) -> bool:
        return self._prepared.is_set() and self.store.programs.refusal is None

    async def wait_until_ready(self) -> None:
        await self._prepared.wait()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Enters at once, and becomes ready when the database and a program are there."""
        task = asyncio.create_task(self._run())
        try:
            yield
        finally:
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task
            with contextlib.suppress(Exception):  # if the database is away, our report expires
                async with asyncio.timeout(2):
                    await self.store.writer.settle()
                    await replicas.leave(self.store.db, self._identity)

    async def _run(self) -> None:
        await supervise("start-up", partial(migrate, self.store.db))
        await supervise("start-up", partial(restores.notice, self.store.db))
        async with asyncio.TaskGroup() as tasks:

            def start(name: str, service: Service) -> None:
                tasks.create_task(supervise(name, service))

            start("hints", self.store.hints.run)
            start("program", self.store.programs.follow)
            start("restores", partial(restores.watch, self.store.db))
            start("heartbeat", self._report)
            await self.store.programs.after(None)
            start("services", partial(follow_program, self.store.programs, self._services))
            if BFF in self.roles:
                start("keys", self.keys.follow)
                start("artifacts", self.artifact_service.maintain)
                start("goals", self.spine.maintain)
                start("seeds", self._plant_seeds)
                start("upkeep", lambda: self.leases.hold("upkeep", lambda _: self._upkeep()))
            else:
                self._prepared.set()
            if workers := self.roles - {DRAIN}:
                start("effects", partial(self.effects.serve, BFF in self.roles))
                start("workflows", partial(self.workflows.serve, workers))
                start("pipelines", self.pipelines.serve)

    def _services(self, loaded: Loaded) -> Mapping[Hashable, Service]:
        if DRAIN not in self.roles:
            return {}
        return {
            f"drain {name}": partial(self.sync.drain, name, partial(self.credentials.of, name))
            for name in ([self._connector] if self._connector else loaded.source.connectors)
        }

    async def _plant_seeds(self) -> None:
        loaded = self.store.programs.current
        await seeds.plant(self.store, loaded.program.seeds)
        await users.register(self.store, OWNER)
        self._prepared.set()
        while True:
            planted = {seed.name: seed for seed in loaded.program.seeds}
            loaded = await self.store.programs.after(loaded)
            edited = [seed for seed in loaded.program.seeds if planted.get(seed.name) != seed]
            await seeds.plant(self.store, edited)

    async def _upkeep(self) -> None:
        def sweeps(loaded: Loaded) -> Mapping[Hashable, Service]:
            return {
                (f"retention of {concept.id}", concept.retention, concept.data_state): partial(
                    retention.enforce, self.store, concept, concept.retention
                )
                for concept in loaded.program.concepts.values()
                if concept.retention
            }

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(supervise("indexes", partial(indexes.maintain, self.store)))
            tasks.create_task(supervise("views", partial(views.maintain, self.store)))
            tasks.create_task(follow_program(self.store.programs, sweeps))

    async def _report(self) -> None:
        clock = asyncio.get_running_loop().time
        reported, due = None, 0.0
        while True:
            replica = self._describe()
            if replica != reported or clock() >= due:
                await replicas.report(self.store.db, replica)
                reported, due = replica, clock() + replicas.BEAT_SECONDS
            await asyncio.sleep(REPORT_CHECK_SECONDS)

    def _describe(self) -> replicas.Replica:
        programs = self.store.programs
        return replicas.Replica(
            identity=self._identity,
            pod=socket.gethostname(),
            roles=sorted(self.roles),
            connector=self._connector,
            program=programs.current.digest if self._prepared.is_set() else None,
            refusal=programs.refusal,
            keys_revision=self.credentials.keys_revision,
            unbound=self.sync.unbound(self._connector) if self._connector else None,
        )


def _is_personal_run() -> bool:
    step = current_step.get()
    return step is not None and step.is_personal
