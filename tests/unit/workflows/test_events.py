"""Events become runs: once each, fairly, and never without a trace."""

import asyncio

from tests.harness import eventually
from tests.unit.workflows.support import ADA

ORDER = """
concept order {
  total  int
  status string
}
mutation order place {
  args {
    id     any!
    total  int
    status string
  }
  insert {
    id: args.id
    total: args.total
    status: args.status
  }
}
mutation order move {
  args {
    id     string!
    status string!
  }
  update {
    id: args.id
    status: args.status
  }
}
"""


async def test_a_write_fires_its_automations_as_the_system(replica):
    app = await replica(
        ORDER
        + """
    @trigger(event="node.created", concept="v1:t:order")
    @filter(row => row.total > 10 && row.provenance.name == "t.place" && args.firstVersion == true)
    @actor
    automation large {
      args {
        id           string!
        firstVersion bool
      }
      mutation mark(id: "large " + shortId(args.id), note: [actor.userId, actor.role])
    }
    @trigger(on=order.updated)
    automation moved {
      args {
        oldStatus string
        status    string!
      }
      mutation mark(id: args.oldStatus + " to " + args.status)
    }"""
    )
    await app.mutate("place", ADA, id="small", total=5)
    await app.mutate("place", ADA, id="big", total=50, status="new")
    await app.mutate("move", ADA, id="big", status="paid")
    await app.settle()
    assert sorted(await app.written()) == ["large big", "new to paid"]
    assert await app.note("large big") == ["system:automation:large", "reader"]
    [run] = await app.runs("large")
    assert (run["trigger"], run["rowId"]) == ("event", "v1:t:order:big")


async def test_two_replicas_run_each_event_once_however_hot_its_row(replica):
    first = await replica(
        ORDER
        + """
    @trigger(on=order.created)
    automation copy {
      args { total int! }
      mutation mark(id: args.total)
    }"""
    )
    both = [first, await replica()]
    await asyncio.gather(*(both[n % 2].mutate("place", id="hot", total=n) for n in range(200)))
    await first.settle()
    assert sorted(map(int, await first.written())) == list(range(200))


async def test_a_fire_that_cannot_run_is_on_record_with_its_cause(replica):
    app = await replica(
        ORDER
        + """
    @trigger(on=order.created)
    automation strict {
      args { status string! }
      mutation mark(id: "never")
    }
    @trigger(on=order.created)
    @filter(row => 1 / row.total > 0)
    automation divides { mutation mark(id: "never") }"""
    )
    await app.mutate("place", id="o", total=0)
    await app.settle()
    assert await app.outcomes("strict") == ["argument_invalid"]
    assert await app.outcomes("divides") == ["division_by_zero"]


async def test_events_wait_for_a_bff_and_outlive_their_automation_on_record(replica):
    kept = '@trigger(on=order.created) automation kept { mutation mark(id: "kept") }\n'
    gone = '@trigger(on=order.created) automation gone { mutation mark(id: "gone") }\n'
    agent = await replica(ORDER + kept + gone, roles=["agent"])
    await agent.mutate("place", id="o")
    await agent.apply(ORDER + kept)
    assert await agent.runs() == []
    await (await replica()).settle()
    assert await agent.written() == ["kept"]
    assert await agent.outcomes("gone") == ["automation_removed"]


async def test_publish_reaches_patterns_and_a_repeat_in_one_chain_is_skipped(replica):
    app = await replica("""
    @template
    automation main {
      for n in [1, 2, 1] { publish "shop.shelf.empty" { n: n } }
    }
    @trigger(event="shop.*.empty")
    automation listener {
      args { n int! }
      mutation mark(id: args.n)
    }
    @trigger(event="system.startup")
    automation greet { mutation mark(id: "up") }""")
    await app.run("main")
    await eventually(lambda: app.runs("greet"))
    await app.settle()
    assert sorted(await app.written()) == ["1", "2", "up"]
    assert await app.outcomes("listener") == ["succeeded", "succeeded", "event_duplicate"]
    assert (await app.show((await app.runs("listener"))[-1]))["payload"] == {"n": 1}


async def test_a_stopping_replica_leaves_its_shutdown_event_for_another(replica):
    first = await replica("""
    @trigger(event="system.shutdown")
    automation mourn {
      args { replica string! }
      mutation mark(id: args.replica)
    }""")
    await first.stop()
    second = await replica()
    await second.settle()
    assert await second.written() == [first.workflows._leases.holder]


async def test_a_row_that_goes_back_to_an_earlier_value_fires_again(replica):
    app = await replica(
        ORDER
        + """
    @template
    automation flip { for total in [0, 1, 2, 1] { mutation place(id: "o", total: total) } }
    @trigger(on=order.created)
    @mode(queued)
    automation copy {
      args { total int! }
      mutation mark(id: args.total)
    }"""
    )
    await app.run("flip")
    await app.settle()
    assert await app.written() == ["0", "1", "2", "1"]


async def test_a_loop_ends_at_its_condition_or_fails_at_its_depth(replica):
    app = await replica(
        ORDER
        + """
    @trigger(on=order.created)
    @filter(row => row.total != 0)
    @loop(maxDepth=3, until=row => row.total == 0)
    automation countDown {
      args {
        id    string!
        total int!
      }
      mutation place(id: args.id, total: args.total - 1)
    }"""
    )
    await app.mutate("place", id="ends", total=3)
    await app.settle()
    assert await app.outcomes("countDown") == ["succeeded"] * 3
    await app.mutate("place", id="runs away", total=-1)
    await app.settle()
    assert (await app.outcomes("countDown"))[3:] == ["succeeded"] * 3 + ["loop_depth_exceeded"]


async def test_a_chain_and_a_loop_that_fans_out_meet_their_ceilings(replica, monkeypatch):
    monkeypatch.setenv("MEMQL_AUTOMATION_MAX_CHAIN_DEPTH", "6")
    monkeypatch.setenv("MEMQL_AUTOMATION_MAX_LOOP_RUNS", "20")
    links = "\n".join(
        f'@trigger(event="e{n}") automation link{n} {{ publish "e{n + 1}" {{ }} }}'
        for n in range(1, 8)
    )
    app = await replica(f"""{links}
    @template automation start {{
      publish "e1" {{ }}
      publish "split" {{ path: "" }}
    }}
    @trigger(event="split")
    @filter(row => row.path != "done")
    @loop(maxDepth=16, until=row => row.path == "done")
    automation split {{
      args {{ path string }}
      for side in ["a", "b", "c", "d"] {{ publish "split" {{ path: args.path + side }} }}
    }}""")
    await app.run("start")
    await app.settle()
    assert [await app.outcomes(f"link{n}") for n in (5, 6, 7)] == [
        ["succeeded"],
        ["loop_depth_exceeded"],
        [],
    ]
    outcomes = await app.outcomes("split")
    assert (outcomes.count("succeeded"), len(outcomes)) == (21, 1 + 21 * 4)
    assert "loop_runs_exceeded" in outcomes


async def test_a_storm_on_a_hung_automation_waits_and_starves_no_other(replica, world, monkeypatch):
    monkeypatch.setenv("MEMQL_AUTOMATION_CONCURRENCY", "4")
    app = await replica(
        ORDER
        + """
    @trigger(on=order.created)
    automation hung { action touch(what: "gate") }
    @trigger(on=order.updated)
    automation other { mutation mark(id: "served") }"""
    )
    await asyncio.gather(*(app.mutate("place", id=n) for n in range(60)))
    await app.mutate("move", id="0", status="paid")
    await eventually(app.written)
    await world.waits_at(*["gate"] * 4)
    world.open("gate")
    await app.settle()
    assert await app.outcomes("hung") == ["succeeded"] * 61


async def test_journal_on_write_keeps_only_runs_that_wrote_or_failed(replica):
    app = await replica(
        ORDER
        + """
    @trigger(on=order.created)
    @journalOnWrite
    automation lazy {
      args { total int! }
      seen := query markCount()
      if 10 / args.total > 5 { mutation mark(id: "wrote") }
    }"""
    )
    for total in (10, 1, 0):
        await app.mutate("place", id=total, total=total)
    await app.settle()
    assert await app.outcomes("lazy") == ["succeeded", "division_by_zero"]
    await app.run("lazy", total=10)
    assert len(await app.runs("lazy")) == 3
