"""A goal can do what its asker can, and only its asker sees what it found."""

import pytest
from aiohttp import web

from memql.client import Client
from memql.errors import Forbidden, NotFound
from tests.harness import eventually
from tests.scenarios.goals import (
    COUNTING,
    READING_TOOLS,
    STORE,
    admit,
    answer,
    as_file,
    asking,
    authored,
    begin,
    failure,
    kind,
    pursue,
    until,
)
from tests.servers.models import Held, calls

EXTRA = """
use common.builtins.{ ai }
use work.builtins.{ createGoal }

concept memo { text string }
query memo memos { count }

@level("fast") @templateFile("p.tmpl") prompt ponder { }

logic ponderForEver {
  for n in [1, 2, 3, 4, 5] {
    builtin ai(templateId: "ponder") on error continue
  }
  return true
}

logic delegate { return builtin createGoal(statement: "spend more") }

@handler(type="function", name="memos") tool countMemos { }
@handler(type="function", name="ponderForEver") tool think { }
@handler(type="function", name="delegate") tool handOver { }
@requiresRank("developer") @handler(type="function", name="memos") tool audit { }
@requiresAgentRole("specialist") @handler(type="function", name="memos") tool consult { }

@trigger(event="node.created", concept="v1:extra:memo")
automation follow { builtin createGoal(statement: "follow the memo up") }
"""
UNLIMITED = """
use planner.builtins.{ spineClassify, spineDraft }

@template
automation unlimited {
  builtin spineClassify()
  builtin spineDraft()
}
"""
DOMAIN = {"automations.memql": EXTRA, "p.tmpl": "Ponder."}


async def limited(app, **limits):
    made = await app.client.request(
        "POST", ("v1", "keys"), {"user": "ana", "role": "writer", **limits}
    )
    return await app.stack.enter_async_context(Client(app.url, made.result["key"]))


async def test_the_tools_offered_are_those_that_the_key_could_call(store, model):
    app = await store(extra=DOMAIN, t=UNLIMITED + STORE)

    async def offered(client):
        model.will(kind(usesData=False), "Nothing to do.")
        assert answer(await pursue(client, spine="unlimited")) == "Nothing to do."
        return set(model.offered())

    reading = {*READING_TOOLS, "countMemos", "think"}
    assert await offered(await app.client_for("bo", "reader")) == {*reading, "handOver"}
    assert await offered(await limited(app, readOnly=True)) == reading
    assert await offered(await limited(app, domains=["t"])) == {
        *READING_TOOLS,
        "placeOrder",
        "dropOrder",
    }


async def test_a_goals_content_is_its_askers_alone(store, model):
    app = await store(extra=DOMAIN)
    ana = await app.client_for("ana")
    model.will(*as_file("../run.sh"), calls("readNotes"), "Private.")
    goal = await pursue(ana, "file my notes")
    goal_id, file = goal["goalId"], goal["result"]["file"]
    assert file["name"] == "answer.md"
    assert (await ana.get("v1:work:goal", goal_id)).payload["status"] == "closed"

    seen = await app.client.builtin("work.showGoal", goalId=goal_id)
    assert seen["status"] == "succeeded" and not {"statement", "result", "progress"} & set(seen)
    with pytest.raises(Forbidden):
        await anext(app.client.artifact(file["artifactId"]))
    for other in (await app.client_for("bo"), await limited(app, domains=["extra"])):
        assert await other.builtin("work.listGoals") == []
        with pytest.raises(NotFound):
            await other.builtin("work.cancelGoal", goalId=goal_id)


async def test_a_tool_cannot_spend_outside_the_goals_budget(store, model):
    app = await store(extra=DOMAIN)
    model.will(kind(), calls("think"), "Hm.", "Hm.")
    goal = await pursue(app.client, ceilings={"maxModelCalls": 4})
    assert (failure(goal), len(model.requests)) == ("budget_exceeded", 4)

    model.will(kind(intent="task"), calls("handOver"))
    assert failure(await pursue(app.client)) == "goal_nested"


async def test_a_cost_ceiling_shortens_the_reply_and_needs_prices(store, model):
    app = await store(model.provider(params="inputCostPerMillion 0\noutputCostPerMillion 1000"))
    model.will(kind(), calls("listSoldOut"))
    goal = await pursue(app.client, ceilings={"costCeiling": 0.05})
    assert failure(goal) == "budget_exceeded" and float(goal["usage"]["cost"]) == 0.04
    assert [request["max_completion_tokens"] for request in model.requests] == [50, 30]

    await app.apply({"models": model.provider()})
    unpriced = await pursue(app.client, ceilings={"costCeiling": 5})
    assert "a costCeiling needs prices" in unpriced["error"]["message"]


async def test_revoking_the_key_stops_the_goal_before_its_next_call(store, model):
    app = await store()
    ana, reply = await app.client_for("ana"), Held(calls("placeOrder", product="kettle"))
    model.will(kind(intent="task"), reply)
    goal_id = await begin(ana)
    await reply.asked.wait()
    [key] = (await app.client.request("GET", ("v1", "keys"))).result
    await app.client.request("DELETE", ("v1", "keys", key["id"]))
    reply.released.set()
    assert (await until(app.client, goal_id))["error"] == {"code": "key_revoked"}
    assert await app.client.query("t.orders") == []


async def test_an_automations_goal_has_a_readers_authority_and_is_the_owners_to_see(store, model):
    app = await store(extra=DOMAIN)
    model.will(kind(intent="task"), calls("countMemos"), "Followed.")
    await app.client.put("v1:extra:memo", "m", {})
    [listed] = await eventually(lambda: app.client.builtin("work.listGoals"))
    assert answer(await until(app.client, listed["goalId"])) == "Followed."
    assert "placeOrder" not in model.offered()


async def test_source_reads_neither_secrets_nor_internal_fields(store, model, monkeypatch):
    monkeypatch.setenv("MEMQL_SECRETS", '{"token": "hush"}')
    app = await store()
    margins = """use t.queries.{ soldOut }
        @template automation a {
          found := query soldOut()
          return found.select(p => [p.title, p.margin ?? "hidden"])
        }"""
    model.will(*authored(margins))
    assert answer(await pursue(app.client)) == [["Copper kettle", "hidden"]]
    await admit(app.client, "tell", source='@template automation a { return secret("token") }')
    assert "hush" not in str(goal := await pursue(app.client, "tell")) and failure(goal)


async def test_a_failed_plan_is_replaced_only_if_it_has_written_nothing(store, model):
    app = await store()
    half_done = """use t.mutations.{ reorder }
        @template automation a {
          mutation reorder(productId: "kettle")
          return error("no more")
        }"""
    model.will(*authored(half_done))
    assert failure(await pursue(app.client)) == "raised"
    assert len(model.requests) == 3

    refused = half_done.replace('"kettle"', "7")
    model.will(*authored(refused), *authored(COUNTING))
    assert answer(await pursue(app.client)) == {"soldOut": 1}


async def test_a_catalog_entry_takes_the_input_and_the_askers_authority(store):
    app = await store()
    source = """use t.mutations.{ reorder }
        @template automation order {
          args { product string! }
          mutation reorder(productId: args.product)
        }"""
    statement = "order more stock from our usual supplier"
    await admit(app.client, statement, source=source)
    given = {"input": {"product": "mug"}, "spine": "reuseOnly"}
    for client, words, args in [
        (await app.client_for("bo", "reader"), statement, given),
        (app.client, f"{statement} now", given),
        (app.client, statement, {"spine": "reuseOnly"}),
        (app.client, statement, given | {"input": {"product": "mug", "amount": 3}}),
    ]:
        assert failure(await pursue(client, words, **args)) == "goal_refused"
    lacking = await pursue(app.client, statement, spine="reuseOnly")
    assert "argument product is required" in lacking["progress"][1]["detail"]
    answer(await pursue(app.client, statement, **given))
    assert [order["id"] for order in await app.client.query("t.orders")] == ["mug"]


async def test_a_webhook_tool_reaches_only_a_destination_and_a_lost_reply_asks_a_person(
    store, model, stacks, monkeypatch
):
    received = []

    async def receive(request):
        received.append(await request.json())
        return web.json_response({"sent": True}, status=502 if len(received) > 1 else 200)

    server = web.ServerRunner(web.Server(receive))
    await server.setup()
    stacks().push_async_callback(server.cleanup)
    await web.TCPSite(server, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{server.addresses[0][1]}"
    monkeypatch.setenv("MEMQL_EFFECT_DESTINATIONS", f'{{"mail": {{"url": "{url}/mail"}}}}')
    app = await store(
        mail=f"""
        @handler(type="webhook", url="\\"{url}/\\" + args.path")
        tool send {{
          path    string!
          tone    string @default("warm")
          userId  string! @autoInjected
        }}"""
    )
    ana, task = await app.client_for("ana"), kind(intent="task")

    model.will(task, calls("send", path="mail/out", userId="owner"), "Sent.")
    assert answer(await pursue(ana)) == "Sent."
    assert received == [{"path": "mail/out", "tone": "warm", "userId": "ana"}]
    assert model.told() == [{"result": {"status": 200, "body": {"sent": True}}}]
    for path, code in [("mailbox", "destination_unknown"), ("mail/../x", "http_path_invalid")]:
        model.will(task, calls("send", path=path))
        assert failure(await pursue(ana)) == code

    model.will(task, calls("send", path="mail/out"), "Sent after all.")
    approval = await asking(ana, goal_id := await begin(ana))
    [effect] = await app.client.builtin("platform.listEffects", status="uncertain")
    await app.client.builtin("platform.resolveEffect", effectId=effect["id"], happened=True)
    await ana.builtin("platform.approve", approvalId=approval["id"])
    assert (answer(await until(ana, goal_id)), len(received)) == ("Sent after all.", 2)


async def test_a_fallback_recipe_may_try_another_tool_and_a_part_is_marked_so(store, model):
    app = await store(
        mine="""
        use planner.automations.{ defaultWorkSpine }
        logic broken { return error("the index is away") }
        @handler(type="function", name="broken") tool search { }
        @handler(type="query", query="paginate(query soldOut(), 1)") tool firstSoldOut { }
        @template automation careful { automation defaultWorkSpine() }
        @template automation carefulPhases { return { workSpineToolFallback: "instead" } }
        @template automation instead { return { act: "use", tool: "firstSoldOut" } }
        """
    )
    await app.client.mutation("t.stock", id="pot", title="Teapot", stock=0)
    model.will(kind(), calls("search"), "The kettle, at least.")
    assert answer(await pursue(app.client, spine="careful")) == "The kettle, at least."
    [told] = model.told()
    assert len(told["result"]) == 1 and "incomplete" in told
