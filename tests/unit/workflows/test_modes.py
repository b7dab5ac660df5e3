"""`@mode` holds across replicas, and for calls from other automations."""

import pytest

from tests.harness import eventually


@pytest.fixture
def pair(replica):
    async def start(mode):
        first = await replica(f"""
        @template
        @mode({mode})
        automation work {{
          args {{ n int! }}
          action touch(what: "gate" + args.n)
          mutation mark(id: args.n)
          return "done"
        }}
        @template
        automation caller {{
          got := automation work(n: 9)
          return got ?? "skipped"
        }}""")
        return first, await replica()

    return start


async def test_single_skips_while_one_runs(pair, world):
    a, b = await pair("single")
    running = a.begin("work", n=1)
    await world.waits_at("gate1")
    assert await b.begin("work", n=2) == "mode_skipped"
    assert await b.run("caller") == "skipped"
    world.open("gate1", "gate9")
    assert await running == "done"
    assert await b.run("caller") == "done"
    assert await a.written() == ["1", "9"]


async def test_queued_keeps_order_and_skips_past_its_max(pair, world):
    replicas = await pair("queued, max=2")
    calls = []
    for n in range(3):
        calls.append(replicas[n % 2].begin("work", n=n))
        await eventually(lambda: _has_runs(replicas[0], len(calls)))
    assert await replicas[1].begin("work", n=3) == "mode_skipped"
    world.open("gate2", "gate1")
    await world.waits_at("gate0")
    assert await replicas[0].written() == []
    world.open("gate0")
    assert [await call for call in calls] == ["done"] * 3
    assert await replicas[0].written() == ["0", "1", "2"]


async def test_restart_cancels_the_running_one(pair, world):
    a, b = await pair("restart")
    old = a.begin("caller")
    await world.waits_at("gate9")
    new = b.begin("work", n=2)
    assert await old == "run_restarted"
    world.open("gate9", "gate2")
    assert await new == "done"
    assert await a.written() == ["2"]


async def test_parallel_skips_past_its_max(pair, world):
    a, b = await pair("parallel, max=2")
    calls = [a.begin("work", n=1), b.begin("work", n=2)]
    await world.waits_at("gate1", "gate2")
    assert await a.begin("work", n=3) == "mode_skipped"
    world.open("gate1", "gate2")
    assert [await call for call in calls] == ["done"] * 2


@pytest.mark.parametrize("mode", ["single", "queued", "restart"])
async def test_a_call_behind_its_own_ancestor_is_skipped(replica, mode):
    app = await replica(f"""
    @template
    @mode({mode})
    automation outer {{ return automation inner() }}
    @template
    automation inner {{
      again := automation outer()
      return again ?? "skipped"
    }}""")
    assert await app.run("outer") == "skipped"


async def _has_runs(app, count):
    return len(await app.runs("work")) == count
