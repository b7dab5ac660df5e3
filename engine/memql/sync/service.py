"""Data sync, as an engine assembles it."""

import asyncio
import contextlib
import functools
import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Final, TypeAlias

from memql.coordination.leases import Leases
from memql.errors import MemqlError, NotFound, Unavailable
from memql.language.program import per_program
from memql.resources.connector import ConnectorSpec
from memql.settings import read_settings
from memql.store.fences import Fence
from memql.store.programs import Loaded
from memql.store.store import Store
from memql.sync import erasures, staging
from memql.sync.builtins import Builtins
from memql.sync.contract import ConnectorType, Webhook, concepts_naming
from memql.sync.drain import Bound, Drain
from memql.sync.gate import Gate
from memql.sync.settings import SyncSettings
from memql.sync.term import Term
from memql.sync.texts import Redactor

Secret: TypeAlias = Callable[[], Mapping[str, str]]

SECRET_POLL_SECONDS: Final = 0.5
MAX_STAGING: Final = 512
"""Webhooks of one source that may wait for the database, so that it cannot crowd others out."""
log = logging.getLogger(__name__)


class Sync:
    def __init__(
        self,
        store: Store,
        leases: Leases,
        connector_type: Callable[[str], ConnectorType],
        settings: SyncSettings | None = None,
    ) -> None:
        self._store = store
        self._leases = leases
        self._connector_type = connector_type
        self._settings = settings or read_settings(SyncSettings)
        self._unbound: dict[str, str] = {}
        self._staging = Counter[str]()
        self._webhooks = per_program(self._webhook_finder)
        self.builtins = Builtins(store).executors
        self.builtins["erase"] = functools.partial(erasures.erase, store)

    async def receive(
        self, connector: str, headers: Mapping[str, str], body: bytes, keys: Sequence[str]
    ) -> str:
        """Returns, with the request's id, once a verified webhook is durable."""
        webhook = self._webhooks(self._store.programs.current)(connector)
        if self._staging[connector] >= MAX_STAGING:
            raise Unavailable("overloaded", "too many webhooks are waiting; try again shortly")
        self._staging[connector] += 1
        try:
            return await staging.stage(self._store, connector, webhook, headers, body, keys)
        finally:
            self._staging[connector] -= 1

    def unbound(self, name: str) -> str | None:
        """Why this process's drain cannot bind the connector."""
        return self._unbound.get(name)

    async def drain(self, name: str, secret: Secret) -> None:
        """Runs until cancelled, starting afresh whenever the program or the Secret changes."""
        while True:
            loaded, values = self._store.programs.current, dict(secret())
            serving = asyncio.create_task(self._serve(name, loaded, values))
            swapped = asyncio.create_task(self._store.programs.after(loaded))
            try:
                while not (serving.done() or swapped.done()) and secret() == values:
                    await asyncio.wait(
                        [serving, swapped],
                        timeout=SECRET_POLL_SECONDS,
                        return_when=asyncio.FIRST_COMPLETED,
                    )
            finally:
                swapped.cancel()
                serving.cancel()
                await asyncio.wait([serving])
            if not serving.cancelled():
                serving.result()

    async def _serve(self, name: str, loaded: Loaded, secret: Mapping[str, str]) -> None:
        binding = self._bind(name, loaded, secret)
        if isinstance(binding, Bound):
            self._unbound.pop(name, None)
        elif self._unbound.get(name) != binding:
            self._unbound[name] = binding
            log.warning("%s is unbound: %s", name, binding)

        async def work(fence: Fence) -> None:
            concepts = concepts_naming(name, loaded.program)
            term = Term(name, self._store, self._settings, fence, loaded, concepts)
            await Drain(term, binding).run()

        try:
            await self._leases.hold(f"drain:{name}", work)
        finally:
            if isinstance(binding, Bound):
                with contextlib.suppress(Exception):  # nothing depends on how it ends
                    await asyncio.wait_for(binding.gate.connector.close(), 1)

    def _bind(self, name: str, loaded: Loaded, secret: Mapping[str, str]) -> Bound | str:
        """Gives the reason where it cannot."""
        if name not in loaded.source.connectors:
            return f"there is no Connector named {name}; apply one"
        redact = Redactor(secret.values())
        try:
            spec = ConnectorSpec.model_validate(loaded.source.connectors[name])
            kind, concepts = self._connector_type(spec.type), concepts_naming(name, loaded.program)
            if missing := [key for key in kind.secret_keys(spec) if not secret.get(key)]:
                return _lacking(spec, missing, has_secret=bool(secret))
            if problems := kind.problems(spec, concepts):
                return redact("; ".join(problems))
            domains = {domain.concept: domain for domain in kind.domains(spec, concepts)}
            connector = kind.bind(name, spec, secret, concepts)
        except Exception as error:  # a plug-in may raise anything
            return redact(
                error.message if isinstance(error, MemqlError) else str(error) or repr(error)
            )
        return Bound(Gate(connector, redact, self._settings), domains, spec.paused)

    def _webhook_finder(self, loaded: Loaded) -> Callable[[str], Webhook]:
        return functools.cache(functools.partial(self._find_webhook, loaded))

    def _find_webhook(self, loaded: Loaded, connector: str) -> Webhook:
        if declared := loaded.source.connectors.get(connector):
            spec = ConnectorSpec.model_validate(declared)
            if webhook := self._connector_type(spec.type).webhook(spec):
                return webhook
        raise NotFound(
            "connector_unknown", f"no connector named {connector[:100]!r} takes webhooks"
        )


def _lacking(spec: ConnectorSpec, keys: Sequence[str], has_secret: bool) -> str:
    names = ", ".join(keys)
    if spec.secret_ref is None:
        return f"it needs a Secret with the keys {names}; name one in secretRef"
    if has_secret:
        return f"the Secret {spec.secret_ref.name} has no {names}; add it"
    return f"the Secret {spec.secret_ref.name} is missing or empty; create it with the keys {names}"
