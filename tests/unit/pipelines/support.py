"""Short ways to write a Pipeline, and to run one in an engine that runs its steps itself."""

from memql.resources.pipeline import PipelineSpec
from tests.harness import eventually

IMPORTS = """
use pipelines.actions.{ executePipelineStep, reportPipelineProgress }
use pipelines.builtins.{ pipelineSkipStep, pipelineWorkflowFacts }
"""


def stage(name, needs=(), **steps):
    """A step is its command, or its fields."""
    listed = [
        {"name": key, **(step if isinstance(step, dict) else {"run": step})}
        for key, step in steps.items()
    ]
    return {"name": name, "needs": list(needs), "steps": listed}


def manifest(*stages, **more):
    return {"image": "localhost/memql:dev", "stages": list(stages), **more}


def recipe(body, name="mine"):
    return (
        f"{IMPORTS}\n@template\nautomation {name} {{\n  args {{ stages []object! }}\n{body}\n}}\n"
    )


def wait_for(file):
    return f"until [ -e '{file}' ]; do sleep 0.02; done"


def statuses(run):
    return {step["key"]: step["status"] for step in run["steps"]}


def codes(run):
    return {step["key"]: step.get("code") for step in run["steps"]}


class Ci:
    """The builtins, as a user of any kind of engine calls them."""

    def __init__(self, served, client=None):
        self.app = served
        self.client = client or served.client

    async def declare(self, block=None, **spec):
        spec = PipelineSpec.model_validate({"pipeline": block, **spec})
        await self.app.engine.pipelines.runs.declare({"p": spec})

    async def call(self, verb, **args):
        return await self.client.builtin(f"pipelines.pipelines{verb}", **args)

    async def start(self, **trigger):
        return await self.call("Start", pipeline="p", **trigger)

    async def show(self, run):
        return await self.call("Show", runId=run["runId"])

    async def until(self, run, holds):
        async def check():
            shown = await self.show(run)
            return holds(shown) and shown

        return await eventually(check)

    async def ended(self, run):
        return await self.until(run, lambda shown: "conclusion" in shown)

    async def run(self, block=None, **spec):
        await self.declare(block, **spec)
        return await self.ended(await self.start())

    async def rerun(self, run, **args):
        return await self.ended(await self.call("Rerun", runId=run["runId"], **args))

    async def log(self, run, key):
        text, after = "", 0
        while (page := await self.call("Log", runId=run["runId"], stepKey=key, after=after))[
            "text"
        ]:
            text, after = text + page["text"], page["next"]
        return text
