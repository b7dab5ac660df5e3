"""A bundle that calls each capability, and an HTTP service that a test can watch and upset."""

import asyncio
import contextlib
import hashlib
import json
from collections import defaultdict

import pytest
from aiohttp import web

from memql.errors import MemqlError
from tests.harness import eventually
from tests.servers.loopback import serve_app

TOKEN = "sk-live-0123456789"
REQUEST = {
    "destination": "string!",
    "path": "string",
    "query": "object",
    "headers": "map[string]string",
    "allowStatus": "[]int",
}


def calling(name, capability, trailer="", **fields):
    """An automation `name` that passes its arguments on to the capability."""
    declared = "args {\n" + "".join(f"{field} {kind}\n" for field, kind in fields.items()) + "}"
    passed = ", ".join(f"{field}: args.{field}" for field in fields)
    return f"""
action {name}Now {{
  {declared}
  capability {capability}({passed})
}}
@template
automation {name} {{
  {declared}
  result := action {name}Now({passed}) {trailer}
  return result
}}
"""


WRITE = {**REQUEST, "method": "string", "body": "any", "confirm": "string"}
BUNDLE = (
    calling("fetch", "http.get", **REQUEST)
    + calling("send", "http.request", **WRITE)
    + calling("insist", "http.request", "retry(3)", **WRITE)
    + calling("runScript", "shell.script", script="string!", params="object")
    + calling("readText", "fs.readFile", path="string!")
)


@contextlib.contextmanager
def raises(code, saying=""):
    with pytest.raises(MemqlError) as caught:
        yield caught
    assert caught.value.code == code, caught.value
    assert saying in caught.value.message


async def effects(app, **filters):
    return await app.client.builtin("platform.listEffects", **filters)


async def only_effect(app, status):
    """Waits until there is one with that status."""
    (found,) = await eventually(lambda: effects(app, status=status))
    return await app.client.builtin("platform.showEffect", effectId=found["id"])


async def add_worker(app, name, *capabilities):
    token = f"token-of-{name}"
    digest = hashlib.sha256(token.encode()).hexdigest()
    await app.client.builtin(
        "platform.addWorker", name=name, capabilities=capabilities, tokenSha256=digest
    )
    return token


async def everything_stored(db):
    tables = await db.pool.fetch("SELECT tablename FROM pg_tables WHERE schemaname = 'memql'")
    dumps = [f"SELECT string_agg(t::text, ' ') FROM memql.\"{name}\" t" for (name,) in tables]
    return " ".join([await db.pool.fetchval(dump) or "" for dump in dumps])


class Service:
    """Writes to any path. `upsets[path]` lists what goes wrong there, one request at a time."""

    def __init__(self):
        self.requests = []
        self.written = []
        self.held = []
        self.upsets = defaultdict(list)
        self._keys = set()

    @contextlib.asynccontextmanager
    async def running(self):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._answer)
        async with contextlib.AsyncExitStack() as stack:
            self.url = await serve_app(stack, app, handler_cancellation=True)
            yield self

    def destinations(self, **options):
        """`once` is `api` again, declared to honour idempotency keys."""
        shared = {"credentials": {"Authorization": f"Bearer {TOKEN}"}, **options}
        return json.dumps(
            {
                "api": {"url": f"{self.url}/v1", **shared},
                "once": {"url": f"{self.url}/once", "idempotent": True, **shared},
            }
        )

    async def _answer(self, request):
        path, body = request.path, await request.text()
        self.requests.append(request)
        upset = self.upsets[path].pop(0) if self.upsets[path] else ""
        if isinstance(upset, web.Response):
            return upset
        await self._fail(request, upset, "before")
        if request.method == "GET":
            is_there = path.removesuffix("/receipt") in self.written
            return web.json_response({"found": is_there}, status=200 if is_there else 404)
        key = request.headers["Idempotency-Key"]
        if not (path.startswith("/once") and key in self._keys):
            self._keys.add(key)
            self.written.append(path)
        await self._fail(request, upset, "after")
        return web.json_response({"wrote": body}, status=201)

    async def _fail(self, request, upset, moment):
        if upset == f"drop {moment}":
            request.transport.abort()
        elif upset == f"hang {moment}":
            self.held.append(request.path)
        else:
            return
        await asyncio.Future()
