import asyncio
import json
import socket
from decimal import Decimal

import pytest
from aiohttp import web

from memql.effects.settings import EffectSettings
from memql.settings import read_settings
from tests.harness import eventually, free_port
from tests.unit.effects.support import TOKEN, Service, effects, everything_stored, raises


@pytest.fixture
async def app(engine, service):
    return await engine(destinations=service.destinations(allowHeaders=["X-Trace"]))


def call(app, name, path, destination="api", **args):
    return app.client.automation(f"t.{name}", destination=destination, path=path, **args)


async def test_a_request_carries_the_credentials_and_keeps_text_as_text(app, service):
    body, query = {"cents": Decimal("0.10000000000000000001")}, {"q": "a&b=c", "n": 2}
    reply = await call(app, "send", "/a b/é?#%", body=body, query=query, headers={"x-trace": "7"})
    assert reply == {"status": 201, "body": {"wrote": '{"cents":0.10000000000000000001}'}}
    (sent,) = service.requests
    assert (sent.path, dict(sent.query)) == ("/v1/a b/é?#%", {"q": "a&b=c", "n": "2"})
    assert (sent.headers["Authorization"], sent.headers["X-Trace"]) == (f"Bearer {TOKEN}", "7")
    assert sent.headers["Idempotency-Key"] == (await effects(app))[0]["id"]


async def test_a_read_leaves_no_intent_and_fails_unless_its_status_is_allowed(app):
    with raises("http_refused", "404"):
        await call(app, "fetch", "/none")
    assert (await call(app, "fetch", "/none", allowStatus=[404]))["body"] == {"found": False}
    assert await effects(app) == []


async def test_a_write_past_its_deadline_does_not_go_on_arriving(engine):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stalled = {"url": f"http://127.0.0.1:{listener.getsockname()[1]}", "seconds": 1}
        app = await engine(destinations=json.dumps({"api": stalled}))
        with raises("effect_uncertain"):
            await call(app, "send", "/a", body="x" * 200_000)
        with listener.accept()[0] as late, pytest.raises(ConnectionResetError):
            await asyncio.to_thread(late.makefile("rb").read)


async def test_nothing_leaves_the_destination(app, service):
    for path in ("/../x", "/a/%2e%2E/x", "/..;/x", "/a\\..\\x", "x", "@x", f"{service.url}/x"):
        with raises("http_path_invalid"):
            await call(app, "send", path)
        with raises("http_path_invalid"):
            await call(app, "send", "/a", confirm=path)
    for header in ("Host", "X-Original-URL", "Authorization", "Idempotency-Key"):
        with raises("http_header_refused"):
            await call(app, "send", "/a", headers={header: "x"})
    with raises("argument_invalid"):
        await call(app, "send", "/a", headers={"Accept": "a\r\nHost: x"})
    with raises("destination_unknown", "did you mean `api`"):
        await call(app, "send", "/a", "apii")
    assert service.requests == await effects(app) == []


async def test_a_redirect_is_not_followed(app, service):
    async with Service().running() as elsewhere:
        for name in ("fetch", "send"):
            service.upsets["/v1/a"] = [
                web.Response(status=307, headers={"Location": elsewhere.url})
            ]
            with raises("http_refused", "redirect"):
                await call(app, name, "/a")
        assert elsewhere.requests == []


async def test_secrets_reach_no_row_and_no_result(engine, service):
    source = """
        @template
        automation greet {
          hook := secret("hook")
          result := action sendNow(destination: "api", path: "/" + hook, body: hook)
          return result
        }"""
    app = await engine(source, {"hook": "T0/whisper'd"}, destinations=service.destinations())
    assert (await app.client.automation("t.greet"))["body"] == {"wrote": "<redacted>"}
    service.upsets["/v1/a"] = [
        web.Response(text=f"hi {TOKEN}"),
        web.Response(status=401, text=TOKEN),
    ]
    assert (await call(app, "send", "/a"))["body"] == "hi <redacted>"
    with raises("http_refused"):
        await call(app, "send", "/a")
    stored = await everything_stored(app.db)
    assert "<redacted>" in stored
    assert TOKEN not in stored
    assert "whisper" not in stored


async def test_retry_repeats_what_is_known_to_have_failed(app, service):
    service.upsets["/v1/a"] = [web.Response(status=429), web.Response(status=503)]
    assert (await call(app, "insist", "/a"))["status"] == 201
    assert [(one["status"], one["attempts"]) for one in await effects(app)] == [("succeeded", 3)]


async def test_retry_never_repeats_an_unknown_outcome(app, service):
    upsets = ["drop after", "drop before", web.Response(status=500), web.Response(status=504)]
    for number, upset in enumerate(upsets):
        service.upsets[f"/v1/{number}"] = [upset]
        with raises("effect_uncertain"):
            await call(app, "insist", f"/{number}", method="PUT")
    assert len(service.requests) == len(await effects(app, status="uncertain")) == len(upsets)


async def test_a_lost_reply_is_reconciled_by_reading_back_or_by_its_key(app, service):
    service.upsets.update({"/v1/a": ["drop after"], "/once/b": ["drop after"]})
    assert (await call(app, "send", "/a", confirm="/a/receipt"))["body"] == {"found": True}
    assert (await call(app, "send", "/b", "once"))["status"] == 201
    assert service.written == ["/v1/a", "/once/b"]


async def test_a_write_that_is_not_there_yet_stays_uncertain(app, service):
    service.upsets["/v1/a"] = ["drop before"]
    with raises("effect_uncertain"):
        await call(app, "insist", "/a", confirm="/a/receipt")
    assert service.written == []


async def test_a_write_that_can_no_longer_land_may_be_retried(engine, service):
    app = await engine(destinations=service.destinations(seconds=1, bounded=True))
    service.upsets["/v1/a"] = ["drop before"]
    assert (await call(app, "insist", "/a", confirm="/a/receipt"))["status"] == 201
    assert service.written == ["/v1/a"]


async def test_a_refused_connection_is_a_known_failure(engine):
    app = await engine(destinations={"api": {"url": f"http://127.0.0.1:{free_port()}"}})
    with raises("http_unreachable"):
        await call(app, "send", "/a")
    assert (await effects(app))[0]["status"] == "failed"


async def test_a_reply_is_bounded_in_size_and_time(engine, service):
    app = await engine(destinations=service.destinations(seconds=1))
    bomb = web.Response(body=bytes(20 << 20))
    bomb.enable_compression()
    service.upsets["/v1/a"] = [bomb, web.json_response(text="[" * 700 + "]" * 700), "hang before"]
    for cause in ("more than 1 MiB", "nests", "within 1 s"):
        with raises("effect_failed", cause):
            await call(app, "fetch", "/a")


async def test_a_hung_destination_holds_up_only_the_calls_to_itself(engine, service):
    app = await engine(destinations=service.destinations(concurrency=2))
    service.upsets["/v1/a"] = ["hang before"] * 20
    stuck = [asyncio.create_task(call(app, "send", "/a")) for _ in range(20)]

    async def all_are_running():
        return len(await app.client.builtin("platform.listRuns", status="running")) == 20

    await eventually(all_are_running)
    assert (await call(app, "send", "/b", "once"))["status"] == 201
    assert await eventually(lambda: len(service.held) == 2)
    for run in await app.client.builtin("platform.listRuns", status="running"):
        await app.client.builtin("platform.cancelRun", runId=run["id"])
    await asyncio.gather(*stuck, return_exceptions=True)


@pytest.mark.parametrize(
    "destination",
    [
        {"url": f"https://me:{TOKEN}@api.example"},
        {"url": "ftp://api.example"},
        {"url": "https://api.example", "credentials": {"Key": f"{TOKEN}\nmore"}},
        {"url": "https://api.example", "credential": {"Key": TOKEN}},
    ],
)
def test_a_bad_destination_stops_start_up_without_showing_its_secret(destination, monkeypatch):
    monkeypatch.setenv("MEMQL_EFFECT_DESTINATIONS", json.dumps({"api": destination}))
    with raises("setting_invalid", "MEMQL_EFFECT_DESTINATIONS") as caught:
        read_settings(EffectSettings)
    assert TOKEN not in str(caught.value)
