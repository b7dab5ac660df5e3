"""The poll, against a real git server."""

import asyncio

import pytest
import yaml

from memql.runtime.admission import compile_source
from memql_operator.workloads import placed_roles
from tests.harness import eventually, program_source
from tests.servers.git import GitServer
from tests.unit.effects.support import raises
from tests.unit.pipelines.triggered import declare, finished, listed, manifest, poll

FOUNDING_EXAMPLE = """
@trigger(schedule="0 * * * * *", node="agent", lease="pipelines-poll")
automation pollPipelines {
  builtin pipelinesPoll()
}
"""


@pytest.fixture
async def git(tmp_path):
    async with GitServer(tmp_path / "served").running() as server:
        yield server


@pytest.fixture
async def app(start):
    return await start({}, secrets={"git": {"token": "the-token"}}, is_local=True)


async def test_the_first_poll_only_records_and_each_new_head_opens_one_run(app, git):
    package = {"formatVersion": 1, "name": "shop", "pipeline": manifest("grep kettle stock")}
    git.commit(files={"memql-package.yaml": yaml.safe_dump(package)})
    git.token = "the-token"
    await declare(app, shop={"source": {"url": git.url, "secretRef": {"name": "git"}}})
    assert await poll(app) == await poll(app) == []

    sha = git.commit("Stock a kettle", {"stock": "kettle"})
    await asyncio.gather(poll(app), poll(app))
    (run,) = await listed(app)
    run = await finished(app, run["runId"])
    facts = [run[key] for key in ("event", "sha", "branch", "title", "conclusion")]
    assert facts == ["push", sha, "main", "Stock a kettle", "success"]

    git.commit()
    assert len(await poll(app)) == 1
    git.git("reset", "--hard", sha)
    assert await poll(app) == []


async def test_a_commit_that_comes_before_the_first_poll_runs(app, git, db):
    git.commit()
    await declare(app, shop={"source": {"url": git.url}, "pipeline": manifest()})
    await eventually(lambda: db.pool.fetch("SELECT FROM memql.pipeline_heads"))
    sha = git.commit()
    await poll(app)
    assert [run["sha"] for run in await listed(app)] == [sha]


async def test_only_the_chosen_branch_runs_and_a_new_choice_starts_afresh(app, git):
    git.commit()
    await declare(app, shop={"source": {"url": git.url, "branch": "live"}, "pipeline": manifest()})
    with raises("pipeline_poll_failed", "has no branch live"):
        await poll(app)
    git.git("branch", "live")
    assert [run["branch"] for run in await poll(app)] == ["live"]
    git.commit()
    assert await poll(app) == []

    await declare(app, shop={"source": {"url": git.url}, "pipeline": manifest()})
    assert await poll(app) == []


async def test_a_repository_that_fails_holds_up_no_other(app, git):
    git.commit()
    sources = {
        "good": {"url": git.url},
        "gone": {"url": git.url.replace("shop", "gone")},
        "locked": {"url": git.url, "secretRef": {"name": "missing"}},
        "manual": {"url": git.url, "poll": False},
    }
    await declare(app, **{n: {"source": s, "pipeline": manifest()} for n, s in sources.items()})
    with raises("pipeline_poll_failed"):
        await poll(app)
    git.commit()
    with raises("pipeline_poll_failed", "gone: git ls-remote") as caught:
        await poll(app)
    assert "locked: the Secret missing does not exist" in caught.value.message
    assert [run["pipeline"] for run in await listed(app)] == ["good"]


async def test_a_cluster_reads_no_folder_and_polls_only_on_an_agent_for_an_author(start, git):
    git.commit()
    agent = await start({})
    await declare(agent, shop={"source": {"url": git.folder.as_uri()}})
    with raises("pipeline_poll_failed", "git_url_invalid"):
        await poll(agent)
    with raises("role_required"):
        await (await agent.client_for("ana", "writer")).builtin("pipelines.pipelinesPoll")
    with raises("pipeline_poll_misplaced"):
        await poll(await start(roles=["bff"]))


async def test_the_core_schedule_sleeps_until_a_pipeline_polls(start, db, git):
    async def make_due(name):
        await db.pool.execute(
            "INSERT INTO memql.ticks VALUES ($1, '0 * * * * *', now() - interval '1 minute') "
            "ON CONFLICT (schedule) DO UPDATE SET tick = excluded.tick",
            name,
        )

    async def fired():
        rows = await db.pool.fetch("SELECT DISTINCT name, status FROM memql.runs")
        return {name for name, status in rows if status == "succeeded"}

    git.commit()
    await make_due("pipelines.pollPipelines")
    app = await start(FOUNDING_EXAMPLE)
    await declare(app, shop={"source": {"url": git.url, "poll": False}})
    await make_due("t.pollPipelines")
    assert await eventually(fired) == {"t.pollPipelines"}
    assert not await db.pool.fetch("SELECT FROM memql.runs WHERE name LIKE 'pipelines.%'")

    await declare(app, shop={"source": {"url": git.url}})

    async def both_fired():
        return await fired() == {"t.pollPipelines", "pipelines.pollPipelines"}

    await eventually(both_fired)


async def test_a_sleeping_schedule_is_not_overdue(start, git):
    async def is_watched():
        async with bff.http.get("/metrics") as response:
            return (
                'schedule_overdue_seconds{name="pipelines.pollPipelines"}' in await response.text()
            )

    bff = await start({}, roles=["bff"])
    assert not await is_watched()
    await declare(bff, shop={"source": {"url": git.url}})
    await eventually(is_watched)


def test_only_a_bundles_own_schedule_asks_for_an_agent():
    assert placed_roles(compile_source(program_source({}))) == set()
    assert placed_roles(compile_source(program_source(FOUNDING_EXAMPLE))) == {"agent"}
