"""One embedded PostgreSQL per test process, and a fresh database in it per test."""

import asyncio
import contextlib
import gc
import itertools

import asyncpg
import pytest

from memql.store.database import Database
from memql.store.embedded import embedded_postgres
from memql.store.migrate import migrate

_numbers = itertools.count()


def pytest_runtest_logfinish():
    """A collection over all that earlier tests left would stall an engine past its leases."""
    gc.collect()
    gc.freeze()


def _url(server, database):
    return server.replace("/postgres?", f"/{database}?")


async def _administer(server, statement):
    connection = await asyncpg.connect(server)
    await connection.execute(statement)
    await connection.close()


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """The server's URL. Its database `migrated` is the template for each test's."""
    stack = contextlib.AsyncExitStack()

    async def start():
        data, settings = tmp_path_factory.mktemp("postgres"), {"fsync": "off"}
        server = await stack.enter_async_context(embedded_postgres(data, settings))
        await _administer(server, "CREATE DATABASE migrated")
        db = await Database.connect(_url(server, "migrated"))
        await migrate(db)
        await db.close()
        return server

    with contextlib.closing(asyncio.new_event_loop()) as loop:
        try:
            yield loop.run_until_complete(start())
        finally:
            loop.run_until_complete(stack.aclose())


@pytest.fixture
async def new_database(postgres):
    """Makes a database and gives its URL. With `template="template0"` it is empty."""
    names = []

    async def create(template="migrated"):
        names.append(f"test_{next(_numbers)}")
        await _administer(postgres, f"CREATE DATABASE {names[-1]} TEMPLATE {template}")
        return _url(postgres, names[-1])

    yield create
    for name in names:
        await _administer(postgres, f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
async def database_url(new_database, tmp_path_factory, monkeypatch):
    """Every engine of the test shares a directory for artifacts, as it shares the database."""
    monkeypatch.setenv("MEMQL_ARTIFACT_DIRECTORY", str(tmp_path_factory.mktemp("artifacts")))
    return await new_database()


@pytest.fixture
async def db(database_url):
    db = await Database.connect(database_url)
    yield db
    await db.close()


@pytest.fixture
async def stacks():
    """Gives an exit stack each time it is called, and closes them all after the test."""
    async with contextlib.AsyncExitStack() as outer:

        def new():
            return outer.push_async_exit(contextlib.AsyncExitStack())

        yield new


@pytest.fixture
def start(database_url, stacks):
    """`await start(domains, ...)` gives a `harness.App`. Each call is another replica."""
    from tests import harness

    return lambda *args, **options: harness.start_app(stacks(), database_url, *args, **options)


@pytest.fixture
def spawn(database_url, stacks, tmp_path):
    """`await spawn("serve", "--role", "bff")` gives a `harness.Process` on the test's database."""
    from tests import harness

    def spawn(*arguments, env=None, **options):
        log = tmp_path / f"engine-{next(_numbers)}.log"
        env = {"MEMQL_DATABASE_URL": database_url, **(env or {})}
        return harness.start_process(stacks(), log, *arguments, env=env, **options)

    return spawn


@pytest.fixture
async def model(stacks):
    """A provider that says what the test tells it to."""
    from tests.servers.models import ModelServer

    return await ModelServer().start(stacks())
