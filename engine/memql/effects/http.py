"""`http.get` and `http.request`: one request to a destination that the operator has declared."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Final
from urllib.parse import quote, unquote

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from memql.effects.contract import Attempt, Effect, Finding, OutcomeUnknown, Permit, Receipt
from memql.effects.masks import Mask, mask_of
from memql.effects.remote import NOT_ACTED_ON, Remote, body_of
from memql.effects.settings import MAX_RESULT_BYTES, Destination
from memql.errors import Conflict, Forbidden, Invalid, Unavailable
from memql.language.values import Payload, Value, encode_json, parse_json, text

HARMLESS_HEADERS: Final = ("Accept", "Accept-Language", "Content-Type", "If-Match", "If-None-Match")
"""Many others, such as Host or X-Original-URL, can steer a request out of its destination."""


@dataclass(kw_only=True)
class Request(Effect):
    name: str
    destination: Destination
    method: str
    url: URL
    confirm: URL | None
    headers: CIMultiDict[str]
    body: bytes | None
    mask: Mask

    async def act(self, permit: Permit) -> Value:
        key = {} if self.method == "GET" else {"Idempotency-Key": permit.attempt.effect_id}
        reply = await self._send(self.method, self.url, {**self.headers, **key}, self.body)
        status = reply["status"]
        if 200 <= status < 300 or status in self.arguments.get("allowStatus", ()):
            return reply
        said = f"answered {status}" + (", a redirect, which is never followed" * (status < 400))
        if self.method != "GET" and status not in NOT_ACTED_ON:
            raise OutcomeUnknown(f"it {said}")
        raise Conflict("http_refused", f"{self.target} {said}", httpStatus=status)

    async def read_back(self, attempt: Attempt) -> Receipt | Finding:
        reply: Payload = {}
        if self.confirm:
            with contextlib.suppress(Unavailable, OutcomeUnknown):
                reply = await self._send("GET", self.confirm, {})
        if reply.get("status") == 200:
            return Receipt(reply)
        if self.destination.idempotent:
            return Finding.REPEATABLE
        is_absent = reply.get("status") == 404 and self.destination.bounded
        return Finding.ABSENT if is_absent else Finding.UNKNOWN

    async def _send(
        self, method: str, url: URL, given: Mapping[str, str], body: bytes | None = None
    ) -> Payload:
        headers: CIMultiDict[str] = CIMultiDict()
        for layer in (given, self.destination.headers, _credentials(self.destination)):
            headers.update(layer)
        remote = Remote("http", self.name, self.seconds)
        async with remote.exchange(method, url, headers, body) as response:
            return {"status": response.status, "body": self.mask(await _body_of(response))}


def request(
    capability: str, arguments: Payload, destination: Destination, secrets: Mapping[str, str]
) -> Request:
    name, body = arguments["destination"], arguments.get("body")
    path, is_read = arguments.get("path", ""), capability == "http.get"
    method = "GET" if is_read else arguments.get("method", "POST")
    credentials = _credentials(destination).values()
    without_scheme = (value.partition(" ")[2] for value in credentials)
    mask = mask_of([*credentials, *without_scheme, *secrets.values()])
    headers = _headers(arguments.get("headers", {}), destination)
    if body is not None:
        is_text = isinstance(body, str)
        headers.setdefault("Content-Type", "text/plain" if is_text else "application/json")
        body = body.encode() if is_text else encode_json(body)
    query = {key: text(value) for key, value in arguments.get("query", {}).items()}
    return Request(
        capability=capability,
        side_effect="read" if is_read else "write",
        arguments=arguments,
        target=f"{method} {name}{mask(path)[:200]}",
        seconds=destination.seconds,
        name=name,
        destination=destination,
        method=method,
        url=_under(destination, path).with_query(query),
        confirm=_under(destination, arguments["confirm"]) if arguments.get("confirm") else None,
        headers=headers,
        body=body,
        mask=mask,
    )


def _under(destination: Destination, path: str) -> URL:
    """The path is text: only its slashes mean anything."""
    # Some servers decode twice, take a backslash for a slash, or drop what follows a semicolon.
    climbs = any(piece.strip() == ".." for piece in re.split(r"[/\\;]", unquote(path)))
    if climbs or path[:1] not in ("", "/"):
        message = "a path starts with / and has no `..`; it is added to the destination's url"
        raise Invalid("http_path_invalid", message)
    base = str(destination.url)
    return URL(base.rstrip("/") + quote(path, safe="/:@,") if path else base, encoded=True)


def _headers(given: Mapping[str, str], destination: Destination) -> CIMultiDict[str]:
    allowed = {name.lower() for name in (*HARMLESS_HEADERS, *destination.allow_headers)}
    for name, value in given.items():
        if name.lower() not in allowed:
            message = (
                f"an action may set {name[:100]} only if the destination's allowHeaders has it"
            )
            raise Forbidden("http_header_refused", message)
        if not value.isprintable():
            raise Invalid("argument_invalid", f"{name} must be one line of text", field="headers")
    return CIMultiDict(given)


def _credentials(destination: Destination) -> dict[str, str]:
    return {name: value.get_secret_value() for name, value in destination.credentials.items()}


async def _body_of(response: aiohttp.ClientResponse) -> Value:
    body = await body_of(response, MAX_RESULT_BYTES)
    if response.content_type.endswith("json"):
        with contextlib.suppress(Invalid):
            return parse_json(body)
    return body.decode(errors="replace")
