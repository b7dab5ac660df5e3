"""Builds something in a real pipeline run, and takes it through a release as a user would."""

from tests.harness import eventually
from tests.unit.pipelines.support import Ci, manifest, stage

COMMIT = "c0ffee" * 6 + "c0ff"
IMPORTS = """
use platform.builtins.{ awaitApproval }
use platform.releases.builtins.{
  assembleCandidate, checkDestinations, createDraft, findRun, promoteDraft, pushImage, tagImage,
  uploadAsset
}
"""


def recipe(name, body):
    return f"""
    @template
    automation {name} {{
      run := builtin findRun(pipeline: "p")
      {body}
    }}"""


async def build(app, command="true", **trigger):
    """The run keeps app.txt, sums.txt and whatever else `command` puts in out/."""
    run = f"mkdir out && cd out && echo the app > app.txt && echo the sums > sums.txt && {command}"
    ci = Ci(app)
    await ci.declare(manifest(stage("build", all={"run": run, "artifacts": ["out/*"]})))
    return await ci.ended(await ci.start(**{"sha": COMMIT, **trigger}))


class Releaser:
    def __init__(self, client):
        self.client = client

    async def create(self, recipe=None, **inputs):
        if recipe is None:
            inputs = {"pipeline": "p", "version": "v1.0.0", **inputs}
        made = await self.client.builtin("platform.createRelease", recipe=recipe, inputs=inputs)
        return await self.settled(made)

    async def call(self, verb, release):
        return await self.client.builtin(f"platform.{verb}Release", releaseId=release["id"])

    async def settled(self, release):
        async def look():
            shown = await self.call("show", release)
            return shown["status"] != "working" and shown

        return await eventually(look, timeout=60)

    async def decide(self, release, verb="approve"):
        (approval,) = release["awaiting"]
        return await self.client.builtin(f"platform.{verb}", approvalId=approval)

    async def approve(self, release):
        await self.decide(release)
        return await self.settled(release)

    async def retry(self, release):
        return await self.settled(await self.call("retry", release))


def ending(release):
    return release["status"], release.get("errorCode")
