from uuid import uuid4

import pytest

from memql.pipelines.runs import Runs
from memql.store.hints import Hints
from memql_operator.fleet import Fleet
from memql_operator.pipeline_status import run_status
from memql_operator.pipelines import declare, is_applied, open_and_cancel, read_pipelines
from memql_operator.workloads import Renderer
from tests.unit.operator.objects import resource, snapshot

NOW = "2026-01-01T00:00:00Z"
MANIFEST = {"image": "python:3", "stages": [{"name": "a", "steps": [{"name": "b", "run": "c"}]}]}
CHECKS = resource("checks", {"pipeline": MANIFEST})
SOURCE = {"url": "https://git.example/shop.git", "secretRef": {"name": "git.login"}}


def pipeline_run(name, status=None, **spec):
    body = resource(name, {"pipeline": "checks", **spec}, status)
    body["metadata"]["uid"] = str(uuid4())
    return body


@pytest.fixture
def runs(db):
    return Runs(db, Hints(db))


@pytest.fixture
def reconcile(runs, installation, release):
    """One pass, which writes each PipelineRun's status into it."""

    async def reconcile(*bodies, pipelines=(CHECKS,), pods=()):
        seen = snapshot(pipelines=pipelines, pipeline_runs=bodies, pods=pods)
        found = await read_pipelines(runs, installation, seen)
        agent = Renderer(installation, release, {}, found.agent_secrets()).engine("agent")
        fleet = Fleet(installation, seen, {"acme-agent": agent}, {}, [], {}, {})
        await declare(runs, found, fleet)
        opened = await open_and_cancel(runs, found, seen)
        for name, body in seen.pipeline_runs.items():
            status = run_status(body, opened.get(name), found, fleet, NOW)
            body["status"] = status.model_dump(mode="json", exclude_none=True)
        return agent

    return reconcile


async def test_a_run_is_opened_once_even_if_its_status_was_never_written(reconcile, runs):
    body = pipeline_run("one")
    await reconcile({**body})
    await reconcile(body)
    assert [str(run_id) for run_id in await runs.unfinished()] == [body["status"]["runId"]]


async def test_a_shared_run_is_cancelled_only_when_its_last_pipeline_run_goes(reconcile, runs):
    first, second = pipeline_run("one", sha="a" * 40), pipeline_run("two", sha="a" * 40)
    await reconcile(first, second)
    [run_id] = await runs.unfinished()
    await reconcile(second)
    assert (await runs.get(run_id)).cancelled_by is None
    await reconcile()
    assert (await runs.get(run_id)).cancelled_by == "the deletion of its PipelineRun"


async def test_a_run_that_the_database_has_lost_fails_and_is_not_opened_again(reconcile, runs):
    body = pipeline_run("one", {"runId": str(uuid4()), "phase": "in_progress"})
    await reconcile(body)
    assert body["status"]["conclusion"] == "failure"
    assert await runs.unfinished() == []


async def test_a_spec_waits_until_no_agent_lacks_its_secret(reconcile, runs):
    def pod(agent):
        metadata = {**agent["spec"]["template"]["metadata"], "name": "agent-1"}
        return {"metadata": metadata, "status": {}}

    old, body = pod(await reconcile()), pipeline_run("one")
    cloning = [resource("checks", {"source": SOURCE})]
    new = pod(await reconcile(body, pipelines=cloning, pods=[old]))
    assert (await runs.specs())["checks"].source is None
    assert "runId" not in body["status"]

    await reconcile(body, pipelines=cloning, pods=[new])
    [run] = await runs.get_many(await runs.unfinished())
    assert run.spec.source.url == SOURCE["url"]


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ({"managedFields": [{"operation": "Update"}]}, False),
        ({"managedFields": [{"operation": "Apply"}]}, True),
        ({"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"}}, True),
        ({"annotations": {"meta.helm.sh/release-name": "shop"}}, True),
    ],
)
def test_what_a_tool_applied_is_told_from_what_was_only_created(metadata, expected):
    assert is_applied({"metadata": metadata}) is expected
