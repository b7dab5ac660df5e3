"""Pipelines on a site: declaring one, starting a run, and reading what became of it."""

import json
import subprocess
import sys
from dataclasses import dataclass

from tests.e2e.cluster.site import IMAGE, Site, resource, until


def pipeline(name, stages, manifest=None, **spec):
    """`stages` maps each name to its steps, and each step's name to its command or its fields."""

    def step(name, given):
        return {"name": name, **({"run": given} if isinstance(given, str) else given)}

    listed = [
        {"name": stage, "steps": [step(*each) for each in steps.items()]}
        for stage, steps in stages.items()
    ]
    block = {"image": IMAGE, "stages": listed, **(manifest or {})}
    return resource("Pipeline", name, spec={"pipeline": block, **spec})


def start(site, name, pipeline=None):
    body = resource("PipelineRun", name, spec={"pipeline": pipeline or name})
    site.kubectl("create", "-f-", input=json.dumps(body))
    return Run(site, name)


def memql(site, *arguments):
    with site.forwarded(f"{site.release}-api", 8080) as url:
        owner = {"MEMQL_URL": url, "MEMQL_KEY": site.secret(f"{site.release}-owner", "key")}
        command = (sys.executable, "-m", "memql", *arguments)
        return subprocess.run(command, env=site.cluster.env | owner, text=True, capture_output=True)


@dataclass
class Run:
    site: Site
    name: str

    @property
    def status(self):
        return self.site.get("pipelinerun", self.name)["status"]

    @property
    def steps(self):
        return {step["key"]: step for step in self.status.get("steps", ())}

    def finished(self):
        wait = ("wait", f"pipelinerun/{self.name}", "--for=condition=Finished", "--timeout=2m")
        self.site.kubectl(*wait)
        return self.status

    def shown(self):
        """With what a status leaves out."""
        run = memql(self.site, "pipeline", "show", self.status["runId"], "--json")
        return {step["key"]: step for step in json.loads(run.stdout)["steps"]}

    def log(self, key):
        return memql(self.site, "pipeline", "logs", self.status["runId"], key).stdout

    def pod(self):
        """Waits until its one step runs."""
        until(lambda: any("startedAt" in step for step in self.steps.values()))
        [pod] = self.leftovers("pods")
        return pod

    def leftovers(self, kinds):
        return self.site.get(kinds, "-l", f"memql.io/run={self.status['runId']}")["items"]
