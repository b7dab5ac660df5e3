"""GitHub's REST API, for one repository.

Only a write raises `OutcomeUnknown`. A read that fails in the same way is just `Unavailable`.
"""

import asyncio
import time
from collections.abc import AsyncIterable, AsyncIterator, Mapping
from datetime import datetime
from typing import Final, TypeVar

import aiohttp
import msgspec
from yarl import URL

from memql.effects.contract import OutcomeUnknown
from memql.effects.github.replies import RateLimited, failure
from memql.effects.github.settings import Access
from memql.effects.remote import Remote, body_of, holds, origin_of
from memql.errors import Forbidden, Invalid, TooLarge
from memql.language.values import Payload, encode_json

T = TypeVar("T")

HEADERS: Final = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
MAX_REPLY_BYTES: Final = 32 << 20
PAGE_SIZE: Final = 100
MAX_PAGES: Final = 100
RENEW_SECONDS: Final = 1800
"""An installation's token lasts an hour, and is not used with less than this left."""


class Identified(msgspec.Struct):
    id: int


class _Grant(msgspec.Struct):
    token: str
    expires_at: datetime


class GitHub:
    """Holds no connection, so it needs no closing. Keep it for its token and its rate limit."""

    def __init__(self, access: Access) -> None:
        self.access = access
        self._remote = Remote("github", f"GitHub at {access.api.origin()}", access.seconds)
        self._grants: dict[bool, _Grant] = {}
        self._renewing = asyncio.Lock()
        self._quiet_until = 0.0

    def url(self, path: str, **query: str | int) -> URL:
        """Under the repository. The path is text: only its slashes mean anything."""
        return (self.access.api / "repos" / self.access.repository / path).with_query(query)

    async def get(self, kind: type[T], path: str, **query: str | int) -> T:
        with self._remote.reading():
            url = self.url(path, **query)
            return (await self._call(kind, "GET", url, await self._authorized()))[0]

    async def pages(self, kind: type[T], path: str, **query: str | int) -> AsyncIterator[T]:
        """Every page, or an error: a listing that was cut short would pass for an absence."""
        url = self.url(path, per_page=PAGE_SIZE, **query)
        for _ in range(MAX_PAGES):
            with self._remote.reading():
                page, following = await self._call(kind, "GET", url, await self._authorized())
            yield page
            if following is None:
                return
            url = following
        raise TooLarge("github_list_too_long", f"{path} has over {MAX_PAGES * PAGE_SIZE:,} items")

    async def write(self, kind: type[T], method: str, path: str, body: Payload) -> T:
        return (await self._call(kind, method, self.url(path), await self._authorized(), body))[0]

    async def upload(self, url: URL, media: str, size: int, chunks: AsyncIterable[bytes]) -> None:
        headers = {**await self._authorized(), "Content-Type": media, "Content-Length": str(size)}
        async with self._remote.exchange("POST", self._trusted(url), headers, chunks) as response:
            await self._check(f"POST {url.path}", response)

    async def serves(self, path: str, size: int, sha256: str) -> bool:
        """Whether downloading it gives exactly those bytes."""
        headers = {**await self._authorized(), "Accept": "application/octet-stream"}
        url = self.url(path)
        with self._remote.reading():
            async with self._remote.download(url, headers, self.access.downloads) as response:
                await self._check(f"GET {url.path}", response)
                return await holds(response, size, sha256)

    async def installation_token(self, *, only_to_clone: bool = False) -> str:
        """An App's, for this repository alone."""
        async with self._renewing:
            grant = self._grants.get(only_to_clone)
            if not grant or grant.expires_at.timestamp() < time.time() + RENEW_SECONDS:
                grant = self._grants[only_to_clone] = await self._mint(only_to_clone)
            return grant.token

    async def _authorized(self) -> dict[str, str]:
        """GitHub bans those who go on asking while they are limited. Minting has its own limit."""
        if (wait := self._quiet_until - time.monotonic()) > 0:
            raise RateLimited(wait)
        if self.access.app_id:
            return _bearing(await self.installation_token())
        return _bearing(self.access.token.get_secret_value()) if self.access.token else HEADERS

    async def _mint(self, only_to_clone: bool) -> _Grant:
        headers = _bearing(_app_token(self.access))
        body: Payload = {"repositories": [self.access.repository.partition("/")[2]]}
        if only_to_clone:
            body["permissions"] = {"contents": "read"}
        with self._remote.reading():
            found, _ = await self._call(Identified, "GET", self.url("installation"), headers)
            url = self.access.api / f"app/installations/{found.id}/access_tokens"
            return (await self._call(_Grant, "POST", url, headers, body))[0]

    async def _call(
        self,
        kind: type[T],
        method: str,
        url: URL,
        headers: Mapping[str, str],
        body: Payload | None = None,
    ) -> tuple[T, URL | None]:
        """The reply, and the page after it."""
        request, sent = f"{method} {url.path[:200]}", None if body is None else encode_json(body)
        if sent:
            headers = {**headers, "Content-Type": "application/json"}
        try:
            async with (
                asyncio.timeout(self.access.seconds),
                self._remote.exchange(method, self._trusted(url), headers, sent) as response,
            ):
                await self._check(request, response)
                reply = msgspec.json.decode(await body_of(response, MAX_REPLY_BYTES), type=kind)
                following = response.links.get("next")
                return reply, URL(following["url"]) if following else None
        except TimeoutError:
            raise OutcomeUnknown(f"no answer came within {self.access.seconds:g} s") from None
        except (msgspec.DecodeError, ValueError):
            raise OutcomeUnknown(f"the answer to {request} is not GitHub's; check apiUrl") from None

    def _trusted(self, url: URL) -> URL:
        """GitHub names some URLs itself: the next page, and where to upload."""
        if origin_of(url) not in self.access.trusted:
            message = (
                f"GitHub pointed to {origin_of(url)[:200]}, which gets no credentials; "
                "if uploads belong there, set uploadOrigin"
            )
            raise Forbidden("github_origin_refused", message)
        return url

    async def _check(self, request: str, response: aiohttp.ClientResponse) -> None:
        if 200 <= response.status < 300:
            return
        body = await body_of(response, MAX_REPLY_BYTES)
        error = failure(request, response.status, response.headers, body)
        if isinstance(error, RateLimited):
            self._quiet_until = time.monotonic() + error.seconds
        elif response.status in (401, 403):  # a new token has any permission granted since
            self._grants.clear()
        raise error


def _bearing(token: str) -> dict[str, str]:
    return {**HEADERS, "Authorization": f"Bearer {token}"}


def _app_token(access: Access) -> str:
    """Dated a minute back, against a clock that runs ahead of GitHub's."""
    import jwt  # brings cryptography, which an idle engine can do without

    assert access.app_id and access.private_key
    now = int(time.time()) - 60
    claims = {"iss": access.app_id.strip(), "iat": now, "exp": now + 600}
    try:
        return jwt.encode(claims, access.private_key.get_secret_value().strip(), "RS256")
    except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
        message = "privateKey is not the App's private key, as the .pem file that GitHub gives"
        raise Invalid("github_key_invalid", message) from None
