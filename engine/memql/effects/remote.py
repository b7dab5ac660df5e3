"""Careful HTTP for effects: no proxy, cookie or silent resend, and no URL or body in an error."""

import contextlib
import hashlib
import ipaddress
import ssl
from collections.abc import AsyncIterable, AsyncIterator, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Final

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from memql.effects.contract import OutcomeUnknown
from memql.errors import Forbidden, Invalid, MemqlError, Unavailable
from memql.sockets import abortive_socket

SLOWEST_BYTES_PER_SECOND: Final = 1 << 20
"""An upload is given the time that it takes at this rate."""
MAX_REDIRECTS: Final = 3
REDIRECTS: Final = frozenset({301, 302, 303, 307, 308})
NOT_ACTED_ON: Final = frozenset({301, 307, 308, *range(400, 500), 501, 503})
"""Any other failure, a 500 or a gateway's 504, may have come after the write."""


@dataclass(frozen=True, slots=True)
class Remote:
    """Another system. Not reaching it is `Unavailable`; any later failure is `OutcomeUnknown`."""

    kind: str
    """Begins the code of each error, as in `github_unreachable`."""
    name: str
    seconds: float = 30
    """The longest silence. The caller bounds the whole exchange."""
    trust: ssl.SSLContext | None = None
    """In place of the system's certificate authorities."""

    @contextlib.asynccontextmanager
    async def exchange(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        body: bytes | AsyncIterable[bytes] | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """On a connection of its own: a kept one that closes as we send would leave a doubt."""
        sent = CIMultiDict(headers)
        sent.setdefault("User-Agent", "memql")
        timeout = aiohttp.ClientTimeout(connect=self.seconds / 2, sock_read=self.seconds)
        connector = aiohttp.TCPConnector(
            ssl=self.trust or True, socket_factory=partial(abortive_socket, self.seconds)
        )
        try:
            async with (
                aiohttp.ClientSession(
                    connector=connector, timeout=timeout, middlewares=[_only_once]
                ) as session,
                session.request(method, url, headers=sent, data=body, allow_redirects=False) as got,
            ):
                yield got
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            cause = getattr(error, "os_error", "timed out")
            message = f"cannot connect to {self.name} ({cause}); check its url"
            raise Unavailable(f"{self.kind}_unreachable", message) from None
        except aiohttp.SocketTimeoutError:
            raise OutcomeUnknown(f"no answer came within {self.seconds:g} s") from None
        except aiohttp.ClientError:
            raise OutcomeUnknown("the reply broke off, or was not HTTP") from None

    @contextlib.asynccontextmanager
    async def download(
        self, url: URL, headers: Mapping[str, str], origins: Collection[URL]
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Follows redirects within its own origin and `origins`. Credentials follow none."""
        allowed = {origin_of(each) for each in (url, *origins)}
        for _ in range(MAX_REDIRECTS + 1):
            async with self.exchange("GET", url, headers) as response:
                if response.status not in REDIRECTS:
                    yield response
                    return
            headers = {"Accept": headers.get("Accept", "*/*")}
            try:  # as it is written, since a signature may cover its spelling
                url = url.join(URL(response.headers["Location"], encoded=True))
                origin = origin_of(url)
            except (KeyError, ValueError):
                raise OutcomeUnknown("it redirected a download to no valid URL") from None
            if origin not in allowed:
                message = (
                    f"{self.name} redirected a download to {origin[:200]}; "
                    "if you trust that, add it to its download origins"
                )
                raise Forbidden(f"{self.kind}_redirect_refused", message)
        message = f"{self.name} redirected a download more than {MAX_REDIRECTS} times"
        raise Forbidden(f"{self.kind}_redirect_refused", message)

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """A read that breaks off has changed nothing."""
        try:
            yield
        except OutcomeUnknown as unknown:
            message = f"reading from {self.name} failed: {unknown}"
            raise Unavailable(f"{self.kind}_unavailable", message) from None


@contextlib.contextmanager
def after_writing(*but: type[MemqlError]) -> Iterator[None]:
    """The write may stand, so a failure to confirm it must not be recorded as its failure."""
    try:
        yield
    except but:
        raise
    except MemqlError as error:
        raise OutcomeUnknown(f"it was sent, but {error.message}") from None


def secure_url(text: str, what: str, allow_loopback: bool) -> URL:
    """A URL that may be trusted with credentials. The error does not repeat it: it may be one."""
    try:
        url = URL(text.strip())
    except ValueError:
        url = URL()
    is_secure = url.scheme == "https" or (
        url.scheme == "http" and allow_loopback and _is_loopback(url.host)
    )
    if not (is_secure and url.host) or url.user or url.password:
        message = f"{what} must be an https URL, with no user name or password in it"
        raise Invalid("url_insecure", message)
    return url


async def body_of(response: aiohttp.ClientResponse, limit: int) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > limit:
            raise OutcomeUnknown(f"it answered {response.status} with more than {limit >> 20} MiB")
    return bytes(body)


async def holds(response: aiohttp.ClientResponse, size: int, sha256: str) -> bool:
    """Whether the body is exactly those bytes. It reads little more than `size`, and keeps none."""
    digest = hashlib.sha256()
    async for chunk in response.content.iter_any():
        digest.update(chunk)
        if (size := size - len(chunk)) < 0:
            return False
    return size == 0 and digest.hexdigest() == sha256


def origin_of(url: URL) -> str:
    return f"{url.scheme}://{(url.raw_host or '').lower()}:{url.port}"


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


async def _only_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Left to itself, aiohttp sends a PUT or a DELETE again when the connection drops."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError):
        raise OutcomeUnknown("the connection dropped before a reply") from None
