"""A directory that another pod serves, as a backend."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Final

import aiohttp

from memql.effects.artifacts.backend import STALL_SECONDS, Source, missing, unavailable

PLACE: Final = "the artifact volume"
START_SECONDS: Final = 60
"""How long a call waits for the pod, which starts on first use and restarts on an upgrade."""
RETRY_SECONDS: Final = 0.25


class Volume:
    def __init__(self, url: str, key: str) -> None:
        self._url = url.rstrip("/")
        self._headers = {"Authorization": f"Bearer {key}"}

    async def write(self, key: str, chunks: AsyncIterator[bytes]) -> None:
        source = Source(chunks)
        try:
            async with self._call("PUT", key, source):
                pass
        except Exception as error:
            raise source.failure or error from None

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
        timeout = aiohttp.ClientTimeout(sock_connect=1, sock_read=STALL_SECONDS)
        try:
            async with (
                aiohttp.ClientSession(timeout=timeout, middlewares=[_once_it_listens]) as session,
                session.request(
                    method, f"{self._url}/objects/{key}", headers=self._headers, data=body
                ) as response,
            ):
                if response.status == 404:
                    raise missing(PLACE)
                if not response.ok:
                    raise unavailable(PLACE, await response.text())
                yield response
        except aiohttp.ClientError:
            cause = "its pod does not answer; see `kubectl describe pod -l memql.io/role=artifacts`"
            raise unavailable(PLACE, cause) from None


async def _once_it_listens(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    clock = asyncio.get_running_loop().time
    deadline = clock() + START_SECONDS
    while True:
        try:
            return await send(request)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            if clock() > deadline:
                raise
        except aiohttp.ClientError:  # or aiohttp would send what is left of the body as a whole one
            raise unavailable(PLACE, "the connection to its pod broke") from None
        await asyncio.sleep(RETRY_SECONDS)
