"""The Python helper, and the bare protocol, against an engine's gRPC service."""

import asyncio
import contextlib
import uuid
from decimal import Decimal

import grpc
import pytest

from memql.effects.workers import worker_pb2 as wire
from memql.worker import Absent, Failure, Worker
from tests.harness import eventually, free_port
from tests.unit.effects.support import (
    add_worker,
    calling,
    effects,
    everything_stored,
    only_effect,
    raises,
)

PAY, QUOTE = "integration.bank.pay", "integration.bank.quote"
SECRET = "pk-9f8e7d6c"
SOURCE = f"""
@sideEffect("write")
capability {PAY} {{
  args {{
    what any
  }}
}}
@sideEffect("read")
capability {QUOTE} {{
  args {{
    what any
  }}
}}
{calling("pay", PAY, what="any")}
{calling("payAgain", PAY, "retry(2)", what="any")}
{calling("payInOslo", PAY, 'on surface("oslo")', what="any")}
{calling("quote", QUOTE, what="any")}
@template
automation payWithKey {{
  result := action payNow(what: "key " + secret("bank"))
  return result
}}
"""


class Bank:
    """An engine that listens for workers."""

    def __init__(self, app, address, stack):
        self.app, self.address, self._stack = app, address, stack

    def call(self, name, **args):
        return asyncio.create_task(self.app.client.automation(f"t.{name}", **args))

    async def serve(self, handler, name="teller", capability=PAY, lookup=None):
        worker = Worker(f"http://{self.address}", await add_worker(self.app, name, capability))
        worker.serves(capability, "write" if capability == PAY else "read", lookup=lookup)(handler)
        task = asyncio.create_task(worker.run())
        self._stack.push_async_callback(lambda: asyncio.gather(task, return_exceptions=True))
        self._stack.callback(task.cancel)
        return task

    async def send(self, method, token, **fields):
        request, response = (getattr(wire, method + kind) for kind in ("Request", "Response"))
        async with grpc.aio.insecure_channel(self.address) as channel:
            answer = await channel.unary_unary(f"/memql.worker.v1.Workers/{method}")(
                request(**fields).SerializeToString(),
                metadata=[("authorization", f"Bearer {token}")],
                wait_for_ready=True,
            )
        return response.FromString(answer)

    async def take(self, token, ticket=None, **capabilities):
        fields = {
            "ticket": ticket or uuid.uuid4().hex,
            "capabilities": capabilities or {PAY: wire.SIDE_EFFECT_WRITE},
        }
        while not (taken := await self.send("Take", token, **fields)).call.id:
            pass
        return taken.call


@pytest.fixture
def bank(engine, stacks):
    async def bank(**settings):
        address = f"127.0.0.1:{free_port()}"
        app = await engine(SOURCE, {"bank": SECRET}, worker_address=address, **settings)
        return Bank(app, address, stacks())

    return bank


@contextlib.contextmanager
def refused(status):
    with pytest.raises(grpc.aio.AioRpcError) as caught:
        yield
    assert caught.value.code().name == status, caught.value


async def echo(call):
    return call.arguments["what"]


async def test_a_run_on_one_replica_is_served_through_another(bank, start, monkeypatch):
    bank = await bank()
    await bank.serve(echo)
    await bank.serve(echo, "analyst", QUOTE)
    monkeypatch.delenv("MEMQL_EFFECT_WORKER_ADDRESS")
    other = await start(roles=["bff"])
    what = {"cents": Decimal("0.10000000000000000001"), "id": 2**70, "to": "Åse"}
    assert await other.client.automation("t.pay", what=what) == what
    assert await other.client.automation("t.quote", what=what) == what
    assert [one["capability"] for one in await effects(other)] == [PAY]


async def test_each_of_many_calls_is_served_once(bank):
    bank, served = await bank(), []

    async def pay(call):
        served.append(call.arguments["what"])

    await bank.serve(pay)
    await bank.serve(pay, "oslo")
    await asyncio.gather(*(bank.call("pay", what=number) for number in range(30)))
    assert sorted(served) == list(range(30))


async def test_a_surface_names_the_worker(bank):
    bank = await bank()
    await bank.serve(echo)
    with raises("worker_unknown", "memql worker add oslo"):
        await bank.call("payInOslo")
    await bank.serve(lambda _: asyncio.sleep(0, "oslo"), "oslo")
    assert {await bank.call("payInOslo", what="teller") for _ in range(5)} == {"oslo"}


async def test_a_failure_is_retried_under_one_operation_and_an_exception_is_not(bank):
    bank, operations = await bank(), []

    async def pay(call):
        operations.append(call.operation)
        raise Failure("declined", "no funds") if call.arguments["what"] else KeyError("private")

    await bank.serve(pay)
    with raises("worker_failed", "declined: no funds"):
        await bank.call("payAgain", what=True)
    assert (len(operations), len(set(operations))) == (3, 1)
    with raises("effect_uncertain", "its worker raised KeyError)"):
        await bank.call("payAgain", what=False)
    assert len(operations) == 4


async def test_a_lookup_settles_an_unknown_outcome_either_way(bank):
    bank, paid, tries = await bank(worker_deadlines={PAY: 2}), {}, []

    async def pay(call):
        tries.append(what := call.arguments["what"])
        if what == "lost" or tries.count(what) > 1:
            paid[call.operation] = what
        raise ConnectionError

    async def find(call):
        if call.operation not in paid:
            raise Absent
        return paid[call.operation]

    await bank.serve(pay, lookup=find)
    assert await bank.call("payAgain", what="lost") == "lost"
    assert await bank.call("payAgain", what="unsent") == "unsent"
    assert tries == ["lost", "unsent", "unsent"]


async def test_a_call_that_nobody_takes_is_a_known_failure_and_never_starts(bank):
    bank = await bank(worker_wait_seconds=0.1)
    await add_worker(bank.app, "teller", PAY)
    with raises("worker_unavailable"):
        await bank.call("pay")
    await only_effect(bank.app, "failed")
    fields = {"ticket": uuid.uuid4().hex, "capabilities": {PAY: wire.SIDE_EFFECT_WRITE}}
    assert not (await bank.send("Take", "token-of-teller", **fields)).HasField("call")


async def test_cancelling_the_run_stops_the_handler(bank):
    bank, started, stopped = await bank(), asyncio.Event(), asyncio.Event()

    async def pay(call):
        started.set()
        try:
            await asyncio.Future()
        except asyncio.CancelledError:
            stopped.set()
            raise Failure("stopped", "nothing was sent") from None

    await bank.serve(pay)
    paying = bank.call("pay")
    await started.wait()
    (run,) = await bank.app.client.builtin("platform.listRuns")
    await bank.app.client.builtin("platform.cancelRun", runId=run["id"])
    await stopped.wait()
    assert "nothing was sent" in (await only_effect(bank.app, "failed"))["cause"]
    with raises("run_cancelled"):
        await paying


async def test_an_engine_that_stops_leaves_its_calls_to_its_successor(bank, start, monkeypatch):
    monkeypatch.setattr("memql.workflows.runner.DRAIN_SECONDS", 0.05)
    monkeypatch.setattr("memql.api.server.SHUTDOWN_SECONDS", 0.05)
    bank = await bank()
    token = await add_worker(bank.app, "teller", PAY)
    monkeypatch.delenv("MEMQL_EFFECT_WORKER_ADDRESS")
    leaving = await start(roles=["bff"])
    paying = asyncio.create_task(leaving.client.automation("t.pay"))
    call = await bank.take(token)
    await leaving.stop()
    await asyncio.gather(paying, return_exceptions=True)
    assert await bank.app.db.pool.fetchval("SELECT cancel_at FROM memql.worker_calls") is None
    await bank.send("Finish", token, call_id=call.id, result_json='"paid"')
    await eventually(lambda: bank.app.client.builtin("platform.listRuns", status="succeeded"))
    assert (await only_effect(bank.app, "succeeded"))["attempts"] == 1


async def test_a_secret_reaches_the_worker_and_no_row(bank):
    bank, seen = await bank(), []

    async def pay(call):
        await call.log(call.arguments["what"])
        await eventually(lambda: bank.app.db.pool.fetchval("SELECT output FROM memql.worker_calls"))
        seen.extend([call.arguments["what"], await everything_stored(bank.app.db)])
        return call.arguments["what"]

    await bank.serve(pay)
    assert await bank.call("payWithKey") == "key <redacted>"
    assert seen[0] == f"key {SECRET}"
    assert SECRET not in seen[1] + await everything_stored(bank.app.db)


async def test_a_flood_of_output_is_paced_and_its_end_is_kept(bank):
    bank = await bank()

    async def pay(call):
        for number in range(20_000):
            await call.log(f"{number:0100}")

    await bank.serve(pay)
    await bank.call("pay")
    output = (await only_effect(bank.app, "succeeded"))["output"]
    assert len(output) == 65_536
    assert [int(line) for line in output.splitlines()[-600:]] == list(range(19_400, 20_000))


async def test_a_result_does_not_wait_for_the_next_report(bank, monkeypatch):
    monkeypatch.setattr("memql.worker.REPORT_SECONDS", 3600)
    bank = await bank()
    await bank.serve(lambda call: call.log("paid"))
    await bank.call("pay")
    assert (await only_effect(bank.app, "succeeded"))["output"] == "paid\n"


async def test_every_request_can_be_sent_twice(bank):
    bank, ticket = await bank(), uuid.uuid4().hex
    token = await add_worker(bank.app, "teller", PAY)
    paying = bank.call("pay")
    call = await bank.take(token, ticket)
    assert (await bank.take(token, ticket)).id == call.id
    for result in ("1", "2"):
        await bank.send("Report", token, call_id=call.id, sequence=1, lines=["a\0b"])
        await bank.send("Report", token, call_id=call.id, sequence=1, lines=["a\0b"])
        await bank.send("Finish", token, call_id=call.id, result_json=result)
    assert await paying == 1
    assert (await only_effect(bank.app, "succeeded"))["output"] == "a\ufffdb\n"


async def test_a_silent_worker_meets_the_deadline_and_its_late_result_settles_the_effect(bank):
    bank = await bank(worker_seconds=2)
    token = await add_worker(bank.app, "teller", PAY)
    paying = bank.call("pay")
    call = await bank.take(token)
    with raises("effect_uncertain", "within 2 s"):
        await paying
    assert (await bank.send("Report", token, call_id=call.id, sequence=1)).stop
    await bank.send("Finish", token, call_id=call.id, result_json='"late"')
    assert (await only_effect(bank.app, "succeeded"))["result"] == "late"


async def test_a_token_opens_its_own_capabilities_and_calls_and_nothing_else(bank):
    bank = await bank()
    token, other = [await add_worker(bank.app, name, PAY) for name in ("teller", "oslo")]
    for stranger in ("", "the-owner-key"):
        with refused("UNAUTHENTICATED"):
            await bank.take(stranger)
    with refused("PERMISSION_DENIED"):
        await bank.take(token, **{QUOTE: wire.SIDE_EFFECT_READ})
    with refused("FAILED_PRECONDITION"):
        await bank.take(token, **{PAY: wire.SIDE_EFFECT_READ})
    with raises("capability_unknown"):
        await add_worker(bank.app, "thief", "http.request")
    headers = {"Authorization": f"Bearer {token}"}
    assert (await bank.app.http.get("/v1/concepts", headers=headers)).status == 401

    paying = bank.call("pay")
    call = await bank.take(token)
    with refused("NOT_FOUND"):
        await bank.send("Finish", other, call_id=call.id, result_json="1")
    await bank.send("Finish", token, call_id=call.id, result_json="2")
    assert await paying == 2


async def test_a_removed_worker_is_turned_away_and_given_no_call(bank):
    bank = await bank()
    serving = await bank.serve(echo)
    assert await bank.call("pay", what=1) == 1
    await bank.app.client.builtin("platform.removeWorker", name="teller")
    with raises("worker_unknown"):
        await bank.call("pay")
    with raises("worker_refused", "no worker has that token"):
        await serving


@pytest.mark.parametrize("result", ["{", "NaN", f'"{"x" * (1 << 20)}"'], ids=lambda text: text[:3])
async def test_a_result_that_cannot_be_kept_leaves_the_effect_uncertain(bank, result):
    bank = await bank(worker_wait_seconds=0.5)
    token = await add_worker(bank.app, "teller", PAY)
    taking = asyncio.create_task(bank.take(token))
    await eventually(lambda: bank.app.db.pool.fetchval("SELECT seen_at FROM memql.workers"))
    paying = bank.call("pay")
    await bank.send("Finish", token, call_id=(await taking).id, result_json=result)
    with raises("effect_uncertain", "its result"):
        await paying
