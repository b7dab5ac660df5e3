"""One loop brings the whole installation in line, since its Bundles make up one program."""

import asyncio
import contextlib
import time
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Final, get_args

from memql.coordination.helm import Release
from memql.errors import MemqlError, Unavailable
from memql.resources.api_key import ApiKeyStatus
from memql.resources.base import GROUP
from memql.resources.bundle import BundleStatus
from memql.resources.connector import ConnectorSpec, ConnectorStatus
from memql.resources.pipeline import PipelineStatus
from memql.resources.pipeline_run import PipelineRunStatus
from memql.resources.refusals import Refused
from memql.roles import BFF
from memql.runtime.admission import Admission
from memql.sync import jobs
from memql_operator import artifact_volume, metrics, secrets
from memql_operator.api_keys import api_key_status, declared_keys
from memql_operator.bundle_status import bundle_status
from memql_operator.conditions import Finding, Reason
from memql_operator.connector_status import connector_status
from memql_operator.credentials import Credentials, credentials
from memql_operator.deployer import Deployer
from memql_operator.fleet import Fleet
from memql_operator.installation import Installation
from memql_operator.kube import Kind, Kube, Object, Outdated, annotations_of, name_of, uid_of
from memql_operator.pipeline_status import pipeline_status, run_status
from memql_operator.pipelines import (
    Pipelines,
    declare,
    open_and_cancel,
    read_pipelines,
    unfinished,
    with_pruned_runs,
)
from memql_operator.proposals import propose
from memql_operator.records import Records
from memql_operator.snapshot import WATCHED, Namespace, Snapshot
from memql_operator.sql_views import SqlViews
from memql_operator.status_writer import Report, held_up, write_statuses
from memql_operator.steps.runner import StepRunner
from memql_operator.webhook_keys import WebhookKeys
from memql_operator.workloads import Renderer, needed_roles

IDLE_SECONDS: Final = 5
BUSY_SECONDS: Final = 1
RELIST_SECONDS: Final = 60
"""Bounds the harm of an event that a watch missed."""
SETTLE_SECONDS: Final = 0.05
"""Lets the resources of one `kubectl apply` arrive together."""


async def create_secrets(kube: Kube, installation: Installation, existing: Collection[str]) -> None:
    for secret in secrets.generated(installation):
        if name_of(secret) not in existing:
            with contextlib.suppress(Outdated):
                await kube.create(Kind.SECRET, secret)


class Reconciler:
    def __init__(self, kube: Kube, installation: Installation, release: Release) -> None:
        self.namespace = Namespace(kube, installation)
        self.steps = StepRunner(kube, installation, release)
        self._kube = kube
        self._installation = installation
        self._release = release
        self._records = Records(self.namespace.changed, self.steps.run)
        self._deployer = Deployer(kube)
        self._webhook_keys = WebhookKeys(kube, installation)
        self._sql_views = SqlViews(kube, installation, self._records)
        self._pause = BUSY_SECONDS

    async def run(self) -> None:
        await self._withdraw_stale_readiness()
        relist_at = time.monotonic() + RELIST_SECONDS
        try:
            while True:
                if time.monotonic() >= relist_at:
                    self.namespace.changed(*WATCHED)
                    relist_at = time.monotonic() + RELIST_SECONDS
                try:
                    await self._reconcile(await self.namespace.snapshot())
                except Outdated:
                    relist_at = min(relist_at, time.monotonic() + BUSY_SECONDS)
                await self.namespace.changes.wait(self._pause)
                await asyncio.sleep(SETTLE_SECONDS)
        finally:
            metrics.forget()
            await self._records.close()

    async def _withdraw_stale_readiness(self) -> None:
        """Statuses outlive an uninstall, and the database may be slow to answer the first time."""
        self.namespace.changed(*WATCHED)
        snapshot, now = await self.namespace.snapshot(), _now()
        if not snapshot.deployments:
            starting = Finding(Reason.PROGRESSING, "the installation is starting")
            await self._write(_held_up(snapshot, starting, now), now)

    async def _reconcile(self, snapshot: Snapshot) -> None:
        now = _now()
        self._pause = BUSY_SECONDS
        await create_secrets(self._kube, self._installation, snapshot.secrets)
        try:
            await self._records.use(self._database_url(snapshot))
            reports = await self._serve(snapshot, now)
        except Refused as error:
            message = f"this build refuses the accepted program: {error.message}"
            cause = Finding(Reason.ENGINE_REFUSED, f"{message}; fix that, or roll back the image")
            reports = _held_up(snapshot, cause, now)
        except Unavailable as error:
            if not error.code.startswith("database"):
                raise
            secret = self._installation.database_secret
            message = f"{error.message} (the key uri of the Secret {secret})"
            reports = _held_up(snapshot, Finding(Reason.DATABASE_UNAVAILABLE, message), now)
        await self._write(reports, now)

    async def _write(self, reports: list[Report], now: str) -> None:
        if written := await write_statuses(self._kube, reports, now):
            self.namespace.changed(*written)
        metrics.record(reports)

    def _database_url(self, snapshot: Snapshot) -> str:
        if url := (snapshot.secret(self._installation.database_secret) or {}).get("uri"):
            return url.strip()
        raise Unavailable("database_url_missing", "there is no database URL; create it")

    async def _serve(self, snapshot: Snapshot, now: str) -> list[Report]:
        # First, so that nothing which goes wrong with the program can delay a revocation.
        key_ids = await self._records.declare_keys(declared_keys(self._installation, snapshot))
        proposal = propose(snapshot)
        admission = await self._records.admit(proposal)
        declared = self._credentials(snapshot, admission)
        async with self._records.pipeline_runs() as runs:
            pipelines = await read_pipelines(runs, self._installation, snapshot)
        keys = {name: found.webhook_keys for name, found in declared.items()}
        keys |= pipelines.webhook_keys(snapshot)
        if await self._webhook_keys.publish(snapshot, keys):
            self.namespace.changed(Kind.SECRET)
        wanted = await self._deploy(snapshot, admission, declared, pipelines)
        fleet = await self._observe(snapshot, admission, wanted)
        if not (await self._webhook_keys.nudge(snapshot, fleet.at_work(BFF)) or pipelines.going):
            self._pause = IDLE_SECONDS

        views = await self._sql_views.serve(snapshot, self._database_url(snapshot))
        reports: list[Report] = [
            (Kind.BUNDLE, bundle, bundle_status(bundle, proposal, admission, fleet, now, views))
            for bundle in snapshot.bundles.values()
        ]
        reports += [
            (Kind.API_KEY, body, api_key_status(body, key_ids[name], now))
            for name, body in snapshot.api_keys.items()
        ]
        health = await self._records.health()
        refusals = admission.connector_refusals | proposal.connector_refusals
        for name, connector in snapshot.connectors.items():
            refused, domains = refusals.get(name, ()), health.get(name, ())
            status = connector_status(
                connector, refused, declared.get(name), admission, fleet, domains, now
            )
            handled = connector["status"].get("lastHandled", {})
            if domains:  # until it has domains, a request would find nothing to work on
                handled = await self._pass_on_requests(connector, handled)
            more = {"last_handled": handled}
            reports.append((Kind.CONNECTOR, connector, status.model_copy(update=more)))
        return reports + await self._serve_pipelines(pipelines, admission, fleet, now)

    async def _serve_pipelines(
        self, pipelines: Pipelines, admission: Admission, fleet: Fleet, now: str
    ) -> list[Report]:
        snapshot = fleet.snapshot
        if not (pipelines.are_used or snapshot.pipelines or snapshot.pipeline_runs):
            return []
        if pipelines.going:
            self.steps.wake()
        async with self._records.pipeline_runs() as runs:
            await declare(runs, pipelines, fleet)
            found = await open_and_cancel(runs, pipelines, snapshot)
            latest, pruned = await runs.latest(), await with_pruned_runs(runs, snapshot)
        for name, body in pruned.items():
            with contextlib.suppress(Outdated):
                await self._kube.delete(Kind.PIPELINE_RUN, name, uid_of(body))
        reports: list[Report] = []
        for name, body in snapshot.pipelines.items():
            last = latest.get(name)
            status = pipeline_status(body, pipelines, admission.program, last, fleet, now)
            reports.append((Kind.PIPELINE, body, status))
        return reports + [
            (Kind.PIPELINE_RUN, body, run_status(body, found.get(name), pipelines, fleet, now))
            for name, body in snapshot.pipeline_runs.items()
        ]

    def _credentials(self, snapshot: Snapshot, admission: Admission) -> dict[str, Credentials]:
        """Of each Connector that exists and has a usable spec in the program."""
        found = {}
        for name in sorted(snapshot.connectors.keys() & admission.source.connectors.keys()):
            with contextlib.suppress(MemqlError, ValueError):  # accepted by another build
                spec = ConnectorSpec.model_validate(admission.source.connectors[name])
                found[name] = credentials(self._installation, snapshot, spec)
        return found

    async def _deploy(
        self,
        snapshot: Snapshot,
        admission: Admission,
        declared: Mapping[str, Credentials],
        pipelines: Pipelines,
    ) -> dict[str, Object]:
        renderer = Renderer(
            self._installation, self._release, snapshot.secrets, pipelines.agent_secrets()
        )
        has_goals = await self._records.has_goals()
        roles = needed_roles(self._installation, admission.program, pipelines.are_used, has_goals)
        engines = [renderer.engine(role) for role in sorted(roles)]
        drains = [renderer.drain(name, found.secret) for name, found in declared.items()]
        wanted = {name_of(deployment): deployment for deployment in (*engines, *drains)}
        on_volume = not self._installation.artifacts.s3.url
        if on_volume and (pipelines.are_used or await self._records.has_artifacts()):
            await artifact_volume.ensure_claim(self._kube, self._installation, snapshot)
            wanted[self._installation.artifact_volume] = renderer.artifact_volume()
        await self._deployer.apply(wanted, snapshot.deployments)
        await self._deployer.prune(wanted, snapshot.deployments)
        return wanted

    async def _observe(
        self, snapshot: Snapshot, admission: Admission, wanted: Mapping[str, Object]
    ) -> Fleet:
        # A heartbeat outlasts a pod that was killed.
        replicas = [r for r in await self._records.heartbeats() if r.pod in snapshot.pods]
        self._records.forget_programs(but=(admission.source.digest, *(r.program for r in replicas)))
        return Fleet(
            self._installation,
            snapshot,
            wanted,
            self._deployer.rejected,
            replicas,
            self._records.sources,
            self._webhook_keys.keyrings,
        )

    async def _pass_on_requests(self, connector: Object, before: dict[str, str]) -> dict[str, str]:
        """A new value of `memql.io/backfill` or `memql.io/reconcile` asks for that job, once."""
        handled = dict(before)
        for job in get_args(jobs.Kind):
            value = annotations_of(connector).get(f"{GROUP}/{job}")
            if value is not None and value != handled.get(job):
                await self._records.request(name_of(connector), job, value)
                handled[job] = value
        return handled


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _held_up(snapshot: Snapshot, cause: Finding, now: str) -> list[Report]:
    kinds = (
        (Kind.BUNDLE, BundleStatus, snapshot.bundles),
        (Kind.CONNECTOR, ConnectorStatus, snapshot.connectors),
        (Kind.API_KEY, ApiKeyStatus, snapshot.api_keys),
        (Kind.PIPELINE, PipelineStatus, snapshot.pipelines),
        (Kind.PIPELINE_RUN, PipelineRunStatus, unfinished(snapshot)),
    )
    return [
        (kind, body, held_up(body, model, cause, now))
        for kind, model, bodies in kinds
        for body in bodies.values()
    ]
