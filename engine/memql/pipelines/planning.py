"""Settles what a run is before its first step: the commit, the manifest there, and its steps."""

import asyncio
from typing import Final

from memql.errors import Invalid
from memql.language.program import Program
from memql.language.scope import Ambient
from memql.language.values import Payload
from memql.pipelines import compiler
from memql.pipelines.credentials import SecretLookup
from memql.pipelines.journal import Journal
from memql.pipelines.manifest import Manifest
from memql.pipelines.records import Plan, Run, Trigger
from memql.pipelines.runs import Runs
from memql.pipelines.source.access import repository_of
from memql.pipelines.source.git import Repository
from memql.pipelines.source.package import read_package
from memql.pipelines.steps import PASSED_EARLIER, Outcome, Step
from memql.pipelines.templates import Pinned, Template
from memql.resources.pipeline_source import Source

MAX_READING: Final = 4
"""Repositories at once. Each costs a few git processes."""


class Planner:
    def __init__(self, runs: Runs, ambient: Ambient, secrets: SecretLookup, is_local: bool) -> None:
        self._runs = runs
        self._ambient = ambient
        self._secrets = secrets
        self._is_local = is_local
        self._reading = asyncio.Semaphore(MAX_READING)

    async def plan(self, journal: Journal, program: Program) -> None:
        """Raises the `MemqlError` that fails the run: a refusal must not look like a pass."""
        spec, event = journal.run.spec, journal.run.trigger.event
        mode = await self._ask(program, spec.templates.mode, {"event": event})
        if mode not in ("affected", "full"):
            message = f"{spec.templates.mode} gives no mode, affected or full, for {event}"
            raise Invalid("pipeline_event_unknown", message)

        name = ""
        skips: dict[str, Outcome] = {}
        if spec.source:
            async with self._reading:
                name, manifest, skips = await self._read(journal, spec.source, mode)
        else:
            manifest = compiler.read(spec.pipeline)
        stages = compiler.stages_for(manifest, event, mode)
        compiler.require_consent(manifest, stages, spec)
        steps = compiler.compile_steps(manifest, stages)
        notifies = any(step.kind == "notify" for step in steps)
        pinned = Pinned(program, manifest.workflow, spec.templates, notifies)

        run = journal.run
        facts = {"eventName": event, "sha": run.trigger.sha, "tag": run.trigger.tag}
        plan = Plan(
            name=name or run.pipeline,
            mode=mode,
            version=await self._ask(program, spec.templates.version, facts),
            workflow=pinned.workflow.name,
            fingerprint=pinned.fingerprint,
        )
        if run.carries:
            skips |= _carried(await self._runs.get(run.carries), run, plan, steps)
        await journal.plan(plan, steps, skips)

    async def _read(
        self, journal: Journal, source: Source, mode: str
    ) -> tuple[str, Manifest, dict[str, Outcome]]:
        repository = await repository_of(source, self._secrets, self._is_local)
        trigger = await _identified(journal.run.trigger, source, repository)
        await journal.identify(trigger)
        assert trigger.sha
        name, block = "", journal.run.spec.pipeline
        if block is None:
            content = await repository.file_at(trigger.sha, source.path)
            name, block = await asyncio.to_thread(read_package, content, source.path)
        manifest = await asyncio.to_thread(compiler.read, block)
        if mode != "affected" or manifest.select is None:
            return name, manifest, {}
        base = trigger.base or (await repository.head(source.branch)).sha
        changed = await repository.changed(base, trigger.sha) or []
        skips = await asyncio.to_thread(compiler.unaffected, manifest, changed, source.path)
        return name, manifest, skips

    async def _ask(self, program: Program, template: str, facts: Payload) -> str:
        answer = await Template(program, template).run(facts, self._ambient) or ""
        if not (isinstance(answer, str) and answer.isprintable() and len(answer) <= 255):
            raise Invalid("pipeline_executor_error", f"{template} must give one short line of text")
        return answer


async def _identified(trigger: Trigger, source: Source, repository: Repository) -> Trigger:
    sha, branch = trigger.sha, trigger.branch
    if sha is None and trigger.tag:
        sha = await repository.tag(trigger.tag)
    if sha is None:
        head = await repository.head(branch or source.branch)
        sha, branch = head.sha, head.branch or None
    title = trigger.title or (await repository.title(sha))[:200]
    return trigger.model_copy(update={"sha": sha, "branch": branch, "title": title})


def _carried(earlier: Run, run: Run, plan: Plan, steps: list[Step]) -> dict[str, Outcome]:
    """A command's pass holds again only for the very same command, commit, mode and version."""
    before = earlier.plan and (earlier.trigger.sha, earlier.plan.mode, earlier.plan.version)
    if before != (run.trigger.sha, plan.mode, plan.version):
        return {}
    return {
        record.step.key: Outcome(
            status="skipped",
            code=PASSED_EARLIER,
            message=f"it passed before attempt {run.attempt}",
            artifacts=record.outcome.artifacts,
        )
        for record in earlier.steps
        if record.step.kind == "command" and record.step in steps and record.outcome
        if record.outcome.status == "succeeded" or record.outcome.code == PASSED_EARLIER
    }
