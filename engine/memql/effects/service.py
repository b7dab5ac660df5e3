"""Effects as the rest of the engine uses them: who may use which capability, and what serves it."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Final, TypeVar

import prometheus_client

from memql.coordination.services import supervise
from memql.effects.contract import Effect
from memql.effects.files import file_read
from memql.effects.history import History
from memql.effects.http import request
from memql.effects.ledger import Ledger
from memql.effects.masks import secrets_in
from memql.effects.scripts import script_run
from memql.effects.settings import EffectSettings
from memql.effects.workers.calls import Calls
from memql.effects.workers.registry import Registry
from memql.effects.workers.remote import worker_call
from memql.errors import Forbidden, Invalid
from memql.language.actors import Actor
from memql.language.diagnostics import suggest
from memql.language.values import Payload, Value, without_nulls
from memql.settings import read_settings
from memql.store.store import Store

T = TypeVar("T")

UPKEEP_SECONDS: Final = 15
UNCERTAIN: Final = prometheus_client.Gauge(
    "memql_effects_uncertain", "Effects that wait for an operator to resolve them."
)


class Effects:
    def __init__(self, store: Store, is_personal: Callable[[], bool]) -> None:
        """`is_personal` tells whether the calling run began in a user's own automation."""
        self._store = store
        self._is_personal = is_personal
        self._settings = read_settings(EffectSettings)
        self._turns: dict[str, asyncio.Semaphore] = {}
        self.ledger = Ledger(store.db, store.hints)
        self._history = History(store)
        self._registry = Registry(store)
        self._calls = Calls(store, self.ledger)
        self.builtins = {
            "effectsList": self._history.list,
            "effectsShow": self._history.show,
            "effectsResolve": self._history.resolve,
            "effectsAddWorker": self._registry.add,
            "effectsListWorkers": self._registry.list,
            "effectsRemoveWorker": self._registry.remove,
        }

    async def perform(
        self,
        capability: str,
        arguments: Payload,
        *,
        operation: str,
        actor: Actor,
        surface: str | None,
    ) -> Value:
        arguments = without_nulls(arguments)
        grant, effect, concurrency = self._prepare(capability, arguments, surface)
        self._admit(grant, effect, actor)
        async with self._turn(grant, concurrency):
            return await self.ledger.carry_out(operation, effect, actor)

    async def serve(self, is_bff: bool) -> None:
        """Runs for as long as the engine does."""
        try:
            async with asyncio.TaskGroup() as tasks:
                if is_bff:
                    tasks.create_task(supervise("effects", self._upkeep))
                if is_bff and self._settings.worker_address:
                    tasks.create_task(supervise("workers", self._serve_workers))
                await asyncio.Future()
        finally:
            self.ledger.is_stopping = True

    def _prepare(
        self, capability: str, arguments: Payload, surface: str | None
    ) -> tuple[str, Effect, int | None]:
        """The grant that covers the call, its effect, and how many of its kind may run at once."""
        settings, declared = self._settings, self._store.program.capabilities.get(capability)
        if declared and declared.origin == "core" and capability.startswith("integration."):
            raise _outside_its_scope(capability)
        if declared is None or declared.origin != "core":
            # A run may outlive the declaration of a capability that it uses.
            side_effect = declared.side_effect if declared else "exec"
            call = worker_call(
                capability, side_effect, arguments, surface, self._calls, self._registry, settings
            )
            return capability, call, None
        if surface is not None:
            message = f"the engine itself serves {capability}; `on surface` names a worker"
            raise Invalid("surface_unknown", message)
        secrets = secrets_in(arguments, self._store.ambient.secrets)
        match capability, arguments:
            case "fs.readFile", _:
                return capability, file_read(capability, arguments, settings.files), None
            case "shell.script", {"script": name}:
                script = _declared("script", name, settings.scripts)
                run = script_run(capability, arguments, script, secrets)
                return f"{capability}:{name}", run, script.concurrency
            case "http.get" | "http.request", {"destination": name}:
                destination = _declared("destination", name, settings.destinations)
                sent = request(capability, arguments, destination, secrets)
                return f"{capability}:{name}", sent, destination.concurrency
        raise _outside_its_scope(capability)

    def _admit(self, grant: str, effect: Effect, actor: Actor) -> None:
        if self._is_personal() and grant not in self._settings.user_grants.get(actor.user_id, ()):
            raise Forbidden(
                "capability_not_granted",
                f"a user's own automation may use {grant} only if MEMQL_EFFECT_USER_GRANTS "
                f"lists it for {actor.user_id}",
            )
        may_write = actor.internal or actor.holds("update", "data")
        if effect.side_effect != "read" and not may_write:
            message = f"{effect.capability} changes another system, which needs the role writer"
            raise Forbidden("role_required", message)

    def _turn(
        self, grant: str, concurrency: int | None
    ) -> contextlib.AbstractAsyncContextManager[None]:
        """A destination or a script that hangs holds up only the calls to itself."""
        if concurrency is None:
            return contextlib.nullcontext()
        return self._turns.setdefault(grant, asyncio.Semaphore(concurrency))

    async def _upkeep(self) -> None:
        while True:
            UNCERTAIN.set(await self._history.count_uncertain())
            await self._history.prune(timedelta(days=self._settings.history_days))
            await asyncio.sleep(UPKEEP_SECONDS)

    async def _serve_workers(self) -> None:
        from memql.effects.workers.gateway import Gateway  # only now does gRPC cost its memory

        assert self._settings.worker_address
        await Gateway(self._store, self._registry, self._calls).serve(self._settings.worker_address)


def _outside_its_scope(capability: str) -> Forbidden:
    message = f"{capability} works only in a template that its native entry point runs"
    return Forbidden("scope_required", message)


def _declared(kind: str, name: str, declared: Mapping[str, T]) -> T:
    if name not in declared:
        message = f"MEMQL_EFFECT_{kind.upper()}S has no {kind} {name[:100]}"
        raise Forbidden(f"{kind}_unknown", message + suggest(name, declared))
    return declared[name]
