"""Pipelines and PipelineRuns that were read from files, for `memql check` and `memql dev`."""

from uuid import NAMESPACE_URL, uuid5

from memql.errors import MemqlError
from memql.language.diagnostics import Refusal, suggest
from memql.language.program import Program
from memql.pipelines import compiler
from memql.pipelines.manifest import ManifestRefused
from memql.pipelines.records import Trigger
from memql.pipelines.runs import Runs
from memql.resources.manifests import Manifests


def judge(found: Manifests, program: Program | None) -> tuple[list[Refusal], list[Refusal]]:
    """Refusals, and warnings: a PipelineRun is often kept apart from its Pipeline."""
    refusals = []
    for name, spec in found.pipelines.items():
        try:
            compiler.check(spec, program)
        except MemqlError as error:
            path = ("pipeline", *error.path) if isinstance(error, ManifestRefused) else ()
            document = found.documents["Pipeline", name]
            refusals.append(document.refusal(error.code, error.message, "spec", *path))
    warnings = [
        found.documents["PipelineRun", name].refusal(
            "pipeline_unknown",
            f"no Pipeline here is named {run.pipeline}{suggest(run.pipeline, found.pipelines)}",
            *("spec", "pipeline"),
        )
        for name, run in found.pipeline_runs.items()
        if run.pipeline not in found.pipelines
    ]
    return refusals, warnings


async def declare(found: Manifests, runs: Runs) -> None:
    """A PipelineRun opens one run, and another when anything but its `cancel` is edited."""
    await runs.declare(found.pipelines)
    for name, spec in found.pipeline_runs.items():
        if spec.pipeline in found.pipelines:
            asked = spec.model_dump(exclude={"cancel"})
            run_id = uuid5(NAMESPACE_URL, f"PipelineRun/{name} {asked}")
            trigger = Trigger.model_validate(asked)
            run, _ = await runs.open(spec.pipeline, trigger, "system:dev", run_id)
            if spec.cancel:
                await runs.cancel(run.id, f"the PipelineRun {name}")
