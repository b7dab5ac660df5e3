"""A loopback HTTP proxy that fails one request, just before or just after its server acts on it.

proxy = await Proxy(server_url).open(stack)
proxy.lose("after", "PUT", "/manifests/")
held = proxy.hold("before", "PUT", "/manifests/")
await held.reached.wait()  # then kill the engine, or `held.released.set()`
"""

import asyncio
import re
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web
from yarl import URL

from tests.servers.loopback import serve

HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding"}


@dataclass
class Fault:
    when: str
    method: str
    path: str
    reached: asyncio.Event = field(default_factory=asyncio.Event)
    released: asyncio.Event = field(default_factory=asyncio.Event)
    is_lost: bool = False
    """Whether the connection is cut, once the request is released."""


class Proxy:
    def __init__(self, upstream):
        self.upstream = str(upstream).rstrip("/")
        self.forwarded = []
        """The method and path of each request that the server was sent."""
        self.intercept = lambda request: None
        """May give a response, in place of the server's."""
        self._faults = []

    async def open(self, stack):
        session = aiohttp.ClientSession(auto_decompress=False, skip_auto_headers=["Content-Type"])
        self._session = await stack.enter_async_context(session)
        self.url = await serve(stack, self._handle)
        return self

    def hold(self, when, method, path=""):
        """Stops the next request whose path matches, `before` or `after` the server answers it."""
        assert when in ("before", "after")
        self._faults.append(Fault(when, method, path))
        return self._faults[-1]

    def lose(self, when, method, path=""):
        fault = self.hold(when, method, path)
        fault.is_lost = True
        fault.released.set()
        return fault

    def count(self, method, path=""):
        return sum(m == method and bool(re.search(path, p)) for m, p in self.forwarded)

    async def _handle(self, request):
        if (response := self.intercept(request)) is not None:
            return response
        body = await request.content.read()  # now, so that a held request outlives its sender
        if await self._is_cut("before", request):
            return web.Response()
        self.forwarded.append((request.method, request.path))
        async with self._session.request(
            request.method,
            URL(self.upstream + request.raw_path, encoded=True),
            headers=_passed_on(request.headers),
            data=body or None,
            allow_redirects=False,
        ) as reply:
            if await self._is_cut("after", request):
                return web.Response()
            response = web.StreamResponse(status=reply.status, headers=_passed_on(reply.headers))
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await response.write(chunk)
            return response

    async def _is_cut(self, when, request):
        for fault in self._faults:
            is_due = (fault.when, fault.method) == (when, request.method)
            if is_due and re.search(fault.path, request.path_qs):
                self._faults.remove(fault)
                fault.reached.set()
                await fault.released.wait()
                if fault.is_lost and request.transport:
                    request.transport.abort()
                return fault.is_lost
        return False


def _passed_on(headers):
    return [(name, value) for name, value in headers.items() if name.lower() not in HOP_BY_HOP]
