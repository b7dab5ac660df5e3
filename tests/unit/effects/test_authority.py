"""Who may cause an effect, and who may see and resolve one."""

import asyncio
import sys

from tests.harness import eventually
from tests.unit.effects.support import effects, only_effect, raises


async def test_every_capability_is_closed_by_default(engine):
    app = await engine()
    with raises("files_closed"):
        await app.client.automation("t.readText", path="README.md")
    with raises("script_unknown"):
        await app.client.automation("t.runScript", script="true")
    with raises("destination_unknown"):
        await app.client.automation("t.fetch", destination=app.url)


async def test_a_reader_can_cause_no_write(engine, service):
    app = await engine(destinations=service.destinations())
    reader = await app.client_for("rae", "reader")
    await reader.automation("t.fetch", destination="api", allowStatus=[404])
    with raises("role_required"):
        await reader.automation("t.send", destination="api")
    assert service.written == []


async def test_a_users_own_automation_needs_a_grant_even_through_an_installed_one(engine, service):
    app = await engine(
        destinations=service.destinations(), user_grants={"ana": ["http.request:api"]}
    )
    for user in ("ana", "bob"):
        source = f"""
            use t.automations.{{ send }}
            @trigger(schedule="* * * * * *")
            automation mine {{
              automation send(destination: "api", path: "/{user}") on error continue
              automation send(destination: "once", path: "/{user}")
            }}"""
        client = await app.client_for(user, "developer")
        await client.builtin("platform.installAutomation", source=source)
        failed = await eventually(
            lambda own=client: own.builtin("platform.listRuns", name="mine", status="failed")
        )
        assert failed[0]["error"]["code"] == "capability_not_granted"
    assert set(service.written) == {"/v1/ana"}


async def test_only_an_owner_sees_effects_and_adds_workers(engine):
    developer = await (await engine()).client_for("dev", "developer")
    for name, args in {
        "listEffects": {},
        "showEffect": {"effectId": "x"},
        "resolveEffect": {"effectId": "x", "happened": True},
        "addWorker": {"name": "x", "capabilities": [], "tokenSha256": "0" * 64},
        "listWorkers": {},
        "removeWorker": {"name": "x"},
    }.items():
        with raises("role_required"):
            await developer.builtin(f"platform.{name}", **args)


async def test_an_owner_resolves_an_uncertain_effect_once_and_on_the_record(engine, service):
    app = await engine(destinations=service.destinations())
    service.upsets["/v1/a"] = ["drop after"]
    with raises("effect_uncertain") as caught:
        await app.client.automation("t.send", destination="api", path="/a")
    effect_id = caught.value.details["effect"]

    assert "POST api/a" in (await app.cli("effect", "list", "--status", "uncertain")).out
    assert (await app.cli("effect", "resolve", effect_id)).code == 2
    await app.cli("effect", "resolve", effect_id, "--happened", "--result", '{"id": 7}')
    effect = await only_effect(app, "succeeded")
    assert (effect["result"], effect["resolvedBy"]) == ({"id": 7}, "owner")
    with raises("effect_not_uncertain"):
        await app.client.builtin("platform.resolveEffect", effectId=effect_id, happened=False)
    (event,) = await app.client.query("platform.auditEvents", action="effect_resolved")
    assert event["payload"]["rowId"] == effect_id


async def test_an_operation_goes_on_from_how_it_was_resolved(engine, service):
    app = await engine(destinations=service.destinations())
    owner = await app.engine.keys.authenticate("the-owner-key")

    def send(path):
        arguments = {"destination": "api", "path": path}
        return app.engine.effects.perform(
            "http.request", arguments, operation=path, actor=owner, surface=None
        )

    service.upsets.update({"/v1/done": ["drop after"], "/v1/not": ["drop before"]})
    await asyncio.gather(send("/done"), send("/not"), return_exceptions=True)
    for effect in await effects(app, status="uncertain"):
        found = {"happened": True, "result": "seen"} if "done" in effect["target"] else {}
        await app.client.builtin(
            "platform.resolveEffect", effectId=effect["id"], **{"happened": False, **found}
        )
    assert await send("/done") == "seen"
    assert (await send("/not"))["status"] == 201
    assert service.written == ["/v1/done", "/v1/not"]


async def test_an_engine_loads_no_heavy_library_before_it_needs_it():
    heavy = {"grpc", "cryptography", "openai", "obstore"}
    check = f"import sys, memql.cli.main, memql.api.server; assert not {heavy} & {{*sys.modules}}"
    assert await (await asyncio.create_subprocess_exec(sys.executable, "-c", check)).wait() == 0
