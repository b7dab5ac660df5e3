"""One connector's drain: everything that runs its code, for as long as its lease is held."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Final

from memql.coordination.services import Service, supervise_all
from memql.store.sql import statements
from memql.sync import domains, pusher, timeline
from memql.sync.contract import ConnectorError, Domain, NotServed
from memql.sync.gate import Gate
from memql.sync.inbound import Inbound
from memql.sync.mirror import Mirror
from memql.sync.queue import Queue
from memql.sync.refetch import Refetcher
from memql.sync.runner import Runner
from memql.sync.term import Term

SQL = statements(__file__)
PRUNE_BATCH: Final = 5000
PRUNE_SECONDS: Final = 60
SUBSCRIBE_SECONDS: Final = 3600
"""An origin may drop a subscription without a word."""


@dataclass(frozen=True, slots=True)
class Bound:
    gate: Gate
    domains: Mapping[str, Domain]
    paused: bool


class Drain:
    def __init__(self, term: Term, binding: Bound | str) -> None:
        """A string says why the connector is unbound."""
        self._term, self._binding = term, binding
        self._subscription_error: str | None = None

    async def run(self) -> None:
        term, binding = self._term, self._binding
        async with term.transaction() as transaction:
            await domains.register(transaction, term.name)
        is_bound = isinstance(binding, Bound)
        services: dict[str, Service] = {
            "health": partial(timeline.follow, term, self._obstacles, bound=is_bound),
            "pruning": self._prune,
            "outbox": self._push,
        }
        if isinstance(binding, Bound) and not binding.paused:
            gate = binding.gate
            mirror = Mirror(term, gate, binding.domains)
            services["inbound"] = Inbound(term, gate, mirror).run
            services["refetch"] = Refetcher(term, gate, mirror).run
            services["subscriptions"] = partial(self._subscribe, gate)
            for concept in term.concepts:
                domain = binding.domains.get(concept, Domain(concept))
                services[f"jobs of {concept}"] = Runner(term, gate, mirror, domain).run
        await supervise_all({f"{term.name} {name}": one for name, one in services.items()})

    async def _push(self) -> None:
        await Queue(self._term).seed()
        binding = self._binding
        if isinstance(binding, Bound) and not binding.paused and self._term.settings.enabled:
            await pusher.deliver(self._term, binding.gate)

    async def _subscribe(self, gate: Gate) -> None:
        failures = 0
        while True:
            try:
                await gate.ensure_subscriptions()
            except NotServed:
                return
            except ConnectorError as error:
                failures += 1
                self._subscription_error = gate.redact(f"cannot subscribe to webhooks: {error}")
                await asyncio.sleep(self._term.settings.backoff(failures))
            else:
                failures, self._subscription_error = 0, None
                await asyncio.sleep(SUBSCRIBE_SECONDS)

    async def _prune(self) -> None:
        settings, pool = self._term.settings, self._term.store.db.pool
        kept = {
            (SQL["prune_outbox"], "delivered"): timedelta(hours=settings.outbox_keep_hours),
            (SQL["prune_outbox"], "superseded"): timedelta(hours=settings.outbox_keep_hours),
            (SQL["prune_inbound"], "processed"): timedelta(hours=settings.inbound_keep_hours),
            (SQL["prune_inbound"], "failed"): timedelta(hours=settings.inbound_failed_keep_hours),
        }
        while True:
            for (statement, status), age in kept.items():
                while len(await pool.fetch(statement, status, age, PRUNE_BATCH)) == PRUNE_BATCH:
                    pass
            await asyncio.sleep(min(PRUNE_SECONDS, min(kept.values()).total_seconds() / 10))

    def _obstacles(self) -> dict[str, str | None]:
        return {concept: self._obstacle(concept) for concept in self._term.concepts}

    def _obstacle(self, concept: str) -> str | None:
        term, binding = self._term, self._binding
        if isinstance(binding, str):
            return binding
        is_mirror = term.concepts[concept].data_state == "mirror"
        if not is_mirror and not term.settings.enabled:
            return "delivery is off, because MEMQL_SYNC_ENABLED is false"
        if is_mirror and concept not in binding.domains:
            return f"nothing fills this mirror; add {concept} to the Connector {term.name}"
        if outage := binding.gate.outage:
            return binding.gate.redact(outage)
        return self._subscription_error if is_mirror else None
