"""Passes Pipelines and PipelineRuns on to the database, where drivers find them."""

import contextlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Final
from uuid import UUID

from memql.errors import NotFound
from memql.pipelines.records import Run, Trigger
from memql.pipelines.runs import Runs
from memql.pipelines.source.access import webhook_keys
from memql.resources.pipeline import PipelineSpec
from memql.resources.pipeline_run import PipelineRunSpec
from memql.resources.refusals import Refused, refusal
from memql.roles import AGENT
from memql_operator.fleet import Fleet
from memql_operator.installation import Installation
from memql_operator.kube import Object, annotations_of, uid_of
from memql_operator.proposals import oldest_first, spec_of
from memql_operator.snapshot import Snapshot

OPERATOR: Final = "system:operator"
"""Who opens the run of every PipelineRun."""
APPLIED_MARKS: Final = {
    "kubectl.kubernetes.io/last-applied-configuration",
    "meta.helm.sh/release-name",
    "argocd.argoproj.io/tracking-id",
}


@dataclass
class Pipelines:
    stored: Mapping[str, PipelineSpec]
    going: Collection[UUID]
    """The runs that are not over."""
    written: dict[str, PipelineSpec] = field(default_factory=dict)
    refused: dict[str, Refused] = field(default_factory=dict)
    """Those whose spec cannot be stored. Each keeps the one that it had."""

    @property
    def are_used(self) -> bool:
        """The runs of a deleted Pipeline still need a driver to end them."""
        return bool(self.written or self.stored or self.going)

    def agent_secrets(self) -> set[str]:
        specs = (*self.written.values(), *self.stored.values())
        return {name for spec in specs for name in spec.agent_secrets()}

    def webhook_keys(self, snapshot: Snapshot) -> dict[str, list[str]]:
        specs = {**self.stored, **self.written}.items()
        entries = (webhook_keys(name, spec, snapshot.secret) for name, spec in specs)
        return {name: keys for entry in entries for name, keys in entry.items()}

    def is_in_force(self, name: str) -> bool:
        return name in self.written and self.written[name] == self.stored.get(name)


async def read_pipelines(runs: Runs, installation: Installation, snapshot: Snapshot) -> Pipelines:
    found = Pipelines(await runs.specs(), await runs.unfinished())
    for name, body in snapshot.pipelines.items():
        try:
            spec = spec_of(PipelineSpec, body)
            for secret in sorted(spec.secret_names() & installation.own_secrets):
                message = f"the Secret {secret} belongs to the installation; give it its own"
                raise Refused([refusal("secret_reserved", message)])
            found.written[name] = spec
        except Refused as error:
            found.refused[name] = error
    return found


async def declare(runs: Runs, pipelines: Pipelines, fleet: Fleet) -> None:
    """A spec waits for the agents to mount its Secrets, or an old pod would fail its first run."""
    specs: dict[str, PipelineSpec | None] = dict.fromkeys(pipelines.refused)
    for name, spec in pipelines.written.items():
        is_early = spec.agent_secrets() and not fleet.has_current_secrets(AGENT)
        specs[name] = None if is_early else spec
    kept = {name: spec or pipelines.stored.get(name) for name, spec in specs.items()}
    wanted = {name: spec for name, spec in kept.items() if spec}
    if wanted != pipelines.stored or pipelines.going:
        await runs.declare(specs)
        pipelines.stored = wanted


async def open_and_cancel(runs: Runs, pipelines: Pipelines, snapshot: Snapshot) -> dict[str, Run]:
    """Opens and cancels runs as the PipelineRuns ask. Gives those not yet shown as over."""
    bodies = unfinished(snapshot)
    ids = {name: run_id_of(body) for name, body in bodies.items()}
    by_id = {run.id: run for run in await runs.get_many([*ids.values(), *pipelines.going])}
    found = {}
    for name in oldest_first(bodies):
        with contextlib.suppress(Refused, NotFound):  # its status says why it has no run
            spec, run = spec_of(PipelineRunSpec, bodies[name]), by_id.get(ids[name])
            if not (run or was_opened(bodies[name])) and pipelines.is_in_force(spec.pipeline):
                trigger = Trigger(event=spec.event, sha=spec.sha, tag=spec.tag)
                run, _ = await runs.open(spec.pipeline, trigger, OPERATOR, ids[name])
            if run:
                found[name] = run
                if spec.cancel and not run.cancelled_by:
                    await runs.cancel(run.id, f"the PipelineRun {name}")
    wanted = {run.id for run in found.values()}
    for run in by_id.values():
        if run.created_by == OPERATOR and run.id not in wanted and not run.cancelled_by:
            await runs.cancel(run.id, "the deletion of its PipelineRun")
    return found


async def with_pruned_runs(runs: Runs, snapshot: Snapshot) -> dict[str, Object]:
    """The PipelineRuns to delete, since their runs have been pruned."""
    ended = {n: b for n, b in snapshot.pipeline_runs.items() if is_over(b) and not is_applied(b)}
    kept = await runs.kept([run_id_of(body) for body in ended.values()])
    return {name: body for name, body in ended.items() if run_id_of(body) not in kept}


def unfinished(snapshot: Snapshot) -> dict[str, Object]:
    return {name: body for name, body in snapshot.pipeline_runs.items() if not is_over(body)}


def run_id_of(body: Object) -> UUID:
    """Its uid, unless its commit had a run already."""
    return UUID(body["status"].get("runId") or uid_of(body))


def was_opened(body: Object) -> bool:
    return "runId" in body["status"]


def is_over(body: Object) -> bool:
    return "conclusion" in body["status"]


def is_applied(body: Object) -> bool:
    """Whatever applied it would bring it back if we deleted it, and it would run a second time."""
    metadata = body["metadata"]
    return bool(
        APPLIED_MARKS & annotations_of(body).keys()
        or metadata.get("ownerReferences")
        or any(fields["operation"] == "Apply" for fields in metadata.get("managedFields", ()))
    )
