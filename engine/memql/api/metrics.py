"""What `/metrics` shows. `bff` adds the state in the database, which outlives any other pod.

Every label's value is a name from the program, so the number of series is bounded by its size.
"""

import asyncio
import contextlib
import logging
from collections.abc import Iterable, Iterator
from datetime import UTC
from typing import Final

from cronsim import CronSim
from prometheus_client import Metric, generate_latest

from memql.connectors.registry import connector_type
from memql.errors import MemqlError
from memql.resources.connector import ConnectorSpec
from memql.roles import BFF
from memql.runtime.engine import Engine
from memql.store.database import Database, explain
from memql.store.programs import Loaded
from memql.store.sql import statements
from memql.sync import health
from memql.sync.contract import concepts_naming
from memql.sync.domains import direction
from memql.workflows.schedules import Schedule, installed

SQL = statements(__file__)
DEADLINE_SECONDS: Final = 5
"""Half of the time that Prometheus gives a scrape by default."""
GAUGES: Final = {
    "engine_ready": "Whether this engine has its program and is at work.",
    "database_up": "Whether this scrape read everything from the database in time.",
    "oldest_transaction_seconds": "The age of the oldest open transaction.",
    "schedule_overdue_seconds": "How long ago a tick came due that has not fired.",
    "pipeline_open_runs": "Pipeline runs that have not ended.",
    "pipeline_oldest_run_seconds": "How long ago the oldest of them opened.",
    "connector_drain_up": "Whether a drain holds the connector's lease.",
    "connector_bound": "Whether the connector has a usable spec and credentials.",
    "inbound_requests": "Webhooks that wait to be applied.",
    "inbound_lag_seconds": "The age of the oldest waiting webhook that no pause holds back.",
    "inbound_dead_requests": "Webhooks that are no longer tried.",
    "sync_paused": "Whether the domain is paused.",
    "sync_failing": "Whether the domain has an error that still stands.",
    "sync_drifted_rows": "Rows that differed at the last complete reconcile.",
    "mirror_age_seconds": "How long ago the last complete listing of the origin began.",
    "mirror_interval_seconds": "How often the origin is meant to be listed.",
    "mirror_set_aside_records": "Records of the origin that the mirror could not take.",
    "outbox_entries": "Changes that wait to be pushed.",
    "outbox_lag_seconds": "The age of the oldest change that waits to be pushed.",
    "outbox_parked_entries": "Waiting changes that the connector has no way to push.",
    "outbox_dead_entries": "Changes that wait for an operator to retry or discard them.",
}
log = logging.getLogger(__name__)


class Reading:
    """Gauges as of one moment. One that was not read has no series, rather than an old value."""

    def __init__(self) -> None:
        self._families: dict[str, Metric] = {}

    def add(self, labels: dict[str, str], /, **values: float | None) -> None:
        for gauge, value in values.items():
            if value is not None:
                name = f"memql_{gauge}"
                if name not in self._families:
                    self._families[name] = Metric(name, GAUGES[gauge], "gauge")
                self._families[name].add_sample(name, labels, value)

    def collect(self) -> Iterable[Metric]:
        return self._families.values()


class Metrics:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._state = Reading()
        self._reader: asyncio.Task[bool] | None = None
        self._complaint = ""

    async def scrape(self) -> bytes:
        own, state = Reading(), Reading()
        own.add({}, engine_ready=self._engine.is_ready)
        if BFF in self._engine.roles:
            # Scrapes need no key, so those that overlap share a read, and one connection.
            if self._reader is None or self._reader.done():
                self._state = Reading()
                self._reader = asyncio.create_task(self._read(self._state))
            state = self._state
            # Its own deadline is not enough: cancelling a statement waits for the server too.
            done, _ = await asyncio.wait([self._reader], timeout=DEADLINE_SECONDS)
            own.add({}, database_up=any(reader.result() for reader in done))
        return generate_latest() + generate_latest(own) + generate_latest(state)

    async def _read(self, state: Reading) -> bool:
        """The cheapest first, since what was read before a failure is still shown."""
        store = self._engine.store
        try:
            async with asyncio.timeout(DEADLINE_SECONDS):
                age = await store.db.pool.fetchval(SQL["oldest_transaction"])
                state.add({}, oldest_transaction_seconds=age)
                if self._engine.is_ready:
                    await _read_pipelines(store.db, state)
                    awake = await self._engine.workflows.scheduler.awake(installed(store.program))
                    await _read_schedules(store.db, awake, state)
                    for read in (_read_connectors, _read_mirrors, _read_domains):
                        await read(store.db, store.programs.current, state)
        except Exception as failure:
            error = explain(failure)
            if str(error) != self._complaint:
                self._complaint = str(error)
                expected = isinstance(error, MemqlError)
                log.warning("metrics: %s", error, exc_info=None if expected else error)
            return False
        self._complaint = ""
        return True


async def _read_pipelines(db: Database, state: Reading) -> None:
    for pipeline, phase, count, age in await db.pool.fetch(SQL["pipelines"]):
        labels = {"pipeline": pipeline, "phase": phase}
        state.add(labels, pipeline_open_runs=count, pipeline_oldest_run_seconds=age)


async def _read_schedules(db: Database, schedules: list[Schedule], state: Reading) -> None:
    crons = {schedule.name: schedule.cron for schedule in schedules}
    for name, since, now in await db.pool.fetch(SQL["schedules"], crons):
        due = next(CronSim(crons[name], since.astimezone(UTC)), now)
        state.add({"name": name}, schedule_overdue_seconds=max(0, (now - due).total_seconds()))


async def _read_connectors(db: Database, loaded: Loaded, state: Reading) -> None:
    named = (name for concept in loaded.program.concepts.values() for name in concept.connectors)
    has_spec = dict.fromkeys(named, False) | dict.fromkeys(loaded.source.connectors, True)
    for row in await db.pool.fetch(SQL["connectors"], has_spec):
        values = dict(row)
        state.add({"connector": values.pop("connector")}, **values)


async def _read_mirrors(db: Database, loaded: Loaded, state: Reading) -> None:
    mirrors = (one for one in loaded.program.concepts.values() if one.data_state == "mirror")
    origins = {mirror.id: mirror.data_origin for mirror in mirrors}
    intervals = dict(_listing_intervals(loaded))
    for connector, concept, age in await db.pool.fetch(SQL["mirrors"], origins):
        state.add(
            {"connector": connector, "concept": concept},
            mirror_age_seconds=age,
            mirror_interval_seconds=intervals.get((connector, concept)),
        )


async def _read_domains(db: Database, loaded: Loaded, state: Reading) -> None:
    # Only a drain forgets a domain, so with no drain the database keeps those that have ended.
    current = {
        (connector, concept.id, direction(concept))
        for concept in loaded.program.concepts.values()
        for connector in concept.connectors
    }
    parked = {(target, concept): n for target, concept, n in await db.pool.fetch(SQL["parked"])}
    for domain in await health.read(db):
        if (domain.connector, domain.concept_id, domain.direction) not in current:
            continue
        labels = {"connector": domain.connector, "concept": domain.concept_id}
        state.add(
            labels,
            sync_paused=domain.paused,
            sync_failing=domain.last_error is not None,
            sync_drifted_rows=domain.drift_count,
        )
        if domain.direction == "inbound":
            state.add(labels, mirror_set_aside_records=domain.rejected_count)
        else:
            state.add(
                labels,
                outbox_entries=domain.outbox_depth,
                outbox_lag_seconds=domain.lag_seconds,
                outbox_parked_entries=parked.get((domain.connector, domain.concept_id), 0),
                outbox_dead_entries=domain.dead_letter_count,
            )


def _listing_intervals(loaded: Loaded) -> Iterator[tuple[tuple[str, str], float]]:
    for name, declared in loaded.source.connectors.items():
        # A plug-in may raise anything. Its drain meets the same fault, and shows as unbound.
        with contextlib.suppress(Exception):
            spec = ConnectorSpec.model_validate(declared)
            concepts = concepts_naming(name, loaded.program)
            for domain in connector_type(spec.type).domains(spec, concepts):
                if intervals := list(filter(None, (domain.poll_every, domain.reconcile_every))):
                    yield (name, domain.concept), min(intervals).total_seconds()
