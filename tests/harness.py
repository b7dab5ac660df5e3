"""Engines for tests: in this process or in their own, always on a real PostgreSQL."""

import asyncio
import contextlib
import inspect
import itertools
import json
import os
import signal
import socket
import sys
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from memql.api.server import listening
from memql.client import Client
from memql.resources.connector import ConnectorSpec
from memql.roles import ROLES
from memql.runtime.admission import compile_source
from memql.runtime.engine import Engine
from memql.runtime.secrets import GivenSecrets
from memql.runtime.settings import Settings
from memql.store.database import Database
from memql.store.programs import ProgramSource, activate, active_source

ROOT = Path(__file__).parents[1]
SHOP = ROOT / "examples" / "shop"
OWNER_KEY = "the-owner-key"

_first_port = 11_000 + os.getpid() % 19 * 1000
_ports = itertools.cycle(range(_first_port, _first_port + 1000))


def program_source(domains, connectors=None):
    """A domain is its files, or one text. A lone text is the domain `t`."""
    if isinstance(domains, str):
        domains = {"t": domains}
    return ProgramSource(
        {
            name: {"automations.memql": files} if isinstance(files, str) else files
            for name, files in domains.items()
        },
        dict(connectors or {}),
    )


async def install(db, domains, connectors=None):
    source = program_source(domains, connectors)
    await activate(db, source, compile_source(source))
    return source


async def eventually(check, timeout=30):
    """Gives the first truthy value of `check`, which may be async and may assert meanwhile."""
    deadline = asyncio.get_running_loop().time() + timeout
    while True:
        overdue = asyncio.get_running_loop().time() > deadline
        try:
            value = check()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            raise AssertionError(f"still {value!r} after {timeout} s")
        except AssertionError:
            if overdue:
                raise
        await asyncio.sleep(0.02)


def free_port():
    """Below those that the kernel hands out, so that nobody takes it while a server is starting."""
    while True:
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", next(_ports)))
            return probe.getsockname()[1]


@dataclass
class Served:
    """What both kinds of engine offer: the API, as the owner or as anyone else."""

    url: str
    stack: contextlib.AsyncExitStack

    async def connect(self):
        self.client = await self.stack.enter_async_context(Client(self.url, OWNER_KEY))
        self.http = await self.stack.enter_async_context(aiohttp.ClientSession(self.url))

    async def client_for(self, user, role="writer"):
        made = await self.client.request("POST", ("v1", "keys"), {"user": user, "role": role})
        return await self.stack.enter_async_context(Client(self.url, made.result["key"]))

    async def cli(self, *arguments, key=OWNER_KEY):
        return await memql(*arguments, env={"MEMQL_URL": self.url, "MEMQL_KEY": key})


@dataclass
class App(Served):
    engine: Engine

    @property
    def store(self):
        return self.engine.store

    @property
    def db(self):
        return self.engine.store.db

    async def apply(self, domains, connectors=None):
        """Swaps the program. The connectors stay as they are unless given."""
        if connectors is None:
            connectors = self.store.programs.current.source.connectors
        self.engine.credentials.specs = _specs(connectors)
        await install(self.db, domains, connectors)
        await self.store.programs.refresh()

    async def stop(self):
        await self.stack.aclose()


async def start_app(
    stack,
    url,
    domains=None,
    *,
    connectors=None,
    secrets=None,
    roles=ROLES,
    is_local=False,
    **settings,
):
    """Without `domains`, it is another replica of the program in force."""
    db = await Database.connect(url)
    stack.push_async_callback(db.close)
    if domains is not None:
        await install(db, domains, connectors)
    source = await active_source(db)
    credentials = GivenSecrets(_specs(source.connectors), secrets or {})
    engine = Engine(
        db, Settings(owner_key=OWNER_KEY, **settings), credentials, roles, is_local=is_local
    )
    await stack.enter_async_context(engine.running())
    await engine.wait_until_ready()
    port = await stack.enter_async_context(listening(engine, "127.0.0.1", 0))
    app = App(f"http://127.0.0.1:{port}", stack, engine)
    await app.connect()
    return app


@dataclass
class Process(Served):
    process: asyncio.subprocess.Process
    log: Path

    async def kill(self):
        await self._end(signal.SIGKILL)

    async def stop(self):
        await self._end(signal.SIGCONT, signal.SIGTERM)

    async def _end(self, *signals):
        with contextlib.suppress(ProcessLookupError):
            for each in signals:
                self.process.send_signal(each)
        await self.process.wait()

    async def is_ready(self):
        if self.process.returncode is not None:
            raise RuntimeError(f"the engine exited:\n{self.log.read_text()}")
        with contextlib.suppress(aiohttp.ClientError):
            async with self.http.get("/readyz") as response:
                return response.ok
        return False


async def start_process(stack, log, *arguments, env=None, port=None, ready=True):
    """Runs `memql dev ...` or `memql serve ...` on a free port."""
    port = port or free_port()
    with log.open("ab") as output:
        process = await _spawn(
            (*arguments, "--host", "127.0.0.1"),
            {"MEMQL_PORT": str(port), "MEMQL_OWNER_KEY": OWNER_KEY, **(env or {})},
            stdout=output,
            stderr=output,
        )
    engine = Process(f"http://127.0.0.1:{port}", stack, process, log)
    stack.push_async_callback(engine.stop)
    await engine.connect()
    if ready:
        await eventually(engine.is_ready, timeout=60)
    return engine


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


async def memql(*arguments, env=None):
    pipe = asyncio.subprocess.PIPE
    process = await _spawn(arguments, env or {}, stdout=pipe, stderr=pipe)
    out, err = await process.communicate()
    return Finished(process.returncode, out.decode(), err.decode())


async def _spawn(arguments, env, **streams):
    command = (sys.executable, "-m", "memql", *map(str, arguments))
    return await asyncio.create_subprocess_exec(*command, env=os.environ | env, **streams)


def _specs(connectors):
    return {name: ConnectorSpec.model_validate(spec) for name, spec in connectors.items()}
