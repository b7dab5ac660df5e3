"""Schedules, installed or a user's own, and cooldown claims."""

import asyncio
from datetime import UTC, datetime, timedelta

from memql.coordination import claims
from memql.language.actors import Actor
from memql.store import users
from memql.store.keys import Keys
from memql.workflows import personal
from tests.harness import eventually
from tests.unit.workflows.support import ADA, BOB, OWNER, raises

EVERY_SECOND = '@trigger(schedule="* * * * * *"'


async def ended(app, name, count=1):
    async def enough():
        runs = [run for run in await app.runs(name) if "finishedAt" in run]
        return runs if len(runs) >= count else None

    return await eventually(enough)


async def test_a_placed_schedule_waits_for_its_role_and_fires_once_per_tick(replica, db):
    bff = await replica(f"""
    {EVERY_SECOND}) automation plain {{ mutation mark(id: "plain") }}
    {EVERY_SECOND}, node="agent") automation placed {{ mutation mark(id: "placed") }}""")
    await ended(bff, "plain")
    assert await bff.runs("placed") == []
    await asyncio.gather(replica(roles=["agent"]), replica(roles=["agent"]), replica())
    runs = await ended(bff, "placed", 2)
    assert {(run["role"], run["actor"]) for run in runs} == {("agent", "system:automation:placed")}
    for name in ("plain", "placed"):
        ticks = [run["tick"] for run in await bff.runs(name)]
        assert len(ticks) == len(set(ticks))
    leases = await db.pool.fetchval("SELECT array_agg(name) FROM memql.leases")
    assert {"schedule:placed", "cron leader"} <= set(leases)


async def test_only_the_latest_missed_tick_fires_and_a_new_schedule_has_missed_none(replica, db):
    yearly = '@trigger(schedule="0 0 0 1 1 *") automation yearly { mutation mark(id: "y") }'
    app = await replica(yearly)
    await eventually(lambda: db.pool.fetchval("SELECT count(*) FROM memql.ticks"))
    assert await app.runs() == []
    await db.pool.execute("UPDATE memql.ticks SET tick = tick - interval '5 years'")
    [run] = await ended(app, "yearly")
    assert run["tick"] == f"{datetime.now(UTC).year}-01-01T00:00:00Z"
    await app.apply("")
    await eventually(lambda: db.pool.fetchval("SELECT count(*) = 0 FROM memql.ticks"))
    assert await app.written() == ["y"]


async def test_a_placed_run_resumes_on_its_role_alone(replica, world, monkeypatch):
    monkeypatch.setenv("MEMQL_AUTOMATION_CONCURRENCY", "1")
    text = f'{EVERY_SECOND}, node="agent") automation placed {{ action touch(what: "gate") }}'
    agent = await replica(text, roles=["agent"])
    [skipped] = await ended(agent, "placed")
    assert skipped["error"]["code"] == "too_many_runs"
    await agent.stop()
    world.open("gate")
    bff = await replica(f'{text} {EVERY_SECOND}) automation clock {{ mutation mark(id: "c") }}')
    await ended(bff, "clock")
    assert (await bff.runs("placed"))[0]["status"] == "running"
    await replica(roles=["agent"])
    await eventually(lambda: bff.runs("placed", status="succeeded"))


def own(body, trigger=f"{EVERY_SECOND})"):
    return f"use t.mutations.{{ mark, touch, privileged }}\n{trigger}\nautomation mine {{ {body} }}"


PRIVILEGED = '@serverOnly mutation mark privileged { insert { id: "p" } }'


async def test_a_users_automation_runs_with_their_authority_until_removed(replica):
    app = await replica(PRIVILEGED)
    eve = Actor("eve", "writer")
    names = {}
    for user, body in [
        (ADA, 'return mutation mark(id: "ada")'),
        (BOB, "mutation privileged()"),
        (eve, 'mutation mark(id: secret("token"))'),
    ]:
        names[user] = (await app.builtin("installAutomation", user, source=own(body)))["automation"]
    run, *_ = await ended(app, names[ADA])
    assert (await app.show(run, ADA))["result"]["createdBy"] == "ada"
    assert (await ended(app, names[BOB]))[0]["error"]["code"] == "server_only"
    assert (await ended(app, names[eve]))[0]["status"] == "failed"
    assert set(await app.written()) == {"ada"}

    assert [one["user"] for one in await app.builtin("listAutomations", BOB)] == ["bob"]
    with raises("role_required"):
        await app.builtin("removeAutomation", BOB, name="mine", user="ada")
    await app.builtin("removeAutomation", BOB, name="mine")
    await app.builtin("removeAutomation", OWNER, name="mine", user="eve")
    assert [one["user"] for one in await app.builtin("listAutomations")] == ["ada"]

    await app.apply("")
    await eventually(lambda: app.runs(names[ADA], status="failed"))


async def test_a_users_automation_follows_their_key_and_their_role(replica):
    app = await replica(PRIVILEGED)
    keys = Keys(app.store, None)
    made = await keys.create({"user": "ada", "role": "developer"}, OWNER)
    ada = await keys.authenticate(made["key"])
    await app.builtin("installAutomation", ada, source=own('action touch(what: "x")'))
    await eventually(lambda: app.runs("mine", status="succeeded"))
    await users.register(app.store, ADA, may_demote=True)
    failed = await eventually(lambda: app.runs("mine", status="failed"))
    assert failed[0]["error"]["code"] == "role_required"
    await keys.revoke(made["id"], OWNER)
    assert await personal.active(app.store.db) == []
    assert [one["active"] for one in await app.builtin("listAutomations")] == [False]


async def test_a_users_automation_reads_no_internal_field_though_installed_logic_does(replica):
    app = await replica(f"""{PRIVILEGED}
    concept loan {{ label string  risk string @internal }}
    mutation loan lend {{ insert {{ id: "l", label: "shown", risk: "high" }} }}
    query loan loans {{ sort "label" }}
    logic wrapped {{
      found := query loans()
      return {{ row: found.first(), isRisky: found.first().risk == "high" }}
    }}""")
    body = """
      written := mutation lend()
      found := query loans()
      given := logic wrapped()
      return [written.payload, found.first().payload, given.row.payload, given.isRisky]
    """
    source = "use t.mutations.{ lend, loans, wrapped }\n" + own(body)
    await app.builtin("installAutomation", ADA, source=source)
    run, *_ = await ended(app, "mine")
    assert (await app.show(run, ADA))["result"] == [{"label": "shown"}] * 3 + [True]


async def test_only_a_developer_starts_a_triggered_automation_by_hand(replica):
    app = await replica(f"""{PRIVILEGED}
    @trigger(event="bank.paid") automation relay {{ publish "order.paid" {{ }} }}
    @trigger(event="order.paid") automation ship {{ mutation privileged() }}
    @trigger(schedule="0 0 0 29 2 *") automation sweep {{ return 1 }}
    @template automation offered {{ return automation sweep() }}""")
    for name in ("relay", "sweep"):
        with raises("role_required"):
            await app.run(name, ADA)
    source = "use t.automations.{ relay }\n" + own("automation relay()")
    with raises("role_required"):
        await app.builtin("installAutomation", ADA, source=source)
    assert await app.runs() == []
    assert await app.run("offered", ADA) == 1
    await app.run("relay", Actor("dev", "developer"))
    await app.settle()
    assert await app.written() == ["p"]


async def test_what_a_user_may_not_install_is_refused(replica):
    app = await replica(PRIVILEGED)
    for code, source in [
        ("trigger_node_placement", own("return 1", f'{EVERY_SECOND}, node="agent", lease="x")')),
        ("trigger_schedule", own("return 1", '@trigger(schedule="often")')),
        ("automation_source_invalid", own("return 1", '@trigger(event="#")')),
        ("automation_source_invalid", own("return 1") + "\nconcept extra { x int }"),
        ("automation_source_invalid", ""),
        ("body_call_unknown", own("mutation nothing()")),
        ("role_required", own('publish "x" { }')),
        ("role_required", own('action touch(what: "x")')),
        ("source_too_large", own("return 1") + " " * 40_000),
    ]:
        with raises(code):
            await app.builtin("installAutomation", ADA, source=source)
    assert await app.builtin("listAutomations") == []


async def test_one_caller_wins_a_cooldown_and_a_user_cannot_take_the_bundles(replica):
    first = await replica("""
    @template
    automation nag { return builtin claimCooldown(name: "nag", key: "k", seconds: 3600) }""")
    both = [first, await replica()]
    claim = {"name": "nag", "key": "k", "seconds": 3600}
    assert await first.builtin("claimCooldown", BOB, **claim) is True
    assert await first.builtin("claimCooldown", BOB, **claim) is False
    won = await asyncio.gather(*(both[n % 2].run("nag", (ADA, BOB)[n // 5]) for n in range(10)))
    assert sorted(won) == [False] * 9 + [True]
    with raises("argument_invalid"):
        await first.builtin("claimCooldown", name="nag", seconds=0)


async def test_a_claim_lasts_its_own_lifetime_whoever_asks_and_whatever_is_pruned(db):
    hour, day = timedelta(hours=1), timedelta(days=1)
    assert await claims.claim(db, "n", "long", "a", day)
    assert await claims.claim(db, "n", "short", "a", hour)
    assert await claims.claim(db, "n", "taken", "a", hour)
    assert await claims.claim(db, "n", "long", "a", hour)  # a replay of the step that won
    assert not await claims.claim(db, "n", "long", "b", timedelta())
    await db.pool.execute("UPDATE memql.claims SET expires_at = expires_at - interval '2 hours'")
    assert await claims.claim(db, "n", "taken", "b", hour)
    await claims.prune(db)
    kept = await db.pool.fetch("SELECT key, claimant FROM memql.claims ORDER BY key")
    assert list(map(tuple, kept)) == [("long", "a"), ("taken", "b")]
