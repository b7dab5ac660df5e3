"""Group commit, races between replicas, and the fences."""

import asyncio
import contextlib

import asyncpg
import pytest

from memql.errors import Forbidden, Invalid, MirrorWriteRefused, Unavailable
from memql.language.actors import connector_actor
from memql.store import novelty, writer
from memql.store.keys import OWNER
from memql.store.writes import Change, Write
from tests.harness import eventually, install

CONNECTORS = {"erp": {"type": "http", "http": {"baseUrl": "http://127.0.0.1:9", "domains": []}}}
LISTS = """
@mirroredTo("erp")
concept list {
  items  []string
  size   int @minimum(0)
}

@appendFields("items")
mutation list add {
  args { item string! }
  update { id: "a", items: [args.item] }
}
"""
MIRRORED = LISTS.replace("@mirroredTo", "@origin")
LIST = "v1:t:list"


@pytest.fixture
async def app(start):
    return await start(LISTS, connectors=CONNECTORS, roles=["bff"])


def add(app, item):
    return app.store.mutate(app.store.program.mutations["t.add"], {"item": item}, OWNER)


async def outbox(app):
    rows = await app.db.pool.fetch("SELECT row_id, version FROM memql.outbox ORDER BY seq")
    return [tuple(row) for row in rows]


async def test_writes_to_one_row_fold_in_order_and_share_a_commit(app):
    await app.store.put(LIST, "a", {}, OWNER)

    rows = await asyncio.gather(*(add(app, str(n)) for n in range(50)))

    assert [row.version for row in rows] == list(range(2, 52))
    assert rows[-1].payload["items"] == [str(n) for n in range(50)]
    assert await outbox(app) == [("a", version) for version in range(1, 52)]
    commits = "SELECT count(DISTINCT xmin::text) FROM memql.versions WHERE concept = $1"
    assert await app.db.pool.fetchval(commits, LIST) == 2
    times = [version.created_at for version in await app.client.history(LIST, "a")]
    assert times == sorted(set(times))


async def test_replicas_racing_on_one_row_lose_nothing(app, start):
    replicas = [app, await start(roles=["bff"]), await start(roles=["bff"])]
    await app.store.put(LIST, "a", {}, OWNER)

    async def append(number):
        for n in range(25):
            await add(replicas[number % 3], f"{number}.{n}")

    await asyncio.gather(*map(append, range(12)))

    items = (await app.client.get(LIST, "a")).payload["items"]
    assert sorted(items) == sorted(f"{number}.{n}" for number in range(12) for n in range(25))
    assert await outbox(app) == [("a", version) for version in range(1, 302)]


async def test_a_bad_write_fails_alone_whether_python_or_postgres_refuses_it(app):
    await app.db.pool.execute("ALTER TABLE memql.outbox ADD CHECK (row_id <> '7')")
    writes = [app.store.put(LIST, str(n), {"size": -1 if n == 3 else n}, OWNER) for n in range(20)]

    outcomes = await asyncio.gather(*writes, return_exceptions=True)

    failed = {n: type(each) for n, each in enumerate(outcomes) if isinstance(each, Exception)}
    assert failed == {3: Invalid, 7: asyncpg.CheckViolationError}
    stored = await app.db.pool.fetch("SELECT id FROM memql.rows WHERE concept = $1", LIST)
    expected = {str(n) for n in range(20)} - {"3", "7"}
    assert {row["id"] for row in stored} == {row_id for row_id, _ in await outbox(app)} == expected


async def test_a_transaction_that_fails_takes_its_rows_and_entries_with_it(app):
    write = Write(LIST, "a", OWNER, lambda *_: Change({"size": 1}), {})

    with pytest.raises(ZeroDivisionError):
        async with app.store.writer.transaction(None) as transaction:
            assert (await transaction.write([write]))[0].version == 1
            raise ZeroDivisionError

    assert await outbox(app) == []
    assert (await app.store.write(write)).version == 1


async def test_a_stamp_can_move_without_a_version(app):
    await app.apply(MIRRORED)
    erp = connector_actor("erp")
    await app.store.write(Write(LIST, "a", erp, lambda *_: Change({"size": 1}, stamp=1), {}))

    restamp = Write(LIST, "a", erp, lambda *_: Change({}, stamp=2, appends=False), {})
    assert await app.store.write(restamp) is None

    row = await app.db.pool.fetchrow("SELECT * FROM memql.rows WHERE concept = $1", LIST)
    assert (row["version"], row["stamp"], row["payload"]) == (1, 2, {"size": 1})
    assert row["created_by"] == "connector:erp"


async def test_a_write_decided_before_a_concept_became_a_mirror_does_not_commit(app, db):
    deciding, swapped = asyncio.Event(), asyncio.Event()

    async def stall(*_):
        deciding.set()
        await swapped.wait()

    hook = '@trigger(before="write", concept="v1:t:list")\nautomation stall { row.size = 1 }'
    await app.apply(LISTS + hook)
    app.store.before_write = stall
    writing = asyncio.create_task(app.store.put(LIST, "a", {}, OWNER))
    await deciding.wait()
    await install(db, MIRRORED, CONNECTORS)
    swapped.set()

    with pytest.raises(MirrorWriteRefused):
        await writing
    assert await db.pool.fetchval("SELECT count(*) FROM memql.rows WHERE concept = $1", LIST) == 0


async def test_a_swap_waits_for_a_fenced_transaction(app, db):
    async with app.store.writer.transaction(None):
        swapping = asyncio.create_task(install(db, MIRRORED, CONNECTORS))
        waiting = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
        await eventually(lambda: db.pool.fetchval(waiting))
        assert not swapping.done()
    await swapping


async def test_writes_fail_as_unavailable_while_the_database_is_away_and_then_recover(
    app, postgres
):
    name = await app.db.pool.fetchval("SELECT current_database()")
    admin = await asyncpg.connect(postgres)
    await admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    await admin.execute(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = $1", name
    )

    for _ in range(3):
        with pytest.raises(Unavailable, match="database_unavailable"):
            await app.client.put(LIST, "a", {})

    await admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    await admin.close()
    assert (await app.client.put(LIST, "a", {})).id == "a"


@contextlib.asynccontextmanager
async def row_a_locked(app):
    await app.store.put(LIST, "a", {}, OWNER)
    async with app.db.session() as connection:
        await connection.execute("BEGIN; SELECT FROM memql.rows WHERE id = 'a' FOR UPDATE")
        yield


async def test_a_locked_row_holds_up_only_its_own_writes_which_stay_in_order(app):
    async with row_a_locked(app):
        first = asyncio.ensure_future(add(app, "first"))
        await asyncio.ensure_future(app.store.put(LIST, "in-its-batch", {}, OWNER))
        second = asyncio.ensure_future(add(app, "second"))
        await asyncio.ensure_future(app.store.put(LIST, "later", {}, OWNER))
        assert not first.done() and not second.done()

    assert (await second).payload["items"] == ["first", "second"]


async def test_a_write_gives_up_on_a_row_that_stays_locked(app, monkeypatch):
    monkeypatch.setattr(writer, "LOCKED_SECONDS", 0.1)
    async with row_a_locked(app):
        with pytest.raises(Unavailable, match="row_locked"):
            await add(app, "refused")

    assert (await add(app, "taken")).payload["items"] == ["taken"]


@pytest.fixture
def unread(app, monkeypatch):
    """Every batch is taken to be of new rows."""
    monkeypatch.setattr(novelty, "STREAK", 0)
    return app


async def test_a_new_row_needs_no_read_and_has_the_databases_time(unread):
    await unread.db.pool.execute("DROP FUNCTION memql.read")
    before = await unread.db.pool.fetchval("SELECT clock_timestamp()")

    row = await unread.store.put(LIST, "a", {}, OWNER)

    times = "SELECT created_at, memql.instant(created_at) FROM memql.{} WHERE id = 'a'"
    [(created_at, text)] = await unread.db.pool.fetch(times.format("rows"))
    assert [(created_at, text)] == await unread.db.pool.fetch(times.format("versions"))
    assert row.created_at == text
    assert created_at > before


async def test_a_row_wrongly_taken_for_new_is_merged_and_judged_as_ever(start, monkeypatch):
    monkeypatch.setattr(novelty, "STREAK", 0)
    app = await start("""
        @rowAuthz(owner="user")
        concept note {
          user   string!
          title  string!
          text   string
        }""")
    ann, bob = await app.client_for("ann"), await app.client_for("bob")
    await ann.put("v1:t:note", "a", {"title": "one", "text": "kept"})

    merged = await ann.put("v1:t:note", "a", {"title": "two"})
    invalid_if_new = await ann.put("v1:t:note", "a", {"text": "changed"})
    with pytest.raises(Forbidden):
        await bob.put("v1:t:note", "a", {"title": "taken"})

    assert merged.payload["text"] == "kept"
    assert invalid_if_new.payload == {"user": "ann", "title": "two", "text": "changed"}
    assert len(await ann.history("v1:t:note", "a")) == 3


async def test_a_transaction_of_many_rows_gives_each_write_its_own_outcome(app):
    def sized(number, size):
        return Write(LIST, f"r{number}", OWNER, lambda *_: Change({"size": size}), {"kind": "raw"})

    writes = [*(sized(n, -1 if n == 300 else n) for n in range(600)), sized(0, 7)]
    async with app.store.writer.transaction(None) as transaction:
        outcomes = await transaction.write(writes)

    assert isinstance(outcomes.pop(300), Invalid)
    assert [row.payload["size"] for row in outcomes] == [*range(300), *range(301, 600), 7]
    assert sorted(await outbox(app)) == sorted(
        (row.id.rpartition(":")[2], row.version) for row in outcomes
    )
    assert (await app.client.get(LIST, "r0")).payload == {"size": 7}
