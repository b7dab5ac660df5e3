"""What each statement does in a run, and what the run's journal then shows."""

import asyncio

from memql.workflows.turns import Turn
from tests.unit.workflows.support import ADA, BOB, OWNER, raises


async def test_branches_loops_and_calls_compose(replica):
    app = await replica("""
    logic double {
      args { n int! }
      return args.n * 2
    }
    @template
    automation child {
      args { n int! }
      return mutation mark(id: "child", note: args.n)
    }
    @template
    automation main {
      for n in [1, 2, 3, 4] if n != 2 {
        twice := logic double(n: n)
        switch twice {
          case 2 { mutation mark(id: "two") }
          case 6, 7 { mutation mark(id: "six") }
          default {
            if n > 3 { row := automation child(n: twice) } else { mutation mark(id: "never") }
            found := query marks()
            return { note: row.note, ids: found.select(m => shortId(m.id)) }
          }
        }
      }
      mutation mark(id: "after the return")
    }""")
    assert await app.run("main") == {"note": 8, "ids": ["child", "six", "two"]}
    assert await app.written() == ["two", "six", "child"]
    main, child = await app.runs()
    assert (child["parent"], child["trigger"], child["actor"]) == (main["id"], "parent", "owner")
    steps = (await app.show(main))["steps"]
    assert [(step["kind"], step["name"]) for step in steps if step["kind"] != "logic"] == [
        ("mutation", "t.mark"),
        ("mutation", "t.mark"),
        ("automation", "t.child"),
        ("query", "t.marks"),
    ]
    assert (steps[1]["rowId"], steps[-2]["run"], steps[-1]["rows"]) == (
        "v1:t:mark:two",
        child["id"],
        3,
    )


async def test_a_failure_ends_the_run_and_keeps_earlier_writes(replica):
    app = await replica("""
    @template
    automation main {
      mutation mark(id: "kept")
      if error("no guard is skipped") { mutation mark(id: "then") }
      mutation mark(id: "never")
    }""")
    with raises("raised") as caught:
        await app.run("main")
    [run] = await app.runs()
    assert (run["status"], run["id"]) == ("failed", caught.value.details["run"])
    assert "no guard is skipped" in run["error"]["message"]
    assert await app.written() == ["kept"]


async def test_retry_tries_again_and_continue_leaves_the_name_missing(replica):
    app = await replica("""
    logic flaky {
      mutation mark(id: "try")
      return logic fail()
    }
    @template
    automation main {
      lost := logic flaky() retry(2) on error continue
      for n in [1, 0, 2] { mutation mark(id: 4 / n) } on error continue
      return lost ?? "missing"
    }""")
    assert await app.run("main") == "missing"
    assert await app.written() == ["try", "try", "try", "4", "2"]
    steps = (await app.show((await app.runs())[0]))["steps"]
    assert [s["error"]["code"] for s in steps if s["name"] == "t.flaky"] == ["raised"] * 3


async def test_an_effect_keeps_its_identity_through_every_kind_of_retry(replica, world):
    app = await replica("""
    @template
    automation child { action touch(what: "mail") retry(1) }
    @template
    automation main {
      action touch(what: "other")
      automation child() retry(1)
    }""")
    world.broken.add("mail")
    with raises("world_broken"):
        await app.run("main")
    other, *mail = world.operations
    assert len(mail) == 4
    assert set(mail) == {mail[0]} != {other}


async def test_a_parallel_loop_keeps_to_its_width(replica, world):
    app = await replica("""
    @template
    automation main {
      for n in [1, 2, 3] parallel(2) { action touch(what: "gate" + n) }
      mutation mark(id: "joined")
    }""")
    run = app.begin("main")
    await world.waits_at("gate1", "gate2")
    world.open("gate2")
    await world.waits_at("gate1", "gate3")
    assert await app.written() == []
    world.open("gate1", "gate3")
    await run
    assert await app.written() == ["joined"]


async def test_a_failed_branch_stops_the_others_and_their_children(replica, world):
    app = await replica("""
    @template
    automation slow {
      action touch(what: "gate slow")
      mutation mark(id: "never")
    }
    @template
    automation main {
      parallel {
        branch a { automation slow() }
        branch b { action touch(what: "gate bad") }
      } on error continue
      action touch(what: "gate after")
    }""")
    run = app.begin("main")
    await world.waits_at("gate slow", "gate bad")
    world.broken.add("gate bad")
    world.open("gate bad")
    await world.waits_at("gate after")
    assert await app.outcomes("slow") == ["run_cancelled"]
    world.open("gate slow", "gate after")
    assert await run is None
    assert await app.written() == []


async def test_wait_any_takes_the_first_success(replica, world):
    app = await replica("""
    @template
    automation main {
      won := parallel {
        branch bad { logic fail() }
        branch slow { action touch(what: "gate") }
        branch quick { got := action touch(what: "prize") }
      } wait any
      return won
    }
    @template
    automation hopeless {
      parallel {
        branch a { logic fail() }
        branch b { logic fail() }
      } wait any
    }""")
    assert await app.run("main") == {"quick": {"got": "prize"}}
    assert world.waiting == []
    with raises("raised"):
        await app.run("hopeless")


async def test_a_missed_precondition_stops_the_run_and_is_published(replica):
    app = await replica("""
    @template
    automation main {
      args { n int! }
      precondition positive { check: args.n > 0 }
      mutation mark(id: "ran")
    }
    @trigger(event="healing.precondition.missed")
    automation heal {
      args {
        automationName string!
        preconditionId string!
      }
      mutation mark(id: args.automationName + " " + args.preconditionId)
    }""")
    with raises("precondition_missed"):
        await app.run("main", n=0)
    await app.settle()
    assert await app.written() == ["main positive"]
    [main], [heal] = await app.runs("main"), await app.runs("heal")
    assert main["status"] == "skipped"
    shown = (await app.show(heal))["payload"]
    assert shown["runId"] == main["id"]
    assert "triggerPayload" not in shown


async def test_a_logic_opens_a_run_only_if_it_writes(replica):
    app = await replica("""
    logic reads { return query markCount() }
    logic writes {
      before := query markCount()
      mutation mark(id: "one")
      return before.count
    }""")
    assert await app.run("reads") == {"count": 0}
    assert await app.runs() == []
    assert await app.run("writes") == 0
    [run] = await app.runs()
    assert [step["kind"] for step in (await app.show(run))["steps"]] == ["query", "mutation"]


async def test_before_write_bodies_run_in_name_order_and_can_refuse(replica):
    app = await replica("""
    @trigger(before="write", concept="v1:t:mark")
    automation b { row.note = row.note == "bad" ? error("refused") : row.note + "b" }
    @trigger(before="create", concept="v1:t:mark")
    @filter(row => row.note != "bad")
    automation a {
      all := query markCount()
      row.note = row.note + all.count + "a"
    }""")
    assert (await app.mutate("mark", id="m", note="")).payload == {"note": "0ab"}
    assert (await app.mutate("mark", id="m", note="")).payload == {"note": "b"}
    with raises("raised"):
        await app.mutate("mark", id="n", note="bad")
    assert await app.written() == ["m", "m"]
    assert await app.runs() == []
    with raises("automation_not_callable"):
        await app.run("a")


async def test_a_called_automation_has_its_callers_authority_and_no_more(replica):
    app = await replica("""
    @rowAuthz(owner="ownerUserId")
    concept diary { ownerUserId string! }
    @actor
    mutation diary write { insert { id: "d", ownerUserId: actor.userId } }
    @serverOnly
    mutation mark privileged { insert { id: "p" } }
    @template
    automation keep { return mutation write() }
    @template
    automation escalate { mutation privileged() }
    """)
    assert (await app.run("keep", ADA))["createdBy"] == "ada"
    with raises("row_write_refused"):
        await app.run("keep", BOB)
    with raises("server_only"):
        await app.run("escalate")

    adas = (await app.runs("keep"))[0]
    assert [run["actor"] for run in await app.builtin("listRuns", BOB)] == ["bob"]
    for builtin in ("showRun", "cancelRun"):
        with raises("run_unknown"):
            await app.builtin(builtin, BOB, runId=adas["id"])
    assert (await app.show(adas, ADA))["result"]["payload"] == {"ownerUserId": "ada"}
    assert "ownerUserId" not in str(await app.show(adas))


async def test_bad_calls_are_refused_before_any_run(replica):
    app = await replica("""
    @template
    automation main {
      args { n int! }
      return args.n
    }
    @disabled
    @template
    automation off { return 1 }""")
    for code, name, args in [
        ("argument_invalid", "main", {}),
        ("argument_invalid", "main", {"n": 1, "extra": 1}),
        ("construct_disabled", "off", {}),
        ("construct_unknown", "mian", {}),
    ]:
        with raises(code):
            await app.run(name, **args)
    assert await app.runs() == []


async def test_no_clause_gets_a_runaway_loop_past_its_ceiling(replica, monkeypatch):
    monkeypatch.setenv("MEMQL_AUTOMATION_MAX_STEPS", "50")
    app = await replica("""
    @template
    automation spin {
      args { items []int! }
      for a in args.items {
        for b in args.items { c := a + b } on error continue
      } on error continue
    }
    @template
    automation main {
      args { items []int! }
      automation spin(items: args.items) retry(3) on error continue
      mutation mark(id: "never")
    }""")
    with raises("step_limit_exceeded"):
        await app.run("main", items=list(range(1000)))
    assert await app.outcomes("spin") == ["step_limit_exceeded"]
    assert await app.written() == []


async def test_runaway_bodies_take_turns_and_one_that_waits_does_not_queue(monkeypatch):
    monkeypatch.setattr("memql.workflows.turns.SECONDS", -1)
    computed = []

    async def runaway(name):
        turn = Turn()
        while True:
            await turn.share()
            computed.append(name)

    bodies = [asyncio.create_task(runaway(name)) for name in range(20)]
    await asyncio.sleep(0)  # the first turn of each
    computed.clear()
    polite = Turn()
    for passes in range(1, 60):
        await polite.share()
        await asyncio.sleep(0)
        assert len(computed) <= passes
    assert set(computed) == set(range(20))
    for body in bodies:
        body.cancel()
    await asyncio.wait(bodies)


async def test_a_caller_is_not_shown_the_reply_that_a_body_kept_to_itself(replica):
    app = await replica("""
    @template
    automation main {
      token := action touch(what: "a token")
      return token != nil
    }""")
    for actor, reply in [(ADA, None), (OWNER, "a token")]:
        await app.run("main", actor)
        shown = await app.show((await app.runs())[-1], actor)
        assert (shown["result"], shown["steps"][0].get("result")) == (True, reply)


async def test_an_automation_may_call_itself_to_a_stated_depth(replica):
    app = await replica("""
    @template
    automation total {
      args { n int! }
      if args.n == 0 { return 0 }
      rest := automation total(n: args.n - 1) retry(2)
      return args.n + rest
    }""")
    assert await app.run("total", n=4) == 10
    with raises("call_depth_exceeded"):
        await app.run("total", n=-1)
    assert len(await app.runs()) == 5 + 32


async def test_heavy_expressions_count_towards_the_ceiling(replica, monkeypatch):
    monkeypatch.setenv("MEMQL_AUTOMATION_MAX_STEPS", "50")
    app = await replica("""
    logic scan {
      args { items []int! }
      for a in args.items.take(20) { total := args.items.sum(n => n + a) }
      return "done"
    }""")
    assert await app.run("scan", items=list(range(20))) == "done"
    with raises("step_limit_exceeded"):
        await app.run("scan", items=list(range(5000)))


async def test_a_hung_capability_fails_its_step(replica, world, monkeypatch):
    monkeypatch.setenv("MEMQL_AUTOMATION_STEP_SECONDS", "0.05")
    app = await replica('@template automation main { action touch(what: "gate") }')
    with raises("step_timeout"):
        await app.run("main")
    assert world.waiting == []


async def test_a_value_that_cannot_be_stored_fails_its_own_run(replica):
    app = await replica(r"""
    @template
    automation returns { return "a\u0000b" }
    @template
    automation publishes { publish "x" { text: "a\u0000b" } }
    @template
    automation complains { return error("a\u0000b") }""")
    runs = [app.begin(name) for name in ("returns", "publishes", "complains")]
    assert [await run for run in runs] == ["field_invalid", "field_invalid", "raised"]
    assert [run["status"] for run in await app.runs()] == ["failed"] * 3
