"""Checks what a manifest means, and turns it into the steps of one run."""

import posixpath
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from memql.errors import MemqlError
from memql.language.diagnostics import suggest
from memql.language.program import Program
from memql.pipelines import manifest as written
from memql.pipelines.globs import Bucket
from memql.pipelines.manifest import MAX_STEPS, NOTIFY, Manifest, ManifestRefused, Path, Stage
from memql.pipelines.steps import NOT_AFFECTED, Link, Outcome, Service, Step
from memql.pipelines.templates import Template, Workflow
from memql.resources.intervals import length
from memql.resources.pipeline import Fault, PipelineSpec, Templates


def faults(spec: PipelineSpec, program: Program) -> list[Fault]:
    """What would fail a run of the Pipeline, as far as can be told without its repository."""
    try:
        check(spec, program)
    except MemqlError as error:
        return [fault_of(error)]
    return []


def check(spec: PipelineSpec, program: Program | None) -> None:
    """Without a program, the names of templates are taken on trust."""
    manifest = None if spec.pipeline is None else read(spec.pipeline)
    if manifest:
        require_consent(manifest, manifest.stages, spec)
    if program:
        for (_, name), (_, shipped) in zip(spec.templates, Templates(), strict=True):
            Template(program, name).require_only(program.automations[shipped].args.fields)
        if manifest:
            Workflow(program, manifest.workflow)


def fault_of(error: MemqlError) -> Fault:
    if isinstance(error, ManifestRefused):
        return error.fault
    return Fault(code=error.code, message=error.message)


def read(block: Any) -> Manifest:
    """Judges every stage, whichever of them an event would run. Raises `ManifestRefused`."""
    manifest = written.parse(block)
    if sum(len(stage.steps) or 1 for stage in manifest.stages) > MAX_STEPS:
        cause = f"a pipeline may have {MAX_STEPS} steps; join some, or split it in two"
        raise ManifestRefused("pipeline_stage_invalid", ["stages"], cause)
    for fault in _faults_in(manifest):
        raise fault
    return manifest


def require_consent(manifest: Manifest, stages: Sequence[Stage], spec: PipelineSpec) -> None:
    """A manifest may ask for a secret or a channel, and only the Pipeline can grant it."""

    def refused(code: str, path: Path, name: str, field: str, scope: str) -> ManifestRefused:
        cause = f"the Pipeline does not allow {name}; add it to spec.{field}"
        return ManifestRefused(f"pipeline_{code}_not_allowed", path, cause, scope)

    for stage in stages:
        at = ("stages", manifest.stages.index(stage))
        if stage.channel and stage.channel not in spec.channels:
            raise refused("channel", (*at, "channel"), stage.channel, "channels", stage.name)
        for path, scope, step in _placed_steps(stage, at):
            if denied := [name for name in step.secrets if name not in spec.secrets]:
                raise refused("secret", (*path, "secrets"), denied[0], "secrets", scope)
            if (name := step.image_pull_secret) and name not in spec.image_pull_secrets:
                raise refused("secret", (*path, "imagePullSecret"), name, "imagePullSecrets", scope)


def stages_for(manifest: Manifest, event: str, mode: str) -> list[Stage]:
    return [stage for stage in manifest.stages if not stage.on or {event, mode} & set(stage.on)]


def compile_steps(manifest: Manifest, stages: Sequence[Stage]) -> list[Step]:
    planned = [stage.name for stage in stages]
    # A stage that needs one which this run leaves out needs what that one needed.
    needs: dict[str, set[str]] = {}
    for stage in manifest.stages:
        each = ({name} if name in planned else needs[name] for name in stage.needs)
        needs[stage.name] = set[str]().union(*each)

    steps = []
    for index, stage in enumerate(stages):
        shared: dict[str, Any] = {
            "stage": stage.name,
            "stage_index": index,
            "needs": sorted(needs[stage.name], key=planned.index),
            "run_after_failure": stage.run_after_failure,
        }
        if stage.channel:
            key, links = f"{stage.name}.{NOTIFY}", [Link(**dict(link)) for link in stage.links]
            steps.append(Step(key=key, kind="notify", channel=stage.channel, links=links, **shared))
        steps += [_command(manifest, step, shared) for step in stage.steps]
    return steps


def unaffected(manifest: Manifest, changed: Collection[str], own_file: str) -> dict[str, Outcome]:
    """By key, the skips of the steps whose bucket none of the changed paths is in."""
    select = manifest.select
    if not (select and changed) or posixpath.normpath(own_file) in changed:
        return {}
    if select.full and Bucket(select.full).has_any(changed):
        return {}
    untouched = {n for n, globs in select.buckets.items() if not Bucket(globs).has_any(changed)}
    return {
        f"{stage.name}.{step.name}": Outcome(
            status="skipped", code=NOT_AFFECTED, message=f"nothing changed in {step.when.bucket}"
        )
        for stage in manifest.stages
        for step in stage.steps
        if step.when and step.when.bucket in untouched
    }


def _command(manifest: Manifest, step: written.Step, shared: dict[str, Any]) -> Step:
    return Step(
        key=f"{shared['stage']}.{step.name}",
        kind="command",
        run=step.run,
        image=step.image or manifest.image or "",
        image_pull_secret=step.image_pull_secret,
        platform=step.platform or manifest.platform,
        services=[
            Service(name=name, **dict(manifest.services[name]))
            for name in dict.fromkeys(step.services)
        ],
        secrets=list(dict.fromkeys(step.secrets)),
        artifacts=step.artifacts,
        timeout_seconds=length(step.timeout).total_seconds(),
        memory_mib=step.memory_mib,
        cpu_milli=step.cpu_milli,
        **shared,
    )


def _faults_in(manifest: Manifest) -> Iterator[ManifestRefused]:
    earlier: list[str] = []
    for index, stage in enumerate(manifest.stages):
        at, code = ("stages", index), "pipeline_stage_invalid"
        if stage.name in earlier:
            cause = f"two stages are named {stage.name}; rename one"
            yield ManifestRefused(code, (*at, "name"), cause, stage.name)
        for need in stage.needs:
            if need not in earlier:
                cause = f"no earlier stage is named {need[:40]!r}{suggest(need, earlier)}"
                yield ManifestRefused(code, (*at, "needs"), cause, stage.name)
        earlier.append(stage.name)

        names: set[str] = set()
        for path, scope, step in _placed_steps(stage, at):
            for code, field, cause in _faults_of_step(manifest, step, names):
                yield ManifestRefused(f"pipeline_{code}", (*path, field), cause, scope)
            names.add(step.name)


def _faults_of_step(
    manifest: Manifest, step: written.Step, taken: Collection[str]
) -> Iterator[tuple[str, str, str]]:
    if step.name in taken:
        yield "step_invalid", "name", f"two steps of this stage are named {step.name}; rename one"
    if not (step.image or manifest.image):
        yield "step_invalid", "image", "give the step an image, or give the pipeline one"
    if step.when and manifest.select is None:
        yield "select_missing", "when", "declare the bucket under select.buckets"
    if step.when and manifest.select and step.when.bucket not in manifest.select.buckets:
        yield (
            "bucket_unknown",
            "when",
            _lacks("select.buckets", step.when.bucket, manifest.select.buckets),
        )
    for name in step.services:
        if name not in manifest.services:
            yield "service_unknown", "services", _lacks("services", name, manifest.services)
    for name in step.secrets:
        if name.startswith("MEMQL_"):
            yield "secret_invalid", "secrets", "names that start with MEMQL_ are the engine's own"


def _lacks(block: str, name: str, known: Collection[str]) -> str:
    return f"{block} has no {name[:40]!r}{suggest(name, known) or '; declare it there'}"


def _placed_steps(stage: Stage, at: Path) -> Iterator[tuple[Path, str, written.Step]]:
    for index, step in enumerate(stage.steps):
        yield (*at, "steps", index), f"{stage.name}/{step.name}", step
