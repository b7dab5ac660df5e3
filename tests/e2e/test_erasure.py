"""`memql erase`: afterwards, a dump of the database holds no trace of the row's content."""

import asyncio
import os
import subprocess
import sys
from datetime import timedelta

import pytest

from memql.errors import Forbidden, Invalid, MemqlError, NotFound
from memql.language.concepts import Retention
from memql.store import retention
from tests.dumps import tables_holding
from tests.harness import OWNER_KEY, eventually
from tests.unit.effects.support import Service

PERSON, TRACE = "v1:t:person", "quillfeather"
SOURCE = """
use platform.builtins.{ claimCooldown }

@rowAuthz(owner="keeper", clusterOwner)
concept person { keeper string!  email string!  city string }
concept gone { personId string! }

@row
shape person contact { email }
query person contacts {
  args { city string! }
  filter row => row.city == args.city
  shape contact
}
mutation gone noteGone {
  args { personId string! }
  insert { args.personId }
}
action tell {
  args { path string!  email string! }
  capability http.request(destination: "api", path: args.path, body: args.email)
}

@trigger(event="node.created", concept="v1:t:person")
automation welcome {
  args { email string! }
  builtin claimCooldown(name: "welcome", key: args.email, seconds: 3600)
  action tell(path: "/welcome", email: args.email)
  publish "person.welcomed" { address: args.email }
}
@trigger(event="person.welcomed")
automation repeat {
  args { address string! }
  action tell(path: "/repeat", email: args.address)
  return "welcomed " + args.address
}
@trigger(event="node.deleted", concept="v1:t:person")
automation mourn {
  args { id string! }
  mutation noteGone(personId: args.id)
}
@template
automation writeTo {
  args { city string!  path string! }
  found := query contacts(city: args.city)
  for one in found {
    action tell(path: args.path, email: one.email)
  }
  return found
}
"""


@pytest.fixture
async def service():
    async with Service().running() as service:
        yield service


@pytest.fixture
async def app(start, service, monkeypatch):
    monkeypatch.setenv("MEMQL_EFFECT_DESTINATIONS", service.destinations())
    return await start(SOURCE, roles=["bff"])


async def succeeded(app, name, count):
    async def check():
        runs = await app.client.builtin("platform.listRuns", name=name, status="succeeded")
        return len(runs) == count

    await eventually(check)


async def test_a_dump_holds_no_trace_of_an_erased_row(app, service, database_url):
    alice = await app.client_for("alice")
    await alice.put(PERSON, "p1", {"email": f"first.{TRACE}@example.com", "city": "Oslo"})
    await alice.put(PERSON, "p1", {"email": f'"zoë_100%".{TRACE}@example.com'})
    await alice.put(PERSON, "p2", {"email": "bystander@example.com", "city": "Bergen"})
    await succeeded(app, "repeat", 3)
    await retention.sweep(app.store, app.store.concept(PERSON), Retention(timedelta(), True, True))
    await app.client.automation("t.writeTo", city="Oslo", path="/done")
    service.upsets["/v1/slow"] = ["hang before"]
    going = asyncio.ensure_future(app.client.automation("t.writeTo", city="Oslo", path="/slow"))
    await eventually(lambda: service.held)
    cursor = (await alice.changes(PERSON)).cursor
    everywhere = {PERSON, "versions", "archived_versions", "runs", "steps", "effects", "claims"}
    assert await tables_holding(database_url, TRACE) == everywhere
    bystanders = await tables_holding(database_url, "bystander")

    erased = await app.cli("erase", PERSON, "p1", "--yes", "--json")

    assert erased.code == 0, erased.err
    with pytest.raises(MemqlError, match="row_erased"):
        await going
    await succeeded(app, "mourn", 1)
    assert await tables_holding(database_url, TRACE) == set()
    assert await tables_holding(database_url, "bystander") == bystanders
    assert (erased.json["versions"], len(erased.json["cancelledRuns"])) == (2, 1)
    [tombstone] = (await alice.changes(PERSON, cursor)).result
    assert (tombstone.id, tombstone.version, tombstone.retired) == ("p1", 3, True)
    [audited] = await app.client.query("platform.auditEvents", action="row_erased")
    assert (audited["payload"]["actorId"], audited["payload"]["rowId"]) == ("owner", "p1")


async def test_the_runs_that_had_an_erased_row_can_still_be_shown(app):
    await app.client.put(PERSON, "p1", {"email": f"{TRACE}@example.com"})
    await succeeded(app, "repeat", 1)
    await app.client.builtin("platform.erase", conceptId=PERSON, rowId="p1")
    for name in ("welcome", "repeat"):
        [run] = await app.client.builtin("platform.listRuns", name=name)
        shown = await app.client.builtin("platform.showRun", runId=run["id"])
        assert shown["steps"]
        assert TRACE not in str(shown)


async def test_a_run_is_cancelled_only_if_what_it_holds_came_from_the_row(
    app, service, database_url
):
    service.upsets["/v1/repeat"] = ["hang before"] * 3
    for row_id, email in [("p1", TRACE), ("p2", "person 1"), ("p3", "person 10")]:
        await app.client.put(PERSON, row_id, {"email": email})
    await eventually(lambda: len(service.held) == 3)
    await succeeded(app, "welcome", 3)

    first = await app.client.builtin("platform.erase", conceptId=PERSON, rowId="p1")
    second = await app.client.builtin("platform.erase", conceptId=PERSON, rowId="p2")

    assert await tables_holding(database_url, TRACE) == set()
    assert (len(first["cancelledRuns"]), second["cancelledRuns"]) == (1, [])
    assert second["runs"] == 1, "another row holds its value, so only its id can find it"
    for run in await app.client.builtin("platform.listRuns", status="running"):
        await app.client.builtin("platform.cancelRun", runId=run["id"])


async def test_events_that_are_still_waiting_go_too(start, database_url):
    app = await start(SOURCE, roles=["drain"])  # a role that starts no runs
    owner = await app.engine.keys.authenticate(OWNER_KEY)
    for row_id, email in [("p1", TRACE), ("p2", "bystander")]:
        await app.store.put(PERSON, row_id, {"email": email}, owner)
    assert "events" in await tables_holding(database_url, TRACE)

    await app.engine.sync.builtins["erase"]({"conceptId": PERSON, "rowId": "p1"}, owner)

    assert await tables_holding(database_url, TRACE) == set()
    assert "events" in await tables_holding(database_url, "bystander")


async def test_it_asks_first_and_is_for_owners(app):
    def answer(text):
        command = [sys.executable, "-m", "memql", "erase", PERSON, "p1"]
        env = os.environ | {"MEMQL_URL": app.url, "MEMQL_KEY": OWNER_KEY}
        return subprocess.run(command, input=text, env=env, capture_output=True, text=True)

    developer = await app.client_for("dev", "developer")
    await developer.put(PERSON, "p1", {"email": "a@example.com"})
    with pytest.raises(Forbidden, match="role_required"):
        await developer.builtin("platform.erase", conceptId=PERSON, rowId="p1")
    with pytest.raises(NotFound, match="row_not_found"):
        await app.client.builtin("platform.erase", conceptId=PERSON, rowId="p9")
    with pytest.raises(Invalid, match="not_erasable"):
        await app.client.builtin("platform.erase", conceptId="v1:identity:user", rowId="dev")

    unanswered = await asyncio.to_thread(answer, "")
    assert (unanswered.returncode, "--yes" in unanswered.stderr) == (1, True)
    assert await developer.get(PERSON, "p1")

    assert (await asyncio.to_thread(answer, "y\n")).stdout.startswith("Erased p1 of")
    with pytest.raises(NotFound):
        await developer.get(PERSON, "p1")
