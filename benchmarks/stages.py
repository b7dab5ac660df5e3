"""What a pipeline adds to each stage, over a script that creates the same Jobs one by one.

The script is as quick as one can be: it holds a connection to the API server, and goes on as soon
as a command has ended, without waiting for the Job to be marked complete or cleaning up.
"""

import asyncio
import contextlib
import json
import re
import statistics
import subprocess
import time
from collections.abc import AsyncIterator, Callable
from typing import Any, Final, TypeAlias

import aiohttp

from tests.e2e.cluster.pipelines import pipeline
from tests.e2e.cluster.site import Site, resource

Object: TypeAlias = dict[str, Any]

STAGES: Final = 8
ROUNDS: Final = 3
JOBS: Final = "apis/batch/v1/namespaces/{}/jobs"
PODS: Final = "api/v1/namespaces/{}/pods"
RUNS: Final = "apis/memql.io/v1alpha1/namespaces/{}/pipelineruns"


class Api:
    def __init__(self, http: aiohttp.ClientSession, namespace: str) -> None:
        self._http = http
        self._namespace = namespace

    async def create(self, path: str, body: Object) -> str:
        async with self._http.post(path.format(self._namespace), json=body) as response:
            return str((await response.json())["metadata"]["name"])

    async def first(self, path: str, test: Callable[[Object], object], **selectors: str) -> Object:
        query = {"watch": "true", "resourceVersion": "0", **selectors}
        async with self._http.get(path.format(self._namespace), params=query) as response:
            while not test(found := json.loads(await response.content.readline())["object"]):
                pass
            return dict(found)


@contextlib.asynccontextmanager
async def api_of(site: Site) -> AsyncIterator[Api]:
    command = ("kubectl", "proxy", "--port=0")
    with subprocess.Popen(command, env=site.cluster.env, stdout=subprocess.PIPE) as proxy:
        try:
            address = re.search(rb"127\S+", proxy.stdout.readline())[0].decode()
            async with aiohttp.ClientSession(f"http://{address}", raise_for_status=True) as http:
                yield Api(http, site.namespace)
        finally:
            proxy.terminate()


async def by_pipeline(api: Api) -> float:
    """From creating the PipelineRun until its status has the conclusion."""
    body = resource("PipelineRun", "", spec={"pipeline": "stages"})
    started = time.perf_counter()
    name = await api.create(RUNS, body | {"metadata": {"generateName": "stages-"}})
    run = await api.first(
        RUNS, lambda run: "conclusion" in run["status"], fieldSelector=f"metadata.name={name}"
    )
    assert run["status"]["conclusion"] == "success", run["status"]
    return time.perf_counter() - started


async def directly(api: Api, pod: Object) -> float:
    def has_passed(pod: Object) -> bool:
        states = (one["state"] for one in pod["status"].get("containerStatuses", ()))
        return any(state.get("terminated", {}).get("exitCode") == 0 for state in states)

    job = {"metadata": {"generateName": "direct-"}, "spec": {"template": {"spec": pod}}}
    started = time.perf_counter()
    for _ in range(STAGES):
        name = await api.create(JOBS, job)
        await api.first(PODS, has_passed, labelSelector=f"job-name={name}")
    return time.perf_counter() - started


async def seconds_per_stage(site: Site) -> tuple[float, float]:
    """By a pipeline and directly: the medians of rounds that take turns."""
    site.apply(pipeline("stages", {f"stage{n}": {"step": "true"} for n in range(STAGES)}))
    site.settled("pipeline/stages")
    async with api_of(site) as api:
        job, _ = await asyncio.gather(api.first(JOBS, bool), by_pipeline(api))
        pod = job["spec"]["template"]["spec"]
        rounds = [(await by_pipeline(api), await directly(api, pod)) for _ in range(ROUNDS)]
    site.kubectl("delete", "pipelineruns,pipelines,jobs", "--all")
    ours, direct = (statistics.median(times) / STAGES for times in zip(*rounds, strict=True))
    return ours, direct
