"""SQL views: what they show, whom to, and how they follow edits."""

import asyncio
import json
from datetime import UTC, datetime
from decimal import Decimal

import asyncpg
import pytest

from memql.resources.views import with_views
from memql.runtime.admission import admit, compile_source
from memql.store.database import Database
from memql.store.migrate import migrate
from memql.store.programs import Loaded
from memql.store.views import gates, reader
from memql.store.views.builder import Builder
from tests.harness import eventually, install

BOOK = "concept book { title string  pin string }"
SECRET_PIN = "concept book { title string  pin string @secret }"


def domain(text, views=("book",), restricted=()):
    return with_views({"concepts.memql": text}, views, restricted)


class Library:
    """A database with no engine, so that each try at the DDL is the test's own."""

    def __init__(self, db, stack):
        self.db, self._stack, self._builder = db, stack, Builder(db)

    async def swap(self, text, views=("book",), name="lib"):
        source = await install(self.db, {name: domain(text, views)})
        self._loaded = Loaded(source, compile_source(source))

    async def build(self):
        await self._builder.reconcile(self._loaded)
        return [state.problem.reason for state in await gates.states(self.db) if state.problem]

    async def apply(self, *arguments, **options):
        await self.swap(*arguments, **options)
        return await self.build()

    async def store(self, row_id, payload, retired=False):
        """As some earlier declaration allowed."""
        await self.db.pool.execute(
            "INSERT INTO memql.rows VALUES (1, 1, now(), $3, 'v1:lib:book', $1, 'ada', '{}', $2)",
            *(row_id, payload, retired),
        )

    async def analyst(self, role=None):
        role = role or (await reader.find(self.db)).name
        connection = await asyncpg.connect(self.db.url, user=role, statement_cache_size=0)
        self._stack.callback(connection.terminate)
        await connection.set_type_codec(
            "jsonb", schema="pg_catalog", encoder=json.dumps, decoder=json.loads
        )
        return connection


@pytest.fixture
def library(db, stacks):
    return Library(db, stacks())


async def fields(connection, view="lib.book"):
    rows = await connection.fetch(f"SELECT * FROM {view} ORDER BY id")
    return [dict(list(row.items())[3:]) for row in rows]


async def test_columns_are_typed_and_a_value_of_another_type_is_null(library):
    await library.apply("""concept shelf { name string }
    concept book {
      title string  pages int  listPrice float  inPrint bool  due datetime  tags []string
      shelfId string
      @relationship(type="parent", field="shelfId", target=shelf, direction="outgoing")
    }""")
    good = {
        "title": "Émile",
        "pages": 10**30,
        "listPrice": Decimal("0.12345678901234567890123456789"),
        "inPrint": True,
        "tags": ["a"],
    }
    due = "2024-02-29t23:30:00.1234569-16:30"
    await library.store("a", good | {"due": due, "shelfId": "v1:lib:shelf:top"})
    wrong = {"title": 1, "pages": 1.5, "listPrice": "1", "inPrint": "true", "due": 1, "tags": "a"}
    await library.store("b", wrong)
    await library.store("c", good, retired=True)
    for n, due in enumerate(["2023-02-29T00:00:00Z", "now", "", "0000-01-01T00:00:00Z"]):
        await library.store(f"d{n}", {"due": due})

    first, *rest = await fields(await library.analyst())

    due = datetime(2024, 3, 1, 16, 0, 0, 123456, UTC)
    assert first == good | {"due": due, "shelfId": "top"}
    assert rest == [dict.fromkeys(first)] * 5


async def test_nothing_secret_internal_or_undeclared_shows_at_any_depth(library):
    await library.apply("""concept book {
      pin string @secret
      note string @internal
      card { last string  number string @secret  bank { name string  code string @secret } }
      loans []object { who string  token string @secret }
      byBranch map[string]object { copies int  token string @secret }
      extra object @open { token string @secret }
      kind string
      pay object @variant(discriminator="kind") {
        card { ref string @secret  last string }
        cash { ref string }
      }
    }""")
    payload = {
        "pin": "X",
        "note": "X",
        "removed": "X",
        "card": {"last": "42", "number": "X", "removed": "X", "bank": {"name": "b", "code": "X"}},
        "loans": [{"who": "ada", "token": "X"}, {"who": {"token": "X"}}, "X"],
        "byBranch": {"north": {"copies": 1, "token": "X"}},
        "extra": {"token": "X", "colour": "red"},
        "kind": "cash",
        "pay": {"ref": "X", "last": "42"},
    }
    await library.store("a", payload)

    assert await fields(await library.analyst()) == [
        {
            "card": {"last": "42", "bank": {"name": "b"}},
            "loans": [{"who": "ada"}, {}, None],
            "byBranch": {"north": {"copies": 1}},
            "extra": {"colour": "red"},
            "kind": "cash",
            "pay": {"last": "42"},
        }
    ]


async def test_a_readers_own_function_is_never_given_a_retired_row(library):
    await library.apply(BOOK)
    await library.store("live", {})
    await library.store("gone", {}, retired=True)
    analyst = await library.analyst()
    await analyst.execute("""
        CREATE TEMP TABLE seen (id text);
        CREATE FUNCTION pg_temp.note(text) RETURNS boolean COST 0.0000001 LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO seen VALUES ($1); RETURN true; END';
        SELECT FROM lib.book WHERE pg_temp.note(id)""")

    assert await analyst.fetchval("SELECT array_agg(id) FROM seen") == ["live"]
    options = "SELECT reloptions FROM pg_class WHERE oid = 'lib.book'::regclass"
    assert await analyst.fetchval(options) == ["security_barrier=true"]


async def test_not_even_the_databases_owner_writes_through_a_view(library):
    await library.apply(BOOK)
    with pytest.raises(asyncpg.ObjectNotInPrerequisiteStateError):
        await library.db.pool.execute("DELETE FROM lib.book")


async def test_a_view_follows_edits_while_it_is_being_queried(library):
    await library.apply(BOOK)
    await library.store("a", {"title": "t", "pin": "1", "year": 1999})
    dashboard, analyst, is_done = await library.analyst(), await library.analyst(), False

    async def poll():
        while not is_done:
            assert await dashboard.fetchval("SELECT title FROM lib.book") == "t"

    async def is_built():
        return not await library.build()

    polling = asyncio.create_task(poll())
    for declared, shown in [
        ("year int  pin string", {"pin": "1", "year": 1999}),
        ("year string  pin string", {"pin": "1", "year": None}),
        ("year int  pin string @secret", {"year": 1999}),
        ("", {}),
    ]:
        await library.swap(f"concept book {{ title string  {declared} }}")
        await eventually(is_built)
        assert await fields(analyst) == [{"title": "t", **shown}]
    is_done = True
    await polling

    await library.apply(BOOK, views=())
    assert await analyst.fetchval("SELECT to_regnamespace('lib')") is None


async def test_an_open_transaction_delays_the_ddl_but_not_the_secrecy(library):
    await library.apply(BOOK)
    await library.store("a", {"title": "t", "pin": "1"})
    dashboard, analyst = await library.analyst(), await library.analyst()
    async with dashboard.transaction():
        assert await fields(dashboard) == [{"title": "t", "pin": "1"}]

        await library.swap(SECRET_PIN)
        assert await fields(dashboard) == await fields(analyst) == [{"title": "t", "pin": None}]
        assert await library.build() == await library.build() == ["ViewInUse"]

        await library.apply(SECRET_PIN, views=())
        assert await fields(dashboard) == []
        await library.swap(SECRET_PIN)

    assert await library.build() == []
    assert await fields(dashboard) == [{"title": "t"}]


async def test_an_engine_swaps_and_writes_while_a_dashboard_holds_its_view(start, library, caplog):
    app = await start({"lib": domain(BOOK)})
    await eventually(lambda: app.db.pool.fetchval("SELECT to_regclass('lib.book') IS NOT NULL"))
    dashboard = await library.analyst()

    async def shows_the_year():
        return await fields(dashboard) == [{"title": "t", "year": 1999}]

    async with dashboard.transaction():
        await fields(dashboard)
        await app.apply({"lib": domain("concept book { title string  year int }")})
        await eventually(lambda: "lib.book will change when" in caplog.text)
        await app.client.put("v1:lib:book", "a", {"title": "t", "year": 1999})
    await eventually(shows_the_year)


async def test_what_others_built_on_a_view_is_kept_and_shows_no_secret(library):
    await library.apply(BOOK)
    await library.store("a", {"title": "t", "pin": "1"})
    await library.db.pool.execute("CREATE VIEW public.report AS SELECT * FROM lib.book")

    assert await library.apply("concept book { year int  title string  pin string }") == []
    assert await library.apply(SECRET_PIN) == ["ViewHasDependents"]
    assert await fields(library.db.pool, "public.report") == [{"title": "t", "pin": None}]


async def test_a_schema_or_a_table_that_is_not_ours_is_left_alone(library):
    pool = library.db.pool
    await pool.execute("CREATE SCHEMA sales; CREATE VIEW sales.book AS SELECT 7")
    assert await library.apply(BOOK, name="sales") == ["NameTaken"]
    assert await library.apply(BOOK) == []
    await pool.execute("CREATE TABLE lib.shelf AS SELECT 8")
    assert await library.apply(f"{BOOK} concept shelf {{ }}", ["book", "shelf"]) == ["NameTaken"]
    await library.apply(BOOK, views=())

    assert tuple(await pool.fetchrow("SELECT * FROM sales.book, lib.shelf")) == (7, 8)


async def test_a_copy_of_a_database_does_not_share_its_reader(new_database, stacks):
    db = await Database.connect(await new_database())
    await Library(db, stacks()).apply(BOOK)
    first, name = await reader.find(db), await db.pool.fetchval("SELECT current_database()")
    await db.pool.close()
    db = await Database.connect(await new_database(template=name))
    copy = Library(db, stacks())

    assert await copy.apply(BOOK) == []

    assert await fields(await copy.analyst()) == []
    with pytest.raises(asyncpg.InsufficientPrivilegeError):
        await fields(await copy.analyst(first.name))
    await db.close()


@pytest.mark.parametrize("may_create_roles", [True, False])
async def test_the_user_needs_no_superuser_and_is_told_what_it_lacks(
    db, new_database, stacks, may_create_roles
):
    url = await new_database(template="template0")
    name = url.partition("?")[0].rpartition("/")[2]
    await db.pool.execute(f"""
        CREATE ROLE {name} LOGIN {"CREATEROLE" * may_create_roles};
        ALTER DATABASE {name} OWNER TO {name}""")
    own = await Database.connect(url.replace("memql@", f"{name}@"))
    await migrate(own)
    library = Library(own, stacks())

    await library.apply(BOOK)
    if not may_create_roles:
        [state] = await gates.states(own)
        assert state.problem.reason == "ReaderRoleMissing"
        await db.pool.execute(state.problem.message.partition("run: ")[2])

    assert await library.build() == []
    assert await fields(await library.analyst()) == []
    assert await reader.set_password(own, await reader.find(own), "pw") is may_create_roles
    await own.close()


OWNED = '@rowAuthz(owner="who") concept book { who string }'
TWICE = {"a.memql": BOOK, "old/a.memql": BOOK, "old/namespace.pin": "old"}


@pytest.mark.parametrize(
    ("name", "files", "code"),
    [
        ("lib", domain(BOOK, ["boko"]), "view_unknown"),
        ("lib", domain(BOOK, ["v1:identity:user"]), "view_unknown"),
        ("lib", domain(OWNED, [], ["book"]), "view_unknown"),
        ("lib", domain(OWNED), "view_restricted"),
        ("lib", domain("@rowAuthz(clusterOwner) concept book { }"), "view_restricted"),
        ("lib", domain(OWNED, restricted=["book"]), None),
        ("lib", domain("@rowAuthz(public) concept book { }"), None),
        ("lib", domain(f"concept book {{ {'a' * 64} int }}"), "view_name_too_long"),
        ("lib", with_views(TWICE, ["book"], []), "view_ambiguous"),
        ("lib", with_views(TWICE, ["v1:old:book"], []), None),
        *((name, domain(BOOK), "view_schema_reserved") for name in ("public", "memql", "pg_toast")),
        ("public", domain(BOOK, []), None),
    ],
)
def test_a_bundle_is_judged_with_its_views(name, files, code):
    refusals = admit(None, {name: files}, {}).refusals.get(name, [])
    assert [found.code for found in refusals] == ([code] if code else [])
