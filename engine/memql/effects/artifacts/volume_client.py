"""A directory that another pod serves, as a backend."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Final

import aiohttp
from yarl import URL

from memql.effects.artifacts.backend import STALL_SECONDS, Source, missing, unavailable
from memql.effects.contract import OutcomeUnknown
from memql.effects.remote import Remote
from memql.errors import Unavailable

PLACE: Final = "the artifact volume"
START_SECONDS: Final = 60
"""How long a call waits for the pod, which starts on first use and restarts on an upgrade."""
RETRY_SECONDS: Final = 0.25


class Volume:
    def __init__(self, url: str, key: str) -> None:
        self._objects = URL(url) / "objects"
        self._headers = {"Authorization": f"Bearer {key}"}
        self._remote = Remote("artifact_volume", PLACE, STALL_SECONDS)

    async def write(self, key: str, chunks: AsyncIterator[bytes]) -> None:
        with Source(chunks) as source:
            async with self._call("PUT", key, source):
                pass

    async def read(self, key: str) -> AsyncGenerator[bytes, None]:
        async with self._call("GET", key) as response:
            async for chunk in response.content.iter_any():
                yield chunk

    async def delete(self, key: str) -> None:
        async with self._call("DELETE", key):
            pass

    @contextlib.asynccontextmanager
    async def _call(
        self, method: str, key: str, body: Source | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with contextlib.AsyncExitStack() as stack:
                response = await self._once_it_listens(stack, method, key, body)
                if response.status == 404:
                    raise missing(PLACE)
                if not response.ok:
                    raise unavailable(PLACE, await response.text())
                yield response
        except OutcomeUnknown as unknown:
            raise unavailable(PLACE, str(unknown)) from None

    async def _once_it_listens(
        self, stack: contextlib.AsyncExitStack, method: str, key: str, body: Source | None
    ) -> aiohttp.ClientResponse:
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(Unavailable):  # no connection, so none of the body was taken
                exchange = self._remote.exchange(method, self._objects / key, self._headers, body)
                return await stack.enter_async_context(exchange)
            await asyncio.sleep(RETRY_SECONDS)
        cause = "its pod does not answer; see `kubectl describe pod -l memql.io/role=artifacts`"
        raise unavailable(PLACE, cause)
