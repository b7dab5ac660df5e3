"""An HTTP client for one origin. It keeps credentials there, and turns failures into our errors."""

import asyncio
import json
import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Final
from urllib.parse import quote, quote_plus, urlencode

import aiohttp
from yarl import URL

from memql.errors import Invalid
from memql.language.values import Value, parse_json
from memql.retries import retry_after
from memql.sockets import abortive_socket
from memql.sync.contract import ConnectorError, Outage, Permanent

JSON: Final = {"Content-Type": "application/json"}
FORM: Final = {"Content-Type": "application/x-www-form-urlencoded"}
MAX_REPLY_BYTES: Final = 32 << 20
MAX_REDIRECTS: Final = 5
REFUSALS: Final = frozenset({400, 413, 422})
"""These judge the request's own content. Any other status may be a passing state of the server."""


@dataclass(slots=True)
class Reply:
    response: aiohttp.ClientResponse
    status: int
    body: bytes

    def __str__(self) -> str:
        """Leaves out the query, where a server may put a token."""
        return f"{self.response.method} {self.response.url.raw_path[:200]} answered {self.status}"

    @property
    def is_html(self) -> bool:
        return self.body[:200].lstrip().lower().startswith((b"<!doctype html", b"<html"))

    def json(self) -> Value:
        try:
            return parse_json(self.body)
        except Invalid:
            kind = "HTML" if self.is_html else "a body that is not JSON"
            raise ConnectorError(
                f"{self} with {kind}; check the URL, and any proxy or login page before it"
            ) from None

    @property
    def retry_after(self) -> float | None:
        return retry_after(self.response.headers)


@dataclass(frozen=True, slots=True)
class Grant:
    """How to ask for a token with client credentials, and how to present it."""

    url: str
    form: Mapping[str, str] = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    token_header: str = "Authorization"
    token_prefix: str = "Bearer "


class Client:
    def __init__(
        self,
        base_url: str,
        headers: Mapping[str, str],
        secrets: Iterable[str],
        timeout: float,
        grant: Grant | None = None,
    ) -> None:
        self._base = str(URL(base_url)).rstrip("/")
        self._headers = {"Accept": "application/json", "User-Agent": "memql"}
        self._headers |= {name.title(): value for name, value in headers.items()}
        self._secrets = [secret.strip() for secret in secrets]
        self._grant = grant
        self._token = ""
        self._token_expires = 0.0
        self._renewing = asyncio.Lock()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0,
                # Many servers close a connection after five idle seconds, racing a request on it.
                keepalive_timeout=4,
                socket_factory=partial(abortive_socket, timeout),
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=timeout, connect=timeout / 2),
        )

    async def close(self) -> None:
        await self._session.close()

    def url(self, path: str) -> URL:
        """`path` is already quoted."""
        return URL(self._base + path, encoded=True)

    def within(self, current: URL, reference: str) -> URL:
        """Resolves a URL that the server gave, which must not lead our credentials elsewhere."""
        home = URL(self._base)
        try:
            url = current.join(URL(quote(reference, safe="%/:?#[]@!$&'()*+,;=~"), encoded=True))
            host = (url.raw_host or "").lower()
            if (url.scheme, host, url.port) == (home.scheme, home.raw_host, home.port):
                return URL(f"{home.origin()}{url.raw_path_qs}", encoded=True)
        except ValueError:
            pass
        raise ConnectorError(
            f"the server pointed to a URL outside {home.origin()}, which is never followed; "
            "if the API has moved, change its address in the Connector"
        )

    async def send(
        self, method: str, url: URL, body: bytes | None = None, headers: Mapping[str, str] = {}
    ) -> Reply:
        """Gives any reply but a redirect or an outage."""
        for _ in range(MAX_REDIRECTS):
            reply = await self._authorized(method, url, body, {**headers, **self._headers})
            status = reply.status
            if status < 300:
                return reply
            location = reply.response.headers.get("Location")
            if location and (status in (307, 308) or (method == "GET" and status < 400)):
                url = self.within(url, location)
            elif status in (429, 503) or (status == 403 and _is_rate_limit(reply)):
                raise Outage(self.explain(reply), reply.retry_after)
            else:
                return reply
        raise ConnectorError(f"{reply} after {MAX_REDIRECTS} redirects; check the path")

    def succeeded(self, reply: Reply) -> Reply:
        if reply.status >= 300:
            raise (Permanent if reply.status in REFUSALS else ConnectorError)(self.explain(reply))
        return reply

    def explain(self, reply: Reply) -> str:
        if reply.status == 401:
            return f"{reply}; check the credentials in the Connector's Secret"
        if reply.is_html:
            return f"{reply} with HTML"
        said = self.quoted(reply.body.decode(errors="replace"))
        return f"{reply}: {said}" if said else str(reply)

    def quoted(self, said: str) -> str:
        """The start of what a server said, on one line, without any credential that it echoed."""
        for secret in sorted(filter(None, [*self._secrets, self._token]), key=len, reverse=True):
            escaped = json.dumps(secret)[1:-1]
            for form in (secret, escaped, escaped.replace("/", "\\/"), quote_plus(secret)):
                said = said.replace(form, "<redacted>")
        return "".join(filter(str.isprintable, " ".join(said[:2000].split())))[:300]

    async def _authorized(
        self, method: str, url: URL, body: bytes | None, headers: dict[str, str]
    ) -> Reply:
        if not (grant := self._grant):
            return await self._exchange(method, url, body, headers)
        refused = None
        for _ in range(2):
            async with self._renewing:
                if self._token == refused or time.monotonic() >= self._token_expires:
                    await self._renew(grant)
            refused = self._token
            headers[grant.token_header] = grant.token_prefix + self._token
            reply = await self._exchange(method, url, body, headers)
            if reply.status != 401:
                break
        return reply

    async def _renew(self, grant: Grant) -> None:
        """Without a token nothing can be sent, so every failure here is an outage."""
        form = urlencode({"grant_type": "client_credentials", **grant.form}).encode()
        headers = {"Accept": "application/json", **FORM, **grant.headers}
        try:
            reply = await self._exchange("POST", URL(grant.url), form, headers)
            granted = reply.json() if reply.status == 200 else {}
        except ConnectorError as error:
            raise Outage(f"no access token: {error}") from None
        match granted:
            case {"access_token": str(token)}:
                lifetime = str(granted.get("expires_in"))
                self._token = token
                self._token_expires = time.monotonic() + (
                    0.9 * int(lifetime) if lifetime.isdecimal() else math.inf
                )
            case _:
                fix = "check the token URL, and the client id and secret"
                raise Outage(f"no access token: {reply}; {fix}", reply.retry_after)

    async def _exchange(
        self, method: str, url: URL, body: bytes | None, headers: Mapping[str, str]
    ) -> Reply:
        try:
            async with self._session.request(
                method, url, data=body, headers=headers, allow_redirects=False
            ) as response:
                received = bytearray()
                while chunk := await response.content.readany():
                    received += chunk
                    if len(received) > MAX_REPLY_BYTES:
                        raise ConnectorError(
                            f"the reply is over {MAX_REPLY_BYTES >> 20} MiB; ask for smaller pages"
                        )
                return Reply(response, response.status, bytes(received))
        except aiohttp.ClientConnectorError as error:
            raise Outage(f"cannot connect to {url.origin()}: {error.os_error}") from None
        except aiohttp.ConnectionTimeoutError:
            raise Outage(f"cannot connect to {url.origin()}: timed out") from None
        # From here on the request may have arrived, so these count as attempts.
        except TimeoutError:
            cause = f"got no answer within {self._session.timeout.total:g} s"
        except aiohttp.ClientError as error:
            cause = f"broke off ({type(error).__name__})"
        except ValueError:
            cause = "has a header that cannot be sent; check the Secret for line breaks"
        raise ConnectorError(f"{method} {url.raw_path[:200]} {cause}")


def _is_rate_limit(reply: Reply) -> bool:
    headers = reply.response.headers
    return "Retry-After" in headers or headers.get("X-RateLimit-Remaining") == "0"
