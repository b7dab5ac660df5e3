"""A connector plug-in whose other system is a few dictionaries, which each test steers."""

import asyncio
import json
from dataclasses import dataclass, field, replace

from memql.errors import NotFound
from memql.language.values import decode_json, encode_json, parse_json
from memql.sync import health
from memql.sync.contract import (
    Connector,
    ConnectorError,
    ConnectorType,
    Domain,
    Gone,
    Page,
    Pushed,
    Record,
    Ref,
    Webhook,
)
from tests.harness import eventually

ITEM, PRICE = "v1:t:item", "v1:t:price"
ITEM_FIELDS = "{ name string!  stock int  at datetime  rev any }"
MIRROR = f'@origin("acme")\nconcept item {ITEM_FIELDS}\n'
ORIGIN = '@mirroredTo("acme")\nconcept price { cents int!  active bool }\n'
SECRET = {"token": "a-secret-token", "webhookSecret": "the-hook-key"}
SPEC = {"type": "acme", "secretRef": {"name": "acme"}}


def at(second):
    return f"2026-01-01T00:{second // 60:02}:{second % 60:02}Z"


async def nothing(*_):
    return None


@dataclass
class Acme(ConnectorType, Connector):
    items: dict = field(default_factory=dict)
    copies: dict = field(default_factory=dict)
    item_domain: Domain = field(default_factory=lambda: Domain(ITEM, "at"))
    gets: bool = True
    page_size: int = 3
    batch: int = 1
    timeout: float = 30
    # Each hook may wait, raise, or return an error to answer with.
    on_push = on_list = on_get = on_apply = after_list = staticmethod(nothing)
    tried: list = field(default_factory=list)
    pushed: list = field(default_factory=list)
    listed: list = field(default_factory=list)
    fetched: list = field(default_factory=list)
    bindings: list = field(default_factory=list)

    def domains(self, spec, concepts):
        return [self.item_domain] if ITEM in concepts else []

    def secret_keys(self, spec):
        return ["token"]

    def webhook(self, spec):
        def verify(headers, body, keys):
            return body if headers.get("x-key") in keys else None

        return Webhook(verify, ("x-event", "authorization"))

    def bind(self, name, spec, secret, concepts):
        self.bindings.append((dict(secret), set(concepts)))
        return self

    def map_by(self, **changes):
        self.item_domain = replace(self.item_domain, **changes)

    async def apply(self, delivery):
        await self.on_apply(delivery)
        payload = parse_json(delivery.body)
        concept, row_id = payload.pop("concept", ITEM), payload.pop("id")
        return {
            "upsert": [Record(concept, row_id, payload)],
            "delete": [Gone(concept, row_id, payload.get(self.item_domain.version_field))],
            "touch": [Ref(concept, row_id)],
        }.get(delivery.headers["x-event"], [])

    async def list(self, concept, cursor, since):
        self.listed.append((cursor, since))
        if page := await self.on_list(cursor):
            return page
        ids = sorted(key for key in self.items if key > (cursor or ""))
        shown = ids[: self.page_size]
        records = [Record(concept, key, dict(self.items[key])) for key in shown]
        await self.after_list(cursor)
        return Page(records, shown[-1] if shown != ids else None)

    def can_get(self, concept):
        return self.gets

    async def get(self, refs):
        (ref,) = refs
        self.fetched.append(ref.id)
        found = (self.items if ref.concept == ITEM else self.copies).get(ref.id)
        answer = Record(ref.concept, ref.id, dict(found)) if found else Gone(ref.concept, ref.id)
        return [await self.on_get(ref) or answer]

    def push_batch(self, concept):
        return self.batch

    async def push(self, entries):
        self.tried += entries
        return [await self._push(entry) for entry in entries]

    async def _push(self, entry):
        answer = await self.on_push(entry)
        if not isinstance(answer, ConnectorError):
            self.pushed.append(entry)
            self.copies[entry.row_id] = decode_json(entry.payload_json)
        return answer or Pushed()

    def versions(self, row_id):
        return [entry.version for entry in self.pushed if entry.row_id == row_id]


class Gate:
    """As a hook, it holds each call until it is opened."""

    def __init__(self, when=lambda *_: True):
        self.when, self.reached, self.opened = when, asyncio.Event(), asyncio.Event()

    async def __call__(self, *args):
        if self.when(*args):
            self.reached.set()
            await self.opened.wait()


def answering(error, when=lambda *_: True):
    async def hook(*args):
        return error if when(*args) else None

    return hook


def raising(error, when=lambda *_: True):
    async def hook(*args):
        if when(*args):
            raise error

    return hook


class Site:
    """An engine, and the ways in which these tests look at it."""

    def __init__(self, app):
        self.app, self.client, self.db = app, app.client, app.db

    async def call(self, verb, **args):
        return await self.client.builtin(f"platform.datasync{verb}", **args)

    async def price(self, row_id, cents, **more):
        await self.client.put(PRICE, row_id, {"cents": cents, **more})

    async def entries(self, status=None, count=None):
        """With `count`, waits until there are just so many."""

        async def check():
            found = await self.call("ListOutbox", status=status)
            assert count in (None, len(found)), found
            return [found]

        return (await eventually(check))[0]

    async def post(self, body, event="upsert", key=SECRET["webhookSecret"], **headers):
        headers = {"X-Event": event, "X-Key": key, **headers}
        data = body if isinstance(body, bytes) else json.dumps(body)
        async with self.app.http.post("/inbound/acme", data=data, headers=headers) as response:
            return response.status

    async def announce(self, event, row_id, **payload):
        """Gives the request once it has been worked, and the doubts that it raised settled."""
        assert await self.post(encode_json({"id": row_id, **payload}), event) == 202
        await self.settled()
        return (await self.requests())[0]

    async def settled(self):
        waiting = (
            "SELECT EXISTS (SELECT FROM memql.inbound WHERE due_at IS NOT NULL) "
            "OR EXISTS (SELECT FROM memql.refetches)"
        )

        async def check():
            return not await self.db.pool.fetchval(waiting)

        await eventually(check)

    async def requests(self, status=None):
        rows = await self.client.query("platform.inboundRequestsByStatus", status=status)
        return [row["payload"] for row in rows]

    async def item(self, row_id):
        try:
            return (await self.client.get(ITEM, row_id)).payload
        except NotFound:
            return None

    async def mirror(self):
        rows = await self.db.pool.fetch(f'SELECT id, payload FROM memql."{ITEM}" WHERE NOT retired')
        return dict(map(tuple, rows))

    async def health(self, concept, **expected):
        """Waits for those values. A function among them is a test of its field."""

        async def check():
            found = [d for d in await health.read(self.db) if d.concept_id == concept]
            assert found
            for name, wanted in expected.items():
                value = getattr(found[0], name)
                assert wanted(value) if callable(wanted) else value == wanted, (name, found[0])
            return found[0]

        return await eventually(check)

    async def begin(self, kind, concept=ITEM, **args):
        (job,) = await self.call(f"Start{kind}", connector="acme", conceptId=concept, **args)
        return job["id"]

    async def ending(self, job_id):
        async def check():
            job = await self.call("Job", jobId=job_id)
            return "finishedAt" in job and job

        return await eventually(check)

    async def reconcile(self, concept=ITEM, **args):
        return await self.ending(await self.begin("Reconcile", concept, **args))

    async def pause(self, paused=True, concept=None):
        return await self.call("SetSyncPaused", connector="acme", conceptId=concept, paused=paused)


def mentioning(text):
    return lambda value: text in (value or "")
