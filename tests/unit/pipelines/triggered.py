"""What the tests of triggers and reports share."""

from memql.resources.pipeline import PipelineSpec
from tests.unit.pipelines import support
from tests.unit.pipelines.support import Ci, stage

QUICK_REQUESTS = {"MEMQL_PIPELINE_ALLOW_LOOPBACK": "true", "MEMQL_PIPELINE_REQUEST_SECONDS": "2"}


def manifest(command="true", *more_stages):
    return support.manifest(stage("test", unit=command), *more_stages)


async def declare(app, **specs):
    models = {name: PipelineSpec.model_validate(spec) for name, spec in specs.items()}
    await app.engine.pipelines.runs.declare(models)


async def poll(app):
    """Gives the runs that it opened."""
    return [await shown(app, run_id) for run_id in await Ci(app).call("Poll")]


async def shown(app, run_id):
    return await Ci(app).show({"runId": run_id})


async def listed(app):
    return await Ci(app).call("List")


async def finished(app, run_id):
    return await Ci(app).ended({"runId": run_id})
