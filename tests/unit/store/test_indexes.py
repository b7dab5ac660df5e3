import asyncio
import contextlib
import json
import random

import pytest

from memql.language.actors import Actor
from memql.store import indexes
from memql.store.batch import MAX_ID_BYTES
from memql.store.database import Database
from memql.store.reads.seeks import MAX_KEYS
from tests.harness import eventually
from tests.unit.store.reading import OWNER, Library

CONCEPTS = """
concept shelf {
  code  string
}

@rowAuthz(owner="seller", clusterOwner)
concept item {
  seller   string
  kind     string
  state    string
  name     string
  size     int
  shelfId  string
  @relationship(type="parent", field="shelfId", target=shelf, direction="outgoing")
}
"""
ROWS = 12_000
PAGE = 10


def query(name, predicate=None, sort=None, as_of=None):
    clauses = [predicate and f"filter row => {predicate}", sort and f"sort {sort}"]
    clauses += [as_of and f'asOf "{as_of}"']
    lines = ["args {\n x any\n}", *filter(None, clauses), f"paginate {PAGE}"]
    return f"query item {name} {{\n" + "\n".join(lines) + "\n}\n"


async def derived(db):
    """From the oid of each index derived for the domain `t` to whether it is valid."""
    found = await db.pool.fetch(
        "SELECT oid, indisvalid FROM pg_index JOIN pg_class ON oid = indexrelid "
        "WHERE starts_with(relname, $1)",
        f"{indexes.PREFIX}v1:t:",
    )
    return dict(map(tuple, found))


def rows_read(plan):
    own = (plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0)) * plan["Actual Loops"]
    return own * ("Relation Name" in plan) + sum(map(rows_read, plan.get("Plans", ())))


PLANNED = {
    "equalAndSorted": ("row.kind == args.x", '"size", "desc"', "k1"),
    "twoEqualities": ('row.kind == args.x && row.state == "s1"', '"name", "asc"', "k1"),
    "optional": ("args.x == nil || row.kind == args.x", '"row.createdAt"', "k1"),
    "omitted": ("args.x == nil || row.kind == args.x", '"row.createdAt"', None),
    "amongEqualKeys": (None, '"state"', None),
    "mixedDirections": (None, '"state", "asc", "size", "desc"', None),
    "prefix": ("row.name startsWith args.x", '"name", "asc"', "n7"),
    "range": ("row.size < args.x", '"size", "desc"', 500),
    "since": ("row.createdAt > args.x", '"row.createdAt", "asc"', "2026-01-01T02:00:00Z"),
    "unsorted": ("row.size == args.x", None, 7),
    "byIds": ("row.id in args.x", '"name"', ["r5", "r11000"]),
    "children": ("childOf(shelf => shelf.code == args.x)", '"size"', "c5"),
    "inRare": ("row.name in args.x", '"size"', ["n7", "n9000", "none"]),
    "inNumbers": ("row.size in args.x", '"name"', [7, 7, 900]),
    "inCommon": ("row.kind in args.x", '"size", "desc"', ["k1", "k2"]),
    "eitherField": ('row.name == args.x || row.seller == "u3"', '"size"', "n7"),
    "eitherOrId": ("row.name == args.x || row.id == args.x", '"size"', "n7"),
    "childrenOfSome": ("childOf(shelf => shelf.code in args.x)", '"size"', ["c5", "c6"]),
    "childrenById": ("childOf(shelf => shelf.id == args.x)", None, "s5"),
}


@pytest.mark.parametrize("analysed", [False, True])
async def test_a_page_reads_little_more_than_its_rows_and_keeps_its_plan(database_url, analysed):
    db = await Database.connect(database_url, size=1)
    text = CONCEPTS + "".join(query(name, *parts[:2]) for name, parts in PLANNED.items())
    # Row n was written n seconds into that day, so ten have changed since.
    text += query("past", "row.size == args.x", '"name"', "2026-01-01T03:19:50Z")
    shop = await Library.open(db, text)
    await db.pool.execute(
        f"""ALTER TABLE memql."v1:t:item" SET (autovacuum_enabled = off);
        INSERT INTO memql.rows SELECT 1, 1, '2026-01-01Z'::timestamptz + n * interval '1 s', false,
            'v1:t:item', 'r' || n, 'ann', '{{}}', jsonb_build_object(
                'seller', 'u' || n % 11, 'kind', 'k' || n % 4, 'state', 's' || n % 3,
                'name', 'n' || n, 'size', n % 997, 'shelfId', 'v1:t:shelf:s' || n % 2000,
                'filler', repeat('.', 300))
        FROM generate_series(1, {ROWS}) AS n"""
    )
    await shop.load("shelf", {f"s{n}": {"code": f"c{n}"} for n in range(2000)})
    await shop.build_indexes()
    if analysed:
        await db.pool.execute("ANALYZE")
    statements = []
    async with db.pool.acquire() as connection:
        connection.add_query_logger(statements.append)

    async def cost(name, actor, value):
        """Of the first page, and of the twentieth or the last."""
        cursor, ran = None, []
        for _ in range(20):
            _, cursor = await shop.page(name, actor, cursor, x=value)
            await asyncio.sleep(0)  # the logger is called from the loop
            ran.append(statements[-1])
            if cursor is None:
                break
        explain = "EXPLAIN (ANALYZE, FORMAT JSON) "
        plans = [await db.pool.fetchval(explain + s.query, *s.args[0]) for s in (ran[0], ran[-1])]
        return max(rows_read(json.loads(plan)[0]["Plan"]) for plan in plans)

    costs = {name: await cost(name, OWNER, value) for name, (*_, value) in PLANNED.items()}
    costs["ownRows"] = await cost("omitted", Actor("u3", "writer"), None)
    costs["past"] = await cost("past", OWNER, 7)
    replanned = "SELECT statement FROM pg_prepared_statements WHERE custom_plans > 5"

    assert {name: read for name, read in costs.items() if read > 3 * PAGE} == {}
    assert await db.pool.fetch(replanned) == []
    await db.close()


async def test_rows_that_two_keys_find_come_once_and_in_order(db):
    either = 'row.kind in args.x || row.state == "s1"'
    counted = f"query item counted {{\n args {{ x any }}\n filter row => {either}\n count\n}}"
    shop = await Library.open(db, CONCEPTS + query("either", either, '"size", "asc"') + counted)
    rows = {f"r{n:02}": {"kind": f"k{n % 4}", "state": f"s{n % 3}", "size": n} for n in range(90)}
    await shop.load("item", rows)
    await shop.build_indexes()
    kinds = ["k1", "k2", "k1"]

    expected = [key for key, row in rows.items() if row["kind"] in kinds or row["state"] == "s1"]
    assert await shop.ids("either", x=kinds) == expected
    assert await shop.value("counted", x=kinds) == {"count": len(expected)}


async def test_the_past_is_filtered_by_what_rows_held_then(db):
    clauses = 'args { at string }\n filter row => row.kind == "a"\n asOf args.at ?? latest'
    shop = await Library.open(
        db,
        f'{CONCEPTS}query item then {{\n {clauses}\n sort "size", "asc"\n paginate 2\n}}\n'
        f"query item counted {{\n {clauses}\n count\n}}",
    )
    await shop.build_indexes()
    names = ["same", "left", "moved", "retired", "also"]
    before = {name: {"kind": "a", "size": n} for n, name in enumerate(names)}
    await shop.write("item", {**before, "joined": {"kind": "b"}})
    at = await db.pool.fetchval("SELECT memql.instant(max(created_at)) FROM memql.versions")
    now = {"left": {"kind": "b"}, "moved": {"kind": "a", "size": -1}}
    await shop.write("item", {**now, "joined": {"kind": "a"}, "new": {"kind": "a"}})
    await shop.write("item", {"retired": before["retired"]}, retired=True)

    assert await shop.ids("then", at=at) == names
    assert await shop.value("counted", at=at) == {"count": len(names)}


async def test_the_largest_values_fit_the_widest_index(db):
    fields = [f"f{n}" for n in range(MAX_KEYS + 2)]
    concept = "concept item {\n n float\n" + "".join(f" {f} string\n" for f in fields) + "}\n"
    shop = await Library.open(
        db,
        concept
        + query("widest", sort=", ".join(f'"{field}"' for field in fields[:MAX_KEYS]))
        + query("wider", "row.f0 == args.x", ", ".join(f'"{field}"' for field in fields[1:]))
        + query("numbers", "row.n == args.x", '"f0"'),
    )
    await shop.build_indexes()
    chance = random.Random(1)

    def noise(length):
        return "".join(chr(chance.randrange(0x10000, 0x10FFFF)) for _ in range(length))

    row_id = noise(MAX_ID_BYTES // 4)
    payload = {field: noise(5000) for field in fields} | {"n": chance.randrange(10**999)}
    twin = payload | {"f0": payload["f0"] + "!", "n": payload["n"] + 1}
    await shop.write("item", {row_id: payload, "twin": twin})

    assert len(await derived(db)) == 3
    assert await shop.ids("widest") == ["twin", row_id]
    assert await shop.ids("wider", x=payload["f0"]) == [row_id]
    assert await shop.ids("numbers", x=payload["n"]) == [row_id]


@contextlib.asynccontextmanager
async def maintained(store):
    task = asyncio.create_task(indexes.maintain(store))
    yield
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await task


async def test_indexes_follow_the_program(db):
    concept = "concept item {\n name string\n size int\n}\n"
    by_name = query("up", sort='"name", "asc"') + query("down", sort='"name", "desc"')
    shop = await Library.open(db, concept + by_name + query("one", "row.id == args.x", '"size"'))

    async def settled(count):
        found = await derived(db)
        assert list(found.values()) == [True] * count
        return [found]

    async with maintained(shop.store):
        [first] = await eventually(lambda: settled(1))
        await shop.apply(concept + by_name + query("sized", "row.size == args.x"))
        [second] = await eventually(lambda: settled(2))
        assert first.keys() < second.keys()
        await shop.apply("concept other {\n name string\n}")
        await eventually(lambda: settled(0))


async def test_writes_go_on_during_a_build_and_an_interrupted_one_is_repaired(db):
    concept = "concept item {\n name string\n}\n"
    shop = await Library.open(db, concept)
    await shop.build_indexes()
    await shop.apply(concept + query("q", sort='"name"'))

    async with db.session() as blocker, blocker.transaction():
        await blocker.execute('LOCK memql."v1:t:item" IN ROW EXCLUSIVE MODE')
        building = asyncio.create_task(shop.build_indexes())
        broken = await eventually(lambda: derived(db))
        await shop.write("item", {"a": {"name": "meanwhile"}})
        assert not await indexes.reconcile(db, shop.store.program)
        await db.pool.execute(
            "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_progress_create_index "
            "WHERE datname = current_database()"
        )
        await asyncio.gather(building, return_exceptions=True)
    assert list(broken.values()) == [False]

    await shop.build_indexes()

    assert list((await derived(db)).values()) == [True]
