"""The other system: the origin of two collections, the target of pushes, and a till."""

import asyncio
import contextlib
import hashlib
import hmac
import json
from collections import defaultdict

from aiohttp import web

from tests.chaos.program import COLLECTIONS, TIMEOUT_SECONDS
from tests.servers.loopback import serve_app

WEBHOOK_SECRET = "the-webhook-secret"
PAGE_SIZE = 40
PAGE_SECONDS = 0.03
"""A page is this old when it leaves, so webhooks overtake it."""


class Remote:
    def __init__(self, chance):
        self._chance = chance
        self._mood = None
        self._collections = {name: defaultdict(list) for name in COLLECTIONS.values()}
        self.revisions = {c: self._collections[name] for c, name in COLLECTIONS.items()}
        """By concept and id, every state that a record has had. None is a deletion."""
        self.pushes = []
        self.charges = []

    async def open(self, stack):
        app = web.Application(middlewares=[self._misbehave])
        app.add_routes(
            [
                web.post("/pushes", self._take_push),
                web.post("/charges", self._take_charge),
                web.get("/{collection}", self._list),
                web.get("/{collection}/{id}", self._get),
            ]
        )
        self.url = await serve_app(stack, app)
        return self

    def change(self, concept, record_id, delete=False):
        """Gives the event that would announce it."""
        states = self.revisions[concept][record_id]
        state = {"revision": len(states) + 1, "title": f"{self._chance.getrandbits(32):x}"}
        states.append(None if delete else state)
        topic = f"{COLLECTIONS[concept]}.{'deleted' if delete else 'updated'}"
        return {"event": topic, "data": {"id": record_id, **state}}

    @contextlib.contextmanager
    def in_mood(self, mood):
        self._mood = mood
        try:
            yield
        finally:
            self._mood = None

    @web.middleware
    async def _misbehave(self, request, handler):
        """Whether a request that fails or hangs has had its effect is a toss of a coin."""
        mood = self._mood if self._chance.random() < 0.8 else None
        if mood == "throttle":
            status = self._chance.choice([429, 503])
            return web.Response(status=status, headers={"Retry-After": "1"})
        with contextlib.suppress(ConnectionError):  # its sender has died
            if mood is None:
                return await handler(request)
            if self._chance.random() < 0.5:
                with contextlib.suppress(web.HTTPNotFound):
                    await handler(request)
        if mood == "hang":
            await asyncio.sleep(TIMEOUT_SECONDS + 1)
        elif mood == "hang up" and request.transport:
            request.transport.abort()
        return web.Response(status=500)

    async def _take_push(self, request):
        self.pushes.append(await request.json())
        return web.json_response({})

    async def _take_charge(self, request):
        self.charges.append((await request.json())["token"])
        return web.json_response({})

    async def _list(self, request):
        records, after = self._records(request), request.query.get("after", "")
        rest = sorted(key for key, states in records.items() if key > after and states[-1])
        page = rest[:PAGE_SIZE]
        items = [{"id": key, **records[key][-1]} for key in page]
        await asyncio.sleep(PAGE_SECONDS)
        return web.json_response({"items": items, "next": page[-1] if rest != page else None})

    async def _get(self, request):
        record_id = request.match_info["id"]
        if state := self._records(request).get(record_id, [None])[-1]:
            return web.json_response({"id": record_id, **state})
        raise web.HTTPNotFound

    def _records(self, request):
        return self._collections[request.match_info["collection"]]


def signed(event):
    """As the arguments of a request."""
    body = json.dumps(event).encode()
    signature = hmac.new(WEBHOOK_SECRET.encode(), body, hashlib.sha256).hexdigest()
    return {"data": body, "headers": {"X-Signature": signature}}
