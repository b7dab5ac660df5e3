"""A typed client for the HTTP API. Numbers keep every digit: decimals arrive as `Decimal`.

async with Client.from_environment() as memql:
    await memql.mutation("shop.setPrice", productId="p1", cents=1299)
    async for product in memql.rows_of("shop.products"):
        print(product["title"])
"""

import contextlib
import os
from collections.abc import AsyncIterable, AsyncIterator, Mapping
from datetime import datetime
from typing import Final, Generic, Literal, Self, TypeAlias, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from memql import errors
from memql.language.values import Payload, Value, decode_json, encode_json

T = TypeVar("T")
Kind: TypeAlias = Literal["query", "mutation", "logic", "automation", "builtin"]

DEFAULT_URL: Final = "http://127.0.0.1:8080"
FOLLOW_SECONDS: Final = 20
TRANSFER: Final = aiohttp.ClientTimeout(sock_connect=10, sock_read=600)
"""A large file takes as long as it takes, so only silence is timed."""
_KINDS: Final[list[type[errors.MemqlError]]] = [
    *errors.MemqlError.__subclasses__(),
    errors.TooLarge,
]
_ERRORS: Final = {kind.status: kind for kind in _KINDS if kind.__module__ == errors.__name__}


class Page(msgspec.Struct, Generic[T]):
    result: T
    cursor: str | None = None


class Concept(msgspec.Struct, rename="camel"):
    id: str
    data_state: Literal["mirror", "origin", "native"]
    data_origin: str
    data_mirrored_to: list[str]
    origin: str
    """Where its source lives, which says nothing about its data."""
    description: str = ""


class Row(msgspec.Struct, rename="camel"):
    id: str
    concept: str
    created_at: datetime
    created_by: str
    payload: Payload


class Version(Row):
    version: int
    retired: bool = False


class Client:
    """Raises the classes of `memql.errors`, such as `MirrorWriteRefused`."""

    def __init__(self, url: str, key: str, *, timeout: float | None = 300) -> None:
        self._url = url.rstrip("/")
        self._session = aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {key.strip()}", "Content-Type": "application/json"},
            timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=10),
        )

    @classmethod
    def from_environment(cls, url: str | None = None) -> Self:
        if not (key := os.environ.get("MEMQL_KEY")):
            raise errors.Unauthenticated("unauthenticated", "set MEMQL_KEY to an API key")
        return cls(url or os.environ.get("MEMQL_URL") or DEFAULT_URL, key)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def call(
        self, kind: Kind, name: str, args: Payload | None = None, cursor: str | None = None
    ) -> Page[Value]:
        return await self.request("POST", ("v1", kind, name), args or {}, cursor)

    async def query(self, name: str, /, **args: Value) -> Value:
        """The first page's result. `rows_of` goes through them all."""
        return (await self.call("query", name, args)).result

    def rows_of(self, name: str, /, **args: Value) -> AsyncIterator[Payload]:
        return self._pages("POST", ("v1", "query", name), args)

    async def mutation(self, name: str, /, **args: Value) -> Row:
        return msgspec.convert((await self.call("mutation", name, args)).result, Row)

    async def logic(self, name: str, /, **args: Value) -> Value:
        return (await self.call("logic", name, args)).result

    async def automation(self, name: str, /, **args: Value) -> Value:
        return (await self.call("automation", name, args)).result

    async def builtin(self, name: str, /, **args: Value) -> Value:
        return (await self.call("builtin", name, args)).result

    async def concepts(self) -> list[Concept]:
        page = await self.request("GET", ("v1", "concepts"))
        return msgspec.convert(page.result, list[Concept])

    async def get(self, concept: str, row_id: str) -> Row:
        page = await self.request("GET", ("v1", "rows", concept, row_id))
        return msgspec.convert(page.result, Row)

    async def put(self, concept: str, row_id: str, payload: Payload) -> Row:
        page = await self.request("PUT", ("v1", "rows", concept, row_id), payload)
        return msgspec.convert(page.result, Row)

    async def history(self, concept: str, row_id: str) -> list[Version]:
        """Oldest first."""
        path = ("v1", "rows", concept, row_id, "history")
        return [msgspec.convert(each, Version) async for each in self._pages("GET", path)]

    async def changes(
        self, concept: str, cursor: str | None = None, *, wait: float | None = None
    ) -> Page[list[Version]]:
        """The changes after `cursor`, or from the start. With none, it waits `wait` seconds."""
        query = {} if wait is None else {"wait": str(wait)}
        page = await self.request("GET", ("v1", "changes", concept), None, cursor, **query)
        return Page(msgspec.convert(page.result, list[Version]), page.cursor)

    async def follow(
        self, concept: str, cursor: str | None = None
    ) -> AsyncIterator[Page[list[Version]]]:
        """Pages of changes, for ever. Save each one's cursor with the work that it causes."""
        while True:
            page = await self.changes(concept, cursor, wait=FOLLOW_SECONDS)
            cursor = page.cursor
            if page.result:
                yield page

    async def artifact(self, artifact_id: str) -> AsyncIterator[bytes]:
        """Its bytes, as they arrive."""
        path = "v1", "artifacts", artifact_id
        async with self.exchange("GET", path, timeout=TRANSFER) as response:
            try:
                async for chunk in response.content.iter_any():
                    yield chunk
            except aiohttp.ClientError:
                message = "the download broke off; if that recurs, the engine's log has the cause"
                raise errors.Unavailable("download_broken", message) from None

    async def request(
        self,
        method: str,
        path: tuple[str, ...],
        body: Payload | None = None,
        cursor: str | None = None,
        **query: str,
    ) -> Page[Value]:
        """Any route. Each segment of `path` is escaped."""
        data = None if body is None else encode_json(body)
        query = {**query, "cursor": cursor} if cursor else query
        async with self.exchange(method, path, data, query) as response:
            if response.content_type != "application/json":
                raise self._stranger(response)
            answer = decode_json(await response.read())
        return Page(answer["result"], answer.get("cursor"))

    @contextlib.asynccontextmanager
    async def exchange(
        self,
        method: str,
        path: tuple[str, ...],
        data: bytes | AsyncIterable[bytes] | None = None,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: aiohttp.ClientTimeout | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A route whose bodies are not JSON. It gives a successful response, still unread."""
        address = "/".join([self._url, *(quote(segment, safe=":") for segment in path)])
        try:
            async with self._session.request(
                method,
                URL(address, encoded=True),
                data=data,
                params=query,
                headers=headers,
                timeout=timeout or self._session.timeout,
                allow_redirects=False,
            ) as response:
                if response.content_type == "application/problem+json":
                    raise _error(response.status, decode_json(await response.read()))
                if response.status >= 300:
                    raise self._stranger(response)
                yield response
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            message = f"cannot reach MemQL at {self._url} ({error}); check the URL"
            raise errors.Unavailable("engine_unreachable", message) from None

    def _stranger(self, response: aiohttp.ClientResponse) -> errors.Unavailable:
        message = f"{self._url} answered {response.status}, and not as MemQL would"
        return errors.Unavailable("engine_unreachable", message)

    async def _pages(
        self, method: str, path: tuple[str, ...], body: Payload | None = None
    ) -> AsyncIterator[Payload]:
        cursor = None
        while True:
            page = await self.request(method, path, body, cursor)
            for item in page.result:
                yield item
            if not (cursor := page.cursor):
                return


def _error(status: int, problem: Mapping[str, Value]) -> errors.MemqlError:
    code = problem["code"]
    kind = _ERRORS.get(status, errors.MemqlError)
    if code == "mirror_write_refused":
        kind = errors.MirrorWriteRefused
    details = {k: v for k, v in problem.items() if k not in ("title", "status", "code", "detail")}
    return kind(code, problem["detail"], **details)
