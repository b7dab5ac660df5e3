"""Durable workflows on real engine processes that are killed, frozen and replaced."""

import asyncio
import contextlib
import hashlib
import json
import os
import signal
from collections import Counter
from functools import partial

import pytest

from memql.store.database import OUTAGES
from tests.harness import eventually, install

MARKS = """
use platform.builtins.{ claimCooldown }

concept mark { note any }

mutation mark mark {
  args {
    id   any!
    note any
  }
  insert {
    id: args.id
    note: args.note
  }
}

query mark markCount { count }
"""

# Each commit that moves a run on stops at this lock for as long as the test holds it.
TURNSTILE = """
CREATE FUNCTION turnstile() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(42);
    RETURN NULL;
END $$;
CREATE TRIGGER added AFTER INSERT ON memql.steps FOR EACH ROW EXECUTE FUNCTION turnstile();
"""
EVERY_OTHER_COMMIT = """
CREATE TRIGGER added AFTER INSERT ON memql.runs FOR EACH ROW EXECUTE FUNCTION turnstile();
CREATE TRIGGER moved AFTER UPDATE ON memql.runs FOR EACH ROW
    WHEN (old.status <> new.status) EXECUTE FUNCTION turnstile();
CREATE TRIGGER moved AFTER UPDATE ON memql.steps FOR EACH ROW
    WHEN (old.status <> new.status) EXECUTE FUNCTION turnstile();
"""
HELD_UP = """
SELECT pid, application_name AS engine, query FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'advisory' AND objid = 42 AND NOT granted AND datname = current_database()
"""


@pytest.fixture
def engine(spawn, database_url):
    """An engine process that knows its name, as `var("engine")` and in pg_stat_activity."""

    def start(name, role="bff"):
        env = {
            "MEMQL_DATABASE_URL": f"{database_url}&application_name={name}",
            "MEMQL_VARIABLES": json.dumps({"engine": name}),
        }
        return spawn("serve", "--role", role, env=env)

    return start


async def versions(db):
    rows = await db.pool.fetch(
        "SELECT id, payload -> 'note' FROM memql.versions WHERE concept = 'v1:t:mark' "
        "ORDER BY created_at"
    )
    return list(map(tuple, rows))


@pytest.mark.timeout(600)
async def test_a_kill_on_either_side_of_every_commit_leaves_each_write_done_once(engine, db):
    await install(
        db,
        MARKS
        + """
    concept order { total int }

    @trigger(on=order.created)
    automation fulfil {
      before := query markCount()
      mutation mark(id: "first")
      won := builtin claimCooldown(name: "once", seconds: 3600)
      told := automation child()
      if before.count == 0 { publish "fulfilled" { note: [won, told] } }
    }

    @template
    automation child {
      row := mutation mark(id: "child", note: "from the child")
      return row.note
    }

    @trigger(event="fulfilled")
    automation follow {
      args { note any }
      mutation mark(id: "last", note: args.note)
    }""",
    )
    await db.pool.execute(TURNSTILE + EVERY_OTHER_COMMIT)
    engines = dict(zip("ab", await asyncio.gather(engine("a"), engine("b")), strict=True))
    finished = "SELECT count(*) = 3 FROM memql.runs WHERE status = 'succeeded'"
    kills = Counter()

    async def next_commit():
        return await db.pool.fetchrow(HELD_UP) or await db.pool.fetchval(finished)

    async with db.session() as turnstile:
        await turnstile.execute("SELECT pg_advisory_lock(42)")
        await engines["a"].client.put("v1:t:order", "o", {"total": 1})
        lands = False
        while (commit := await eventually(next_commit)) is not True:
            # A lone statement commits after its sender has died. A transaction needs its sender.
            dies = not (lands and "open_runs" in commit["query"])
            if dies:
                await engines[commit["engine"]].kill()
                kills["landed" if lands else "lost"] += 1
            if lands:
                await turnstile.execute("SELECT pg_advisory_unlock(42), pg_advisory_lock(42)")
            else:
                await turnstile.execute("SELECT pg_terminate_backend($1, 5000)", commit["pid"])
            if dies:
                # The survivor would wait for the dead one's heartbeat to expire.
                await db.pool.execute("DELETE FROM memql.runners")
                engines[commit["engine"]] = await engine(commit["engine"])
            lands = not lands

    assert await versions(db) == [
        ("first", None),
        ("child", "from the child"),
        ("last", [True, "from the child"]),
    ]
    assert min(kills["lost"], kills["landed"]) >= 10
    listed = (await engines["b"].cli("run", "list", "--json")).json
    assert [(run["name"], run["status"]) for run in listed] == [
        ("t.follow", "succeeded"),
        ("t.child", "succeeded"),
        ("t.fulfil", "succeeded"),
    ]


async def test_database_crashes_under_load_fail_no_run_and_drop_no_event(engine, db):
    await install(
        db,
        MARKS
        + """
    concept order { n int! }
    mutation order place {
      args { n int! }
      insert { id: args.n, n: args.n }
    }

    @template
    automation placeAll {
      args { numbers []int! }
      for n in args.numbers parallel(8) { mutation place(n: n) } on error continue
    }

    @trigger(on=order.created)
    automation fulfil {
      args { n int! }
      for stage in ["a", "b", "c"] { mutation mark(id: stage + args.n) on error continue }
    }""",
    )
    a, _ = await asyncio.gather(engine("a"), engine("b"))
    numbers = list(range(1500))
    placing = asyncio.create_task(a.client.automation("t.placeAll", numbers=numbers))

    async def ask(query, *args):
        with contextlib.suppress(*OUTAGES):
            async with db.session() as connection:
                return await connection.fetchval(query, *args)
        return None

    marks = "SELECT count(*) > $1 FROM memql.versions WHERE concept = 'v1:t:mark'"
    for written in (100, 1000, 2000):
        await eventually(partial(ask, marks, written), timeout=60)
        async with db.session() as victim:  # PostgreSQL answers a backend's death with a restart
            os.kill(victim.get_server_pid(), signal.SIGKILL)
    await asyncio.gather(placing, return_exceptions=True)
    succeeded = "SELECT count(*) = $1 FROM memql.runs WHERE status = 'succeeded'"
    await eventually(partial(ask, succeeded, len(numbers) + 1), timeout=60)

    await db.pool.expire_connections()
    expected = sorted(f"{stage}{n}" for stage in "abc" for n in numbers)
    assert sorted(mark for mark, _ in await versions(db)) == expected
    assert await ask("SELECT count(*) > 0 FROM memql.runs WHERE term > 2"), "nothing was resumed"


PLACED = """
@trigger(schedule="* * * * * *", node="agent", lease="clock")
automation tick {
  mutation mark(id: hash(now) + " 1", note: var("engine"))
  mutation mark(id: hash(now) + " 2", note: var("engine"))
}"""


async def writers(db):
    return [note for _, note in await versions(db)]


async def assert_each_tick_ran_once(db, bff):
    """Stops the schedule first, so that the runs and the rows can be compared."""
    await install(db, MARKS)
    unfinished = "SELECT count(*) = 0 FROM memql.runs WHERE finished_at IS NULL"
    await eventually(lambda: db.pool.fetchval(unfinished))
    runs = await bff.client.builtin("platform.listRuns")
    assert {run["status"] for run in runs} == {"succeeded"}
    assert len({run["tick"] for run in runs}) == len(runs)
    starts = [hashlib.sha256(run["startedAt"].encode()).hexdigest() for run in runs]
    expected = [f"{start} {n}" for start in starts for n in (1, 2)]
    assert sorted(mark for mark, _ in await versions(db)) == sorted(expected)


async def test_a_schedule_fires_once_per_tick_across_a_failover_on_its_role_alone(engine, db):
    await install(db, MARKS + PLACED)
    bff, a, b = await asyncio.gather(engine("bff"), engine("a", "agent"), engine("b", "agent"))
    leader, *_ = await eventually(lambda: writers(db))
    await {"a": a, "b": b}[leader].kill()

    async def has_failed_over():
        return sum(writer != leader for writer in await writers(db)) >= 6

    await eventually(has_failed_over)
    await assert_each_tick_ran_once(db, bff)
    assert set(await writers(db)) == {"a", "b"}


async def test_a_frozen_leader_that_wakes_in_the_middle_of_a_run_is_fenced(engine, db):
    await install(db, MARKS + PLACED)
    await db.pool.execute(TURNSTILE)
    async with db.session() as turnstile:
        await turnstile.execute("SELECT pg_advisory_lock(42)")
        bff, old = await asyncio.gather(engine("bff"), engine("old", "agent"))
        await eventually(lambda: db.pool.fetchrow(HELD_UP))
        old.process.send_signal(signal.SIGSTOP)
    await engine("new", "agent")

    async def has_taken_over(writes):
        unfinished = "SELECT count(*) FROM memql.runs WHERE finished_at IS NULL"
        return (await writers(db)).count("new") >= writes and not await db.pool.fetchval(unfinished)

    await eventually(lambda: has_taken_over(3))
    before = Counter(await writers(db))
    old.process.send_signal(signal.SIGCONT)
    await eventually(lambda: "lost the lease clock" in old.log.read_text())
    await eventually(lambda: has_taken_over(before["new"] + 4))
    await assert_each_tick_ran_once(db, bff)
    assert (await writers(db)).count("old") == before["old"] > 0
