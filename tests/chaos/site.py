"""An installation: PostgreSQL, engine processes that each reach it by a relay, and the program."""

import contextlib
import itertools
import json
from dataclasses import dataclass

from memql.store.database import Database, is_outage
from memql.store.migrate import migrate
from tests.chaos import program
from tests.chaos.postgres import Postgres
from tests.chaos.relay import Relay
from tests.chaos.remote import WEBHOOK_SECRET
from tests.harness import eventually, install, start_process

PATIENCE_SECONDS = 180
"""For anything that must happen in the end. It allows for a machine that is very busy."""
API = ["--role", "bff"]
WORKER = ["--role", "agent", "--role", "drain", "--connector", program.CONNECTOR]
ENGINES = {"api-1": API, "api-2": API, "worker-1": WORKER, "worker-2": WORKER}
# An entry that died of the faults would be no loss, but it would excuse a gap from the check.
SETTINGS = {
    "MEMQL_SYNC_OUTBOX_MAX_ATTEMPTS": "1000",
    "MEMQL_SYNC_INBOUND_MAX_ATTEMPTS": "1000",
    "MEMQL_SYNC_BACKOFF_BASE_SECONDS": "0.1",
    "MEMQL_SYNC_BACKOFF_MAX_SECONDS": "1",
}


class Replica:
    """One engine, through all of its restarts."""

    def __init__(self, arguments, relay, log, env):
        self.relay, self.log = relay, log
        self._arguments, self._env = arguments, env | {"MEMQL_DATABASE_URL": relay.url}
        self._life = contextlib.AsyncExitStack()

    async def start(self):
        await self.stop()
        self.engine = await start_process(
            self._life, self.log, "serve", *self._arguments, env=self._env, ready=False
        )

    async def stop(self):
        await self._life.aclose()


@dataclass
class Era:
    """A time in which the shelf had one origin."""

    is_mirror: bool
    first: dict
    """Each row's version just after it began."""
    last: dict | None = None
    """And just before it ended."""
    met_a_late_write: bool = False
    """One that was decided in the era before, and reached the database in this."""


class Site:
    def __init__(self, folder, remote):
        self._folder, self.remote = folder, remote
        self._editions = itertools.count(1)
        self.eras = [Era(is_mirror=True, first={})]

    async def open(self, stack, env=None, names=ENGINES):
        self.postgres = await Postgres(self._folder / "database").open(stack)
        self.db = await Database.connect((await Relay(self.postgres).open(stack)).url)
        stack.push_async_callback(self.db.close)
        await migrate(self.db)
        await self.swap()
        env = SETTINGS | self._credentials() | (env or {})
        self.replicas = {}
        for name in names:
            relay = await Relay(self.postgres).open(stack)
            self.replicas[name] = Replica(ENGINES[name], relay, self._folder / f"{name}.log", env)
            stack.push_async_callback(self.replicas[name].stop)
            await self.replicas[name].start()
        self.apis = [self.replicas[name] for name in names if ENGINES[name] is API]
        await self.wait_until_ready()
        return self

    async def wait_until_ready(self):
        for replica in self.replicas.values():
            await eventually(replica.engine.is_ready, PATIENCE_SECONDS)

    async def swap(self, scheduled=True):
        """Puts a new edition in force, which differs by a comment."""
        await self._install(self.eras[-1].is_mirror, scheduled)

    async def flip(self):
        """Moves the shelf's origin to the other side."""
        ending = self.eras[-1]
        ending.last = await self._shelf_versions()
        await self._install(not ending.is_mirror, scheduled=True)
        self.eras.append(Era(not ending.is_mirror, await self._shelf_versions()))

    async def _install(self, shelf_is_mirror, scheduled):
        domains = program.domains(next(self._editions), shelf_is_mirror, scheduled)
        connectors = program.connectors(self.remote.url, shelf_is_mirror)
        await _through_outages(lambda: install(self.db, domains, connectors))

    async def _shelf_versions(self):
        """From the database, since at this moment no engine may be able to say."""
        query = "SELECT id, version FROM memql.rows WHERE concept = $1"
        return dict(await _through_outages(lambda: self.db.pool.fetch(query, program.SHELF)))

    def _credentials(self):
        secret, keys = self._folder / "secret", self._folder / "keys.json"
        secret.mkdir()
        (secret / "webhookSecret").write_text(WEBHOOK_SECRET)
        keys.write_text(json.dumps({"keys": {program.CONNECTOR: [WEBHOOK_SECRET]}}))
        billing = {"url": self.remote.url, "seconds": program.TIMEOUT_SECONDS}
        return {
            "MEMQL_SECRET_DIR": str(secret),
            "MEMQL_WEBHOOK_KEYS_FILE": str(keys),
            "MEMQL_EFFECT_DESTINATIONS": json.dumps({"billing": billing}),
        }


async def _through_outages(work):
    async def attempt():
        try:
            return [await work()]
        except Exception as error:
            assert not is_outage(error), error
            raise

    return (await eventually(attempt, PATIENCE_SECONDS))[0]
