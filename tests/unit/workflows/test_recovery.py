"""A run outlives its replica and its database connection, and a stale replica is fenced."""

import asyncio
from datetime import timedelta
from uuid import UUID

import asyncpg

from memql.store.database import Database
from memql.store.writes import Checkpoint
from memql.workflows.history import History
from memql.workflows.journal import RunLost
from tests.harness import eventually
from tests.unit.workflows.support import OWNER, raises

PAUSES = """
@template
automation main {
  mutation mark(id: "before")
  action touch(what: "gate")
  mutation mark(id: "after")
}"""


async def test_a_resumed_run_sees_what_it_saw_and_runs_what_it_began_with(replica, world):
    first = await replica("""
    @template
    automation child {
      mutation mark(id: "child before")
      action touch(what: "gate")
      return mutation mark(id: "child after", note: 7)
    }
    @template
    automation main {
      written := mutation mark(id: "one", note: 3)
      counted := query markCount()
      found := query marks()
      lost := logic fail() on error continue
      won := parallel {
        branch slow { action touch(what: "gate never") }
        branch quick { got := action touch(what: "prize") }
      } wait any
      mutation mark(id: "first view", note: [now, written.note / 2, counted.count / 2, won])
      last := automation child()
      mutation mark(id: "second view", note: [now, written.note / 2, counted.count / 2, won])
      return [found.select(m => m.provenance.name), last.note]
    }""")
    call = first.begin("main")
    await world.waits_at("gate")
    await first.apply('@template automation main { mutation mark(id: "new body") }')
    await first.stop()
    assert await call == "run_interrupted"

    world.open("gate", "gate never")
    second = await replica()
    await second.settle()
    assert await second.written() == [
        *("one", "first view", "child before", "child after", "second view")
    ]
    assert await second.note("second view") == await second.note("first view")
    assert (await second.show((await second.runs("main"))[0]))["result"] == [["t.mark"], 7]
    assert world.touched[-3:] == ["prize", "gate", "gate"]
    assert world.operations[-1] == world.operations[-2]


async def test_a_replica_that_lost_its_run_cannot_write_for_it(replica, world, db):
    app = await replica(PAUSES)
    call = app.begin("main")
    await world.waits_at("gate")
    await db.pool.execute("INSERT INTO memql.runners VALUES ('other', 'infinity')")
    async with db.transaction() as takeover:
        await takeover.execute("UPDATE memql.runs SET term = term + 1, runner = 'other'")
        world.open("gate")
    await eventually(lambda: not app.workflows._runner._tasks)
    assert await app.written() == ["before"]

    await db.pool.execute("DELETE FROM memql.runners WHERE name = 'other'")
    assert await call is None
    assert await app.written() == ["before", "after"]


async def test_a_write_under_an_old_term_fails_alone(replica):
    app = await replica('@template automation main { mutation mark(id: "own") }')
    await app.run("main")
    stale = Checkpoint(UUID((await app.runs())[0]["id"]), 1, "2", 1, "t.mark", False)
    mark = app.store.program.mutations["t.mark"]
    refused, written = await asyncio.gather(
        app.store.mutate(mark, {"id": "m", "note": "stale"}, OWNER, checkpoint=stale),
        app.store.mutate(mark, {"id": "m", "note": "plain"}, OWNER),
        return_exceptions=True,
    )
    assert isinstance(refused, RunLost)
    assert (written.version, await app.note("m")) == (1, "plain")


async def test_an_outage_fails_no_run_whatever_its_clauses_say(
    replica, world, postgres, database_url
):
    app = await replica("""
    @template
    automation main {
      parallel {
        branch writes {
          action touch(what: "gate writes")
          mutation mark(id: "after") retry(1) on error continue
        }
      } on error continue
    }""")
    call = app.begin("main")
    await world.waits_at("gate writes")
    admin = await asyncpg.connect(postgres)
    name = await app.store.db.pool.fetchval("SELECT current_database()")
    await admin.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    drop = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = $1"
    await admin.execute(drop, name)
    world.open("gate writes")
    await eventually(lambda: not app.workflows._runner._tasks)
    await admin.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")
    await app.store.db.pool.expire_connections()
    await admin.close()

    assert await call in (None, "run_interrupted")
    await app.settle()
    assert await app.outcomes("main") == ["succeeded"]
    assert await app.written() == ["after"]


async def test_a_step_that_the_journal_refuses_stops_that_run_alone(replica, db):
    app = await replica("""
    @template
    @journalRequired
    automation strict {
      query markCount() retry(2) on error continue
      mutation mark(id: "never") on error continue
    }
    @template
    automation other { mutation mark(id: "other") }""")
    await db.pool.execute("ALTER TABLE memql.steps ADD CHECK (kind <> 'query')")
    assert await asyncio.gather(app.begin("strict"), app.begin("other")) == ["internal_error", None]
    assert await app.outcomes("strict") == ["internal_error"]
    assert await app.written() == ["other"]


async def test_a_builtins_own_os_error_fails_its_run_and_the_drivers_is_waited_out(
    replica, tmp_path
):
    app = await replica(
        '@template automation main { builtin claimCooldown(name: "n", seconds: 1) }'
    )
    away = await Database.connect(f"postgresql:///memql?host={tmp_path}")
    tries = []

    async def executor(args, actor):  # both raise FileNotFoundError
        tries.append(args)
        if len(tries) == 1:
            await away.pool.execute("SELECT")
        (tmp_path / "missing").read_text()

    app.workflows.executors["workflowsClaimCooldown"] = executor
    assert await app.begin("main") == "internal_error"
    assert len(tries) == 2


async def test_a_run_goes_on_when_its_caller_leaves(replica, world):
    app = await replica(PAUSES)
    call = app.begin("main")
    await world.waits_at("gate")
    call.cancel()
    await asyncio.wait([call])
    world.open("gate")
    await app.settle()
    assert await app.written() == ["before", "after"]


async def test_cancelling_from_another_replica_stops_a_run_and_its_children(replica, world):
    first = await replica(PAUSES + "@template automation outer { automation main() retry(2) }")
    second = await replica()
    call = first.begin("outer")
    await world.waits_at("gate")
    [run] = await second.runs("outer")
    assert (await second.builtin("cancelRun", runId=run["id"]))["status"] == "cancelled"
    assert await call == "run_cancelled"
    await world.waits_at()
    assert await second.outcomes("main") == ["run_cancelled"]
    assert await second.written() == ["before"]

    world.open("gate")
    await first.run("main")
    with raises("run_finished"):
        await second.builtin("cancelRun", runId=(await second.runs("main"))[-1]["id"])


async def test_a_run_that_cannot_be_trusted_to_replay_fails_with_a_code(replica, world, db):
    first = await replica(PAUSES)
    calls = [first.begin("main"), first.begin("main")]
    await world.waits_at("gate", "gate")
    changed, deadly = await first.runs()
    await first.stop()
    await asyncio.wait(calls)
    await db.pool.execute("UPDATE memql.runs SET definition = '' WHERE id = $1", changed["id"])
    await db.pool.execute(
        "UPDATE memql.runs SET runner = 'dead', deaths = 9, progress = 2 WHERE id = $1",
        deadly["id"],
    )
    second = await replica()
    await second.settle()
    assert await second.outcomes("main") == ["definition_changed", "run_abandoned"]


async def test_pruning_takes_old_runs_with_their_steps_and_spares_unfinished_ones(
    replica, world, db
):
    app = await replica("""
    @template
    automation quick { mutation mark(id: "m") }
    @template
    automation slow {
      automation quick()
      action touch(what: "gate")
    }""")
    await app.run("quick")
    call = app.begin("slow")
    await world.waits_at("gate")
    history = History(db, None)
    await history.prune(timedelta(hours=1))
    assert len(await app.runs()) == 3
    await history.prune(timedelta())
    assert [run["trigger"] for run in await app.runs()] == ["call", "parent"]
    assert await db.pool.fetchval("SELECT count(DISTINCT run) FROM memql.steps") == 2
    world.open("gate")
    await call
