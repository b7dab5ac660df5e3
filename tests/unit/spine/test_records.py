"""What goals store is erased with a row, and pruned with their runs."""

from datetime import timedelta

from memql.spine.goals import any_kept
from tests.dumps import tables_holding
from tests.scenarios.goals import admit, answer, as_file, asking, begin, kind, pursue, until
from tests.servers.models import Held, calls

TABLES = ("goals", "budgets", "model_calls", "catalog")


async def filed(client, model):
    model.will(*as_file(), calls("listSoldOut"), "A pot of reddish metal is gone.")
    return await pursue(client, "write about the Copper kettle")


async def status_of_file(app, goal):
    await app.engine.artifact_service.sweep()
    artifact_id = goal["result"]["file"]["artifactId"]
    return (await app.client.builtin("platform.showArtifact", artifactId=artifact_id))["status"]


async def test_erasing_a_row_takes_it_out_of_goals_even_in_other_words(store, model):
    app = await store()
    finished = await filed(app.client, model)
    model.will(kind(usesData=False), "Hello.")
    unrelated = await pursue(app.client, "say hello")
    await admit(app.client, "is the Copper kettle sold out", template="soldOutTitles")
    model.will(kind(), calls("listSoldOut"), late := Held("The reddish metal one."))
    going = await begin(app.client, "look again")
    await late.asked.wait()

    assert (await app.cli("erase", "v1:t:product", "kettle", "--yes")).code == 0
    late.released.set()

    assert (await until(app.client, going))["error"]["code"] == "row_erased"
    for said in ("Copper kettle", "reddish"):
        assert not await tables_holding(app.db.url, said)
    assert await status_of_file(app, finished) == "retired"
    assert answer(await until(app.client, unrelated["goalId"])) == "Hello."


async def test_a_goal_goes_with_its_run_and_one_that_waits_stays(store, model):
    app = await store()
    finished = await filed(app.client, model)
    await app.client.builtin("work.proposeAutomation", statement="go", template="soldOutTitles")
    model.will(kind(intent="task"), calls("dropOrder", productId="kettle"))
    await asking(app.client, await begin(app.client))

    async def prune():
        await app.engine.workflows._history.prune(timedelta())
        await app.engine.spine.prune(timedelta())
        return [await app.db.pool.fetchval(f"SELECT count(*) FROM memql.{t}") for t in TABLES]

    assert await prune() == [1, 1, 2, 0]
    assert await status_of_file(app, finished) == "retired"

    [waiting] = await app.client.builtin("work.listGoals", status="waiting")
    await app.client.builtin("platform.cancelRun", runId=waiting["runId"])
    assert await prune() == [0, 0, 0, 0] and not await any_kept(app.db)
    assert await app.client.builtin("platform.listApprovals", status="pending") == []
