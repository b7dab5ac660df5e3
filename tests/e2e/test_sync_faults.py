"""Sync under seeded faults: real engine processes, the shop example, and SIGKILL."""

import asyncio
import itertools
import json
import random
from collections import defaultdict

import pytest
from aiohttp import web

from examples.shop.warehouse import Warehouse
from memql.resources.manifests import load
from memql.sync import health
from tests.harness import SHOP, eventually, install
from tests.servers.loopback import serve_app

SEED = 20260102
PRODUCT = "v1:shop:product"
QUICK = {"MEMQL_SYNC_CLAIM_TTL_SECONDS": "3", "MEMQL_SYNC_BACKOFF_BASE_SECONDS": "0.05"}


class Site:
    """The shop in the database, its warehouse, and the processes that serve them."""

    def __init__(self, db, spawn, folder):
        self.db, self._spawn, self._folder = db, spawn, folder
        self.warehouse = Warehouse()
        self.meddle = lambda request, handler: handler(request)

    async def open(self, stack):
        @web.middleware
        async def meddling(request, handler):
            return await self.meddle(request, handler)

        app = self.warehouse.application()
        app.middlewares.append(meddling)
        url = await serve_app(stack, app)
        manifests = load([SHOP])
        spec = manifests.connectors["warehouse"].as_json()
        spec["http"]["baseUrl"] = url
        await install(self.db, manifests.bundles, {"warehouse": spec})
        secret = manifests.secrets["warehouse"]
        for key, value in secret.items():
            (self._folder / key).write_text(value)
        keys = {"keys": {"warehouse": [secret["webhookSecret"]]}}
        (self._folder / "keys.json").write_text(json.dumps(keys))

    async def engine(self, *roles, **env):
        arguments = [word for role in roles for word in ("--role", role)]
        if "drain" in roles:
            arguments += ["--connector", "warehouse"]
        env |= {
            "MEMQL_SECRET_DIR": str(self._folder),
            "MEMQL_WEBHOOK_KEYS_FILE": str(self._folder / "keys.json"),
        }
        engine = await self._spawn("serve", *arguments, env=QUICK | env, ready="bff" in roles)
        if "bff" in roles:
            self.warehouse.webhook_url = f"{engine.url}/inbound/warehouse"
        return engine

    async def kill(self, engine):
        """Expiring its lease by hand only spares the test the wait."""
        await engine.kill()
        await self.db.pool.execute("UPDATE memql.leases SET expires_at = now()")

    async def health(self, direction):
        return next((d for d in await health.read(self.db) if d.direction == direction), None)

    async def drained(self):
        return (await self.health("outbound")).outbox_depth == 0


@pytest.fixture
async def site(db, spawn, stacks, tmp_path_factory):
    site = Site(db, spawn, tmp_path_factory.mktemp("secret"))
    await site.open(stacks())
    return site


async def test_after_bad_webhooks_and_kills_during_a_backfill_one_reconcile_is_enough(site):
    chance, warehouse = random.Random(SEED), site.warehouse
    ids = [f"p{n:04}" for n in range(1500)]
    for product_id in ids[:1200]:
        warehouse.stock(product_id, "as it began", 1)
    pages = asyncio.Semaphore(0)

    async def hand_out_stale_pages(request, handler):
        response = await handler(request)
        if request.path == "/products":
            await pages.acquire()
        return response

    def change():
        product_id = chance.choice(ids[::10])
        if product_id in warehouse.products and chance.random() < 0.25:
            gone = warehouse.products.pop(product_id)
            return "product.deleted", chance.choice([gone, {"id": product_id}])
        return "product.updated", warehouse.stock(product_id, "edited", chance.randrange(1, 999))

    site.meddle = hand_out_stale_pages
    engine = await site.engine("bff", "drain")
    late = []
    for turn in range(9):
        late += [event for _ in range(60) for event in [change()] * chance.choice([0, 1, 1, 1, 2])]
        chance.shuffle(late)
        sending = asyncio.gather(*(warehouse.announce(*event) for event in late[20:]))
        del late[20:]
        pages.release()
        if turn % 3 == 1:
            await asyncio.sleep(chance.uniform(0.05, 0.3))
            await site.kill(engine)
            await sending
            engine = await site.engine("bff", "drain")
        await sending
    assert (await site.health("inbound")).backfill_status == "running"
    for _ in range(1000):
        pages.release()
    assert (await engine.cli("sync", "backfill", "warehouse")).code == 0

    reconcile = await engine.cli("sync", "reconcile", "warehouse", "--concept", PRODUCT, "--json")
    await asyncio.gather(*(warehouse.announce(*event) for event in late))

    async def has_worked_every_webhook():
        waiting = "SELECT count(*) FROM memql.refetches"
        return not (await site.health("inbound")).inbound_depth + await site.db.pool.fetchval(
            waiting
        )

    await eventually(has_worked_every_webhook)
    assert reconcile.json[0]["drift"] > 0
    assert (await site.health("inbound")).stale_count > 0
    assert not await engine.client.query("platform.inboundRequestsByStatus", status="failed")
    mirror = {
        row["id"]: (row["title"], row["stock"])
        async for row in engine.client.rows_of("shop.products")
    }
    assert mirror == {key: (p["name"], p["stock"]) for key, p in warehouse.products.items()}


async def test_a_drain_killed_again_and_again_delivers_every_change_in_order_under_one_key(site):
    chance = random.Random(SEED)
    arrived, written = defaultdict(list), defaultdict(list)
    in_flight, overlaps = set(), []
    countdown, reached = 0, asyncio.Event()

    async def receive_slowly(request, handler):
        nonlocal countdown
        if request.path != "/prices":
            return await handler(request)
        push = await request.json()
        row, key = push["rowId"], request.headers["Idempotency-Key"]
        arrived[row].append((push["version"], push["payload"]["cents"], key))
        overlaps.extend({row} & in_flight)
        in_flight.add(row)
        if (countdown := countdown - 1) == 0:
            reached.set()
        try:
            await asyncio.sleep(chance.uniform(0, 0.05))
        finally:
            in_flight.discard(row)
        return web.Response(status=chance.choice([200] * 30 + [500]))

    async def keep_writing(writer):
        for cents in itertools.count():
            if stopping.is_set():
                return
            row = f"p{writer}-{cents % (cents // 20 + 1)}"
            await api.client.mutation("shop.setPrice", productId=row, cents=cents)
            written[row].append(cents)
            await asyncio.sleep(0.05)

    site.meddle, stopping = receive_slowly, asyncio.Event()
    api = await site.engine("bff")
    writers = asyncio.gather(*map(keep_writing, range(4)))
    for _ in range(6):
        countdown = chance.randrange(10, 60)
        reached.clear()
        drain = await site.engine("drain")
        await reached.wait()
        await site.kill(drain)
    stopping.set()
    await writers
    await site.engine("drain")
    await eventually(site.drained, timeout=60)

    assert not overlaps
    assert not await api.client.builtin("platform.datasyncListOutbox")
    assert sum(map(len, arrived.values())) > sum(map(len, written.values()))
    for row, amounts in written.items():
        assert [push for push, _ in itertools.groupby(arrived[row])] == [
            (version, cents, f"v1:shop:price|{row}|{version}|warehouse")
            for version, cents in enumerate(amounts, 1)
        ]


@pytest.mark.parametrize("ceiling", [2, 4])
async def test_an_entry_that_kills_its_drain_dies_without_its_batch(site, ceiling):
    killed, drain = asyncio.Queue(), None

    async def kill_on_poison(request, handler):
        if request.path == "/prices" and (await request.json())["rowId"] == "poison":
            await site.kill(drain)
            killed.put_nowait(True)
            raise web.HTTPInternalServerError
        if request.path == "/prices":
            await answering.wait()
        return await handler(request)

    site.meddle, answering = kill_on_poison, asyncio.Event()
    api = await site.engine("bff")
    for row in [*"abc", "poison", *"def"]:
        await api.client.mutation("shop.setPrice", productId=row, cents=1)

    for kills in range(1, ceiling + 1):
        drain = await site.engine("drain", MEMQL_SYNC_OUTBOX_MAX_ATTEMPTS=str(ceiling))
        await killed.get()
        if kills == ceiling // 2:
            answering.set()
    drain = await site.engine("drain", MEMQL_SYNC_OUTBOX_MAX_ATTEMPTS=str(ceiling))
    await eventually(site.drained)

    (dead,) = (await api.cli("outbox", "list", "--json")).json
    assert (dead["rowRef"], dead["status"], dead["attempts"]) == ("poison", "dead", ceiling)
    assert {push["rowId"] for push in site.warehouse.prices.values()} == set("abcdef")
    assert killed.empty()
