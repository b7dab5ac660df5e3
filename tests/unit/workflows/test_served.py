"""Workflows as a user meets them: through the API and `memql run`."""

import pytest

from memql.errors import MemqlError
from tests.harness import eventually

SHOP = """
@origin("erp")
concept product { title string }
concept note { text string }

mutation product rename { insert { id: "p", title: "mine" } }
mutation note jot { insert { id: "n", text: "hello" } }

@template
automation report {
  jotted := mutation jot()
  mutation rename() on error continue
  return jotted
}

@trigger(on=note.created)
automation overwrite { mutation rename() }
"""
ERP = {"erp": {"type": "http", "http": {"baseUrl": "http://127.0.0.1:1", "domains": []}}}


@pytest.fixture
async def app(start):
    return await start(SHOP, connectors=ERP, roles=["bff"])


async def test_neither_the_system_nor_a_users_automation_gets_past_the_mirror_guard(app):
    ada = await app.client_for("ada")
    source = """
    use t.mutations.{ jot, rename }
    @trigger(schedule="* * * * * *")
    automation mine {
      mutation jot()
      mutation rename()
    }"""
    await ada.builtin("platform.installAutomation", source=source)
    for client, name in [(ada, "mine"), (app.client, "overwrite")]:
        run, *_ = await eventually(
            lambda c=client, n=name: c.builtin("platform.listRuns", name=n, status="failed")
        )
        assert (run["error"]["code"], run["error"]["origin"]) == ("mirror_write_refused", "erp")
    audited = await app.client.query("platform.auditEvents", action="mirror_write_refused")
    assert {row["payload"]["actorId"] for row in audited} == {"ada", "system:automation:overwrite"}
    async with app.http.get("/metrics") as response:
        assert 'memql_runs_total{name="t.overwrite",status="failed"}' in await response.text()


async def test_the_command_lists_and_shows_a_run_step_by_step(app):
    assert (await app.client.automation("t.report"))["id"] == "n"
    [run] = (await app.cli("run", "list", "--name", "report", "--json")).json
    assert (run["name"], run["status"]) == ("t.report", "succeeded")
    shown = (await app.cli("run", "show", run["id"])).out.splitlines()
    assert shown[-2].split()[2:] == ["mutation", "t.jot", "succeeded", "v1:t:note:n"]
    assert shown[-1].endswith("[mirror_write_refused]")
    refused = await app.cli("run", "cancel", run["id"])
    assert (refused.code, "run_finished" in refused.err) == (1, True)


async def test_runs_come_in_pages_and_a_bad_id_is_refused(app):
    for _ in range(3):
        await app.client.automation("t.report")
    runs = await app.client.builtin("platform.listRuns", name="t.report")
    page = {"name": "t.report", "limit": 1, "before": runs[0]["id"]}
    assert await app.client.builtin("platform.listRuns", **page) == runs[1:2]
    with pytest.raises(MemqlError, match="run_unknown"):
        await app.client.builtin("platform.showRun", runId="'; --")
