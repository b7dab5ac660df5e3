import contextlib
from datetime import UTC, datetime
from decimal import Decimal

import asyncpg
import pytest

from memql.sync.contract import (
    ConnectorError,
    Gone,
    Outage,
    Permanent,
    Pushed,
    Record,
    Ref,
    Rejected,
)
from tests.harness import eventually, free_port
from tests.unit.connectors.support import ITEM, MIRROR, ORIGIN, entry, listed

NAMES = {"name": "name"}


def spec(timeout="20s", **domain):
    domains = [{"concept": ITEM, "table": "items", **domain}]
    block = {"timeout": timeout, "domains": domains}
    return {"type": "postgres", "secretRef": {"name": "api"}, "postgres": block}


@pytest.fixture
async def other_url(new_database):
    return await new_database(template="template0")


@pytest.fixture
async def other(other_url):
    """A second database, in a time zone of its own."""
    connection = await asyncpg.connect(other_url)
    name = await connection.fetchval("SELECT current_database()")
    await connection.execute(f"ALTER DATABASE {name} SET timezone = 'Asia/Tokyo'")
    yield connection
    await connection.close()


@pytest.fixture
def table(other, other_url, bind):
    async def table(ddl, source, **domain):
        await other.execute(ddl)
        return bind(spec(**domain), source, {"uri": other_url + "\n"})

    return table


async def test_columns_become_fields_with_every_digit(table):
    source = """@origin("api") concept item {
      price float  at datetime  day datetime  code string  tags []string  note string  more object
    }"""
    connector = await table(
        """CREATE TABLE items (id bigint, price numeric, at timestamp, day date, code bigint,
                               tags text[], note text, more jsonb);
           INSERT INTO items VALUES (9007199254740993, 12345678901234567890.000000001,
             '2026-01-02 03:04:05.678', '2026-01-02', 42, '{a,b}', NULL, '{"n": 0.10}')""",
        source,
    )
    payload = {
        "price": Decimal("12345678901234567890.000000001"),
        "at": "2026-01-02T03:04:05.678+00:00",
        "day": "2026-01-02T00:00:00+00:00",
        "code": "42",
        "tags": ["a", "b"],
        "more": {"n": Decimal("0.10")},
    }
    assert await listed(connector) == [Record(ITEM, "9007199254740993", payload)]


async def test_a_view_with_odd_names_and_a_composite_key_pages_and_fetches(table):
    connector = await table(
        """CREATE SCHEMA "My Schema";
           CREATE VIEW "My Schema"."a""; {b}" AS
           SELECT 'x:' || n % 2 AS "Part", n, 'row ' || n AS "it's"
           FROM generate_series(1, 11) n""",
        MIRROR,
        table='My Schema.a"; {b}',
        key=["Part", "n"],
        fields={"name": "it's"},
        pageSize=2,
    )

    records = await listed(connector)

    assert sorted(record.id for record in records) == sorted(
        f"x%3A{n % 2}:{n}" for n in range(1, 12)
    )
    assert await connector.get([Ref(ITEM, record.id) for record in records]) == records


async def test_deleting_rows_between_pages_skips_none_of_the_rest(table, other):
    ddl = "CREATE TABLE items AS SELECT n AS id, 'a' AS name FROM generate_series(1, 6) n"
    connector = await table(ddl, MIRROR, fields=NAMES, pageSize=3)

    first = await connector.list(ITEM, None, None)
    await other.execute("DELETE FROM items WHERE id <= 3")
    second = await connector.list(ITEM, first.cursor, None)

    assert [record.id for record in second.records] == ["4", "5", "6"]


async def test_polling_keeps_rows_that_share_one_instant_across_pages(table):
    connector = await table(
        """CREATE TABLE items AS SELECT n AS id, 'a' AS name,
             timestamp '2026-01-02' - (n % 2) * interval '1 s' AS at
           FROM generate_series(1, 10) n""",
        MIRROR,
        fields=NAMES,
        changedAt="at",
        pageSize=2,
    )
    records = await listed(connector, since=datetime(2026, 1, 2, tzinfo=UTC))
    assert [record.id for record in records] == ["2", "4", "6", "8", "10"]


async def test_get_tells_live_rows_from_deleted_and_impossible_ones(table):
    connector = await table(
        """CREATE TABLE items (id int, name text, deleted_at timestamptz);
           INSERT INTO items VALUES (1, 'a', NULL), (2, 'b', now())""",
        MIRROR,
        fields=NAMES,
        gone="deleted_at",
    )
    results = await connector.get([Ref(ITEM, name) for name in ("1", "2", "3", "01", "'; --")])
    assert [type(result) for result in results] == [Record, Gone, Gone, Gone, Gone]


async def test_a_view_that_raises_proves_no_absence(table):
    ddl = """CREATE VIEW items AS SELECT n AS id, (1 / (n - 1))::text AS name
             FROM generate_series(1, 2) n"""
    connector = await table(ddl, MIRROR, fields=NAMES)

    broken, fine = await connector.get([Ref(ITEM, "1"), Ref(ITEM, "2")])

    assert "division by zero" in str(broken)
    assert fine == Record(ITEM, "2", {"name": "1"})


async def test_repeated_and_null_keys_are_set_aside(table):
    connector = await table(
        """CREATE TABLE items (id int, name text);
           INSERT INTO items VALUES (1, 'a'), (2, 'b'), (2, 'c'), (NULL, 'd'), (3, 'e')""",
        MIRROR,
        fields=NAMES,
        pageSize=2,
    )
    assert [(type(record), record.id) for record in await listed(connector)] == [
        (Record, "1"),
        (Rejected, "2"),
        (Rejected, "2"),
        (Record, "3"),
        (Rejected, None),
    ]


TARGET = """CREATE TABLE items (id int PRIMARY KEY, name varchar(10), cents int CHECK (cents >= 0),
                                theirs text DEFAULT 'kept')"""
COLUMNS = {"name": "name", "cents": "cents"}


async def test_pushing_is_idempotent_and_leaves_other_columns_alone(table, other):
    connector = await table(TARGET, ORIGIN, fields=COLUMNS)
    await connector.push([entry("1", name="old", cents=1), entry("2", name="b")])
    changes = [entry("1", 2, name="'); --"), entry("2", 2, deleted=True)]

    await connector.push(changes)
    written = await other.fetch("SELECT xmin, * FROM items")
    assert await connector.push(changes) == [Pushed(), Pushed()]

    assert await other.fetch("SELECT xmin, * FROM items") == written
    assert [tuple(row)[1:] for row in written] == [(1, "'); --", None, "kept")]
    assert await connector.get([Ref(ITEM, "1"), Ref(ITEM, "2")]) == [
        Record(ITEM, "1", {"name": "'); --", "cents": None}),
        Gone(ITEM, "2"),
    ]


async def test_a_retired_row_that_is_still_in_the_table_reads_as_live(table):
    connector = await table(TARGET + "; INSERT INTO items VALUES (1)", ORIGIN, fields=COLUMNS)
    [copy] = await connector.get([Ref(ITEM, "1", {"deleted": True})])
    assert copy.payload["deleted"] is None


async def test_a_row_that_the_table_refuses_fails_alone(table, other):
    connector = await table(TARGET, ORIGIN, fields=COLUMNS)
    refused = [
        entry("2", cents=-1),
        entry("3", name="far too long to fit"),
        entry("01"),
        entry("x"),
    ]

    results = await connector.push([entry("1", name="a"), *refused, entry("4", name="d")])

    assert [type(result) for result in results] == [Pushed, *[Permanent] * 4, Pushed]
    assert await other.fetchval("SELECT array_agg(name ORDER BY id) FROM items") == ["a", "d"]


async def test_a_child_that_comes_before_its_parent_is_worth_another_try(table):
    ddl = "CREATE TABLE items (id text PRIMARY KEY, name text REFERENCES items)"
    connector = await table(ddl, ORIGIN, fields=NAMES)

    child, other = await connector.push([entry("child", name="parent"), entry("other")])

    assert isinstance(child, ConnectorError) and not isinstance(child, Permanent)
    assert other == Pushed()


async def test_a_time_keeps_its_instant_and_a_retired_row_can_stay(table, other):
    connector = await table(
        "CREATE TABLE items (id text PRIMARY KEY, at timestamp, deleted bool)",
        '@mirroredTo("api") concept item { at datetime  deleted bool }',
        retire="update",
    )
    await connector.push(
        [entry("a", at="2026-01-02T03:00:00+02:00"), entry("b", at="", deleted=True)]
    )
    rows = await other.fetch("SELECT * FROM items ORDER BY id")
    assert list(map(tuple, rows)) == [("a", datetime(2026, 1, 2, 1), None), ("b", None, True)]


@pytest.mark.parametrize(
    ("ddl", "said"),
    [
        ("SELECT", "no table or view items"),
        ("CREATE TABLE items (id text, nmae text)", "no column name; did you mean `nmae`?"),
        ("CREATE TABLE items (id text, name text)", "no unique index"),
    ],
)
async def test_a_table_that_does_not_fit_is_named_with_its_fix(table, ddl, said):
    connector = await table(ddl, ORIGIN, fields=NAMES)
    [result] = await connector.push([entry("a")])
    assert type(result) is ConnectorError
    assert said in str(result)


async def test_a_locked_table_is_an_error_and_not_an_empty_page(table, other):
    connector = await table(TARGET, MIRROR, fields=NAMES, timeout="200ms")
    async with other.transaction():
        await other.execute("LOCK items")
        with pytest.raises(ConnectorError, match="look for a lock"):
            await listed(connector)


async def test_it_reconnects_after_the_database_drops_it(table, other):
    connector = await table(TARGET + "; INSERT INTO items VALUES (1)", MIRROR, fields=NAMES)
    await listed(connector)
    await other.execute(
        """SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
           WHERE datname = current_database() AND pid <> pg_backend_pid()"""
    )
    with contextlib.suppress(Outage):  # this call may be the one that finds the connection dead
        await listed(connector)
    assert len(await listed(connector)) == 1


@pytest.mark.parametrize(
    "uri", ["postgresql://u:hunter2@127.0.0.1:{}/d", "postgresql://u:hunter2/x"]
)
async def test_an_unreachable_database_is_an_outage_that_hides_the_password(bind, uri):
    connector = bind(spec(), MIRROR, {"uri": uri.format(free_port())})
    with pytest.raises(Outage, match="cannot connect") as raised:
        await listed(connector)
    assert "hunter2" not in str(raised.value)


async def test_an_engine_mirrors_one_table_and_pushes_to_another(other, other_url, start):
    await other.execute(
        """CREATE TABLE items AS SELECT 1 AS id, 'a' AS name, now() AS at;
           CREATE TABLE notes (id text PRIMARY KEY, name text)"""
    )
    connector = spec(fields=NAMES, changedAt="at", pollEvery="100ms")
    connector["postgres"]["domains"] += [{"concept": "v1:t:note", "table": "notes"}]
    source = f"""{MIRROR}
        @mirroredTo("api") concept note {{ name string }}
        query item items {{ paginate 10 }}"""
    app = await start(source, connectors={"api": connector}, secrets={"api": {"uri": other_url}})

    async def holds(name):
        return [row["payload"] for row in await app.client.query("t.items")] == [{"name": name}]

    await eventually(lambda: holds("a"))
    await other.execute("UPDATE items SET name = 'b', at = now()")
    await eventually(lambda: holds("b"))
    await app.client.put("v1:t:note", "n", {"name": "pushed"})
    assert await eventually(lambda: other.fetchval("SELECT name FROM notes")) == "pushed"
