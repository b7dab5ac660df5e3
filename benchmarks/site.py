"""An installation as users run one: engine processes, a database, and a system to sync with."""

import asyncio
import contextlib
import hashlib
import hmac
import os
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Final, NamedTuple, Self

import aiohttp
import asyncpg
import psutil
from aiohttp import web

from benchmarks.harness import FILLER, OWNER_KEY, Postgres
from memql.client import Client
from memql.language.values import Payload, decode_json, encode_json
from memql.runtime.admission import compile_source
from memql.store import indexes, programs
from memql.store.programs import ProgramSource
from tests.harness import eventually, free_port

LOG: Final = Path("build/engines.log")
WEBHOOK_KEY: Final = "bench"
SHOP: Final = """
@origin("erp")
concept product {
  title      string!
  stock      int
  updatedAt  datetime!
}

@mirroredTo("erp")
concept price {
  cents  int!
  note   string
}

mutation price setPrice {
  args {
    productId  string!
    cents      int!
    note       string
  }
  insert { id: args.productId, args.cents, args.note }
}
"""
"""A mirror that webhooks fill, and an origin that is pushed."""

until = partial(eventually, timeout=120)


class Remote:
    """The other system. It takes any push, but for the rows in `failing`."""

    url: str

    def __init__(self) -> None:
        self.pushed = 0
        self.failing: set[str] = set()

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[Self]:
        runner = web.ServerRunner(web.Server(self._take, access_log=None))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        try:
            yield self
        finally:
            await runner.cleanup()

    def connector(self, domain: str = "bench") -> Payload:
        """The spec that syncs the concepts of `SHOP`."""
        signing = {"scheme": "hmac-sha256-hex", "signatureHeader": "X-Signature"}
        product = {
            "concept": f"v1:{domain}:product",
            "id": "id",
            "fields": {name: name for name in ("title", "stock", "updatedAt")},
            "versionField": "updatedAt",
            "topics": {"upsert": ["product.updated"]},
        }
        http = {
            "baseUrl": self.url,
            "webhook": {**signing, "topic": "event", "record": "data"},
            "domains": [product, {"concept": f"v1:{domain}:price", "push": {"path": "/prices"}}],
        }
        return {"type": "http", "secretRef": {"name": "erp"}, "http": http}

    async def _take(self, request: web.BaseRequest) -> web.Response:
        if decode_json(await request.read())["rowId"] in self.failing:
            return web.Response(status=500)
        self.pushed += 1
        return web.Response()


class Cpu(NamedTuple):
    """Seconds used so far."""

    engines: float
    postgres: float


@dataclass
class Site:
    url: str
    """The database's."""
    sql: asyncpg.Connection
    folder: Path
    remote: Remote
    postmaster: psutil.Process
    stack: contextlib.AsyncExitStack
    engines: list[psutil.Process] = field(default_factory=list)
    api: str = ""
    client: Client = field(init=False)
    http: aiohttp.ClientSession = field(init=False)

    @classmethod
    @contextlib.asynccontextmanager
    async def empty(cls, postgres: Postgres) -> AsyncIterator[Self]:
        async with contextlib.AsyncExitStack() as stack:
            url = await stack.enter_async_context(postgres.database())
            sql = await asyncpg.connect(url)
            stack.push_async_callback(sql.close)
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            remote = await stack.enter_async_context(Remote().serving())
            postmaster = psutil.Process(sql.get_server_pid()).parent()
            yield cls(url, sql, folder, remote, postmaster, stack)

    async def start(self, *command: str, **env: str) -> None:
        """Runs `memql` until the site ends. The first to be started is the one that is called."""
        LOG.parent.mkdir(exist_ok=True)
        port = free_port()
        env |= {"MEMQL_DATABASE_URL": self.url, "MEMQL_PORT": str(port)}
        env |= {"MEMQL_OWNER_KEY": OWNER_KEY, "MEMQL_LOG_LEVEL": "warning"}
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "memql", *command, "--host", "127.0.0.1"),
            env=os.environ | env,
            stdout=subprocess.DEVNULL,
            stderr=self.stack.enter_context(LOG.open("ab")),
        )
        self.stack.push_async_callback(_stop, process)
        self.engines.append(psutil.Process(process.pid))
        api = f"http://127.0.0.1:{port}"
        if not self.api:
            self.api = api
            self.client = await self.stack.enter_async_context(Client(api, OWNER_KEY))
            self.http = await self.stack.enter_async_context(aiohttp.ClientSession(api))

        async def is_ready() -> bool:
            if process.returncode is not None:
                raise RuntimeError(f"memql {command[0]} has exited; see {LOG}")
            with contextlib.suppress(aiohttp.ClientError):
                async with self.http.get(f"{api}/readyz") as response:
                    return response.ok
            return False

        await until(is_ready)

    def save(self, domains: Mapping[str, str], connectors: Mapping[str, Payload] = {}) -> None:
        """Writes the files that `memql dev` and `memql check` read."""
        for name, text in domains.items():
            (self.folder / name).mkdir(exist_ok=True)
            (self.folder / name / "automations.memql").write_text(text)
        for name, spec in connectors.items():
            self._save("memql.io/v1alpha1", "Connector", name, spec=spec)
            self._save("v1", "Secret", "erp", stringData={"webhookSecret": WEBHOOK_KEY})

    async def dev(self, text: str, **env: str) -> None:
        """Serves one domain, `bench`, with the connector `erp` if it holds `SHOP`."""
        self.save({"bench": text}, {"erp": self.remote.connector()} if SHOP in text else {})
        await self.start("dev", str(self.folder), **env)

    async def get(self, path: str) -> bytes:
        """For the routes that the client does not wrap."""
        async with self.http.get(path, raise_for_status=True) as response:
            return await response.read()

    async def set_price(self, product: str, cents: int, note: str = FILLER) -> None:
        await self.client.mutation("bench.setPrice", productId=product, cents=cents, note=note)

    async def webhook(self, product: str, number: int, title: str = FILLER) -> None:
        """A greater `number` is a later version."""
        version = f"2026-01-01T00:00:00.{number:09}Z"
        record = {"id": product, "title": title, "stock": number, "updatedAt": version}
        body = encode_json({"event": "product.updated", "data": record})
        headers = {"X-Signature": hmac.new(WEBHOOK_KEY.encode(), body, hashlib.sha256).hexdigest()}
        async with self.http.post("/inbound/erp", data=body, headers=headers) as response:
            response.raise_for_status()

    async def pushed(self, count: int) -> None:
        await until(lambda: self.remote.pushed >= count)

    async def holds(self, condition: str) -> None:
        """Waits for an SQL condition."""
        await until(lambda: self.sql.fetchval(f"SELECT {condition}"))

    async def indexed(self) -> None:
        """Waits until the indexes derived for the bundles' concepts are built."""
        source = ProgramSource.decode(await self.sql.fetchval(programs.SQL["active_source"]))
        derived = indexes.derive(compile_source(source)).items()
        wanted = {name for name, index in derived if index.concept.split(":")[1] in source.domains}

        async def are_built() -> bool:
            found = await self.sql.fetch(indexes.SQL["existing"], indexes.PREFIX)
            return wanted <= {name for name, is_valid in found if is_valid}

        await until(are_built)

    def cpu(self) -> Cpu:
        # The postmaster is credited with each backend that has exited.
        used = sum(self.postmaster.cpu_times()[:4])
        for backend in self.postmaster.children():
            with contextlib.suppress(psutil.NoSuchProcess):
                used += sum(backend.cpu_times()[:2])
        return Cpu(sum(sum(engine.cpu_times()[:2]) for engine in self.engines), used)

    def megabytes(self, which: str = "VmRSS") -> float:
        """Of the largest engine. `VmHWM` is its peak."""
        statuses = (Path(f"/proc/{engine.pid}/status").read_text() for engine in self.engines)
        sizes = (int(status.partition(f"{which}:")[2].split()[0]) for status in statuses)
        return max(sizes, default=0) * 1024 / 1e6

    def _save(self, version: str, kind: str, name: str, **body: Payload) -> None:
        resource = {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **body}
        (self.folder / f"{kind}-{name}.yaml").write_bytes(encode_json(resource))


async def _stop(process: asyncio.subprocess.Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        process.terminate()
    await process.wait()
