"""The clients and the webhook sender. They keep a record of every answer that they get."""

import asyncio
import contextlib
import itertools
from collections import Counter
from dataclasses import dataclass
from typing import Literal

import aiohttp

from tests.chaos.program import CONNECTOR, ORDER, PRICE, PRODUCT, SHELF
from tests.chaos.remote import signed
from tests.harness import OWNER_KEY

CALL = "call"
"""Stands for a concept, in the record of a called automation."""
PRODUCTS = 400
HOT_ROWS = 12
GIVE_UP_SECONDS = 10


@dataclass
class Write:
    concept: str
    row: str
    token: str
    """Unique, so that a version or a push names the request that caused it."""
    outcome: Literal["acknowledged", "refused", "unknown"] = "unknown"


@dataclass
class Webhook:
    """One that was answered 202."""

    request: str
    concept: str
    row: str
    revision: int


class Load:
    def __init__(self, site, chance):
        self._site, self._chance = site, chance
        self._tokens = (f"t{number:06}" for number in itertools.count())
        self._stopping = False
        self.writes, self.webhooks = [], []
        self.surprises = []
        """Answers that no fault excuses."""
        self.acknowledged = Counter()
        self.jobs = []
        self.followed = []
        """The row and version of each price that the change feed gave as the run went."""
        self._cursor = {}
        for number in range(PRODUCTS):
            site.remote.change(PRODUCT, f"r{number}")
        for number in range(HOT_ROWS):
            site.remote.change(SHELF, f"r{number}")

    @contextlib.asynccontextmanager
    async def running(self):
        """Each client finishes what it is doing before the block ends."""
        pauses = [
            *[(lambda: self.put(PRICE, self._row()), 0.25)] * 4,
            *[(lambda: self._announce(PRODUCT), 0.3)] * 2,
            (lambda: self.put(SHELF, self._row()), 0.2),
            (lambda: self._announce(SHELF), 0.4),
            (self._order, 0.4),
            (self._follow, 0.5),
            (self._call, 0.8),
            (self._sweep, 2),
        ]
        timeout = aiohttp.ClientTimeout(total=GIVE_UP_SECONDS)
        headers = {"Authorization": f"Bearer {OWNER_KEY}"}
        async with (
            aiohttp.ClientSession(headers=headers, timeout=timeout) as self._http,
            asyncio.TaskGroup() as clients,
        ):
            for work, pause in pauses:
                clients.create_task(self._repeat(work, pause))
            yield
            self._stopping = True

    def token(self):
        return next(self._tokens)

    async def put(self, concept, row=None, token=None, replica=None):
        token = token or self.token()
        write = Write(concept, row or token, token)
        await self._write(write, "PUT", f"/v1/rows/{concept}/{write.row}", replica)
        return write

    async def _order(self):
        """Reads it back from any replica, where a 404 would be a surprise."""
        if (write := await self.put(ORDER)).outcome == "acknowledged":
            await self._ask("GET", f"/v1/rows/{ORDER}/{write.row}")

    async def _follow(self):
        if page := await self._ask("GET", f"/v1/changes/{PRICE}", params=self._cursor):
            self.followed += [(change["id"], change["version"]) for change in page["result"]]
            self._cursor = {"cursor": page["cursor"]}

    async def _call(self):
        token = self.token()
        await self._write(Write(CALL, token, token), "POST", "/v1/automation/chaos.pack")

    async def _write(self, write, method, path, replica=None):
        self.writes.append(write)
        refusals = ["mirror_write_refused"] if write.concept == SHELF else []
        answer = await self._ask(method, path, replica, refusals, json={"token": write.token})
        if answer:
            write.outcome = "acknowledged" if "result" in answer else "refused"
            self.acknowledged[write.concept] += write.outcome == "acknowledged"

    async def _announce(self, concept):
        """Changes a record up to three times, and tells of it out of order, twice, or never."""
        chance, remote = self._chance, self._site.remote
        row = self._row(PRODUCTS if concept == PRODUCT and chance.random() < 0.3 else HOT_ROWS)
        events = []
        for _ in range(chance.randint(1, 3)):
            deletes = row != "r0" and remote.revisions[concept][row][-1] and chance.random() < 0.15
            events += [remote.change(concept, row, deletes)] * chance.choice([0, 1, 1, 1, 1, 2])
        chance.shuffle(events)
        newest = 0
        for event in events:
            revision = event["data"]["revision"]
            if answer := await self._ask("POST", f"/inbound/{CONNECTOR}", **signed(event)):
                self.webhooks.append(Webhook(answer["result"]["id"], concept, row, revision))
                self.acknowledged["webhook"] += 1
                self.acknowledged["late webhook"] += concept == PRODUCT and revision < newest
                newest = max(newest, revision)

    async def _sweep(self):
        """Keeps one backfill or reconcile of the products going, turn and turn about."""
        if self.jobs and self.jobs[-1]["status"] in ("queued", "running"):
            if answer := await self._builtin("Job", jobId=self.jobs[-1]["id"]):
                self.jobs[-1] = answer["result"]
            return
        verb = "StartReconcile" if len(self.jobs) % 2 else "StartBackfill"
        if answer := await self._builtin(verb, connector=CONNECTOR, conceptId=PRODUCT):
            self.jobs += answer["result"]

    async def _builtin(self, verb, **args):
        return await self._ask("POST", f"/v1/builtin/platform.datasync{verb}", json=args)

    async def _ask(self, method, path, replica=None, refusals=(), **request):
        """Gives the reply, or None if it is not known what came of the request."""
        url = (replica or self._chance.choice(self._site.apis)).engine.url + path
        try:
            async with self._http.request(method, url, **request) as response:
                answer = await response.json()
        except (aiohttp.ClientError, TimeoutError):
            return None
        if response.ok or answer["code"] in refusals:
            return answer
        if response.status not in (429, 503) or "Retry-After" not in response.headers:
            self.surprises.append(f"{method} {path} was answered {answer}")
        return None

    async def _repeat(self, work, pause):
        while not self._stopping:
            await work()
            await asyncio.sleep(self._chance.uniform(0, pause))

    def _row(self, among=HOT_ROWS):
        return f"r{self._chance.randrange(among)}"
