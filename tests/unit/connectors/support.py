"""Loopback servers, and small concepts to sync with them."""

import functools
import inspect
import json
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import parse_qsl

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from memql.language.values import encode_json, parse_json
from memql.runtime.admission import compile_source
from memql.store.outbox import action, idempotency_key
from memql.sync.contract import ConnectorError, Delivery, Entry
from tests.harness import program_source

ITEM = "v1:t:item"
SECRET = {"token": "s3cr3t-t0ken", "webhookSecret": "signing-key"}
MIRROR = '@origin("api") concept item { name string  stock int  updatedAt datetime }'
ORIGIN = '@mirroredTo("api") concept item { name string  cents int  deleted bool }'


@functools.cache
def concepts_of(source):
    declared = {"api": http_spec("http://127.0.0.1", {})}
    program = compile_source(program_source(source, declared))
    return {name: one for name, one in program.concepts.items() if "api" in one.connectors}


def http_spec(url, domain, **settings):
    block = {"baseUrl": url, "domains": [{"concept": ITEM, **domain}], **settings}
    return {"type": "http", "secretRef": {"name": "api"}, "http": block}


@dataclass
class Seen:
    method: str
    target: str
    path: str
    query: dict
    headers: dict
    body: bytes

    @property
    def json(self):
        return parse_json(self.body)

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode(), keep_blank_values=True))


class Server:
    """The handler takes a `Seen`, and gives a response, a bare status, or a value for JSON."""

    def __init__(self, handler):
        self.seen = []
        self._handler = handler
        self._server = RawTestServer(self._answer)

    async def __aenter__(self):
        await self._server.start_server()
        self.url = str(self._server.make_url("")).rstrip("/")
        return self

    async def __aexit__(self, *_):
        await self._server.close()

    @property
    def calls(self):
        return [f"{seen.method} {seen.target}" for seen in self.seen]

    async def _answer(self, request):
        parts = (request.method, request.raw_path, request.path, dict(request.query))
        self.seen.append(Seen(*parts, request.headers, await request.read()))
        answer = self._handler(self.seen[-1])
        answer = await answer if inspect.isawaitable(answer) else answer
        if answer is HANG_UP:
            request.transport.abort()
            return web.Response()
        if isinstance(answer, int):
            return web.Response(status=answer)
        return answer if isinstance(answer, web.StreamResponse) else reply(answer)


HANG_UP = object()


def reply(value, status=200, **headers):
    headers = {name.replace("_", "-"): text for name, text in headers.items()}
    return web.Response(body=encode_json(value), status=status, headers=headers)


def web_page(status=200):
    return web.Response(text="<!DOCTYPE html><title>Sign in</title>", status=status)


def entry(row_id, version=1, remote_id=None, uncertain=False, concept=ITEM, **payload):
    key = idempotency_key(concept, row_id, version, "api")
    encoded = encode_json(payload)
    return Entry(key, concept, row_id, version, action(payload), encoded, remote_id, uncertain)


def delivery(body, headers=None):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Delivery("d1", headers or {}, body, datetime.now(UTC))


async def listed(connector, concept=ITEM, since=None):
    records, cursor = [], None
    while True:
        page = await connector.list(concept, cursor, since)
        records += page.records
        if (cursor := page.cursor) is None:
            return records


async def each(call, items):
    """One call for each item, as the runtime makes them, with what it raises as its answer."""
    answers = []
    for item in items:
        try:
            answers += await call([item])
        except ConnectorError as error:
            answers.append(error)
    return answers
