"""A real engine while its database is away, in each way that a database can be."""

import asyncio
import contextlib
import random

import aiohttp
import pytest

from memql.store.database import Database
from memql.store.embedded import embedded_postgres
from tests.chaos.program import CONNECTOR, PRICE, PRODUCT
from tests.chaos.remote import Remote, signed
from tests.chaos.site import Site
from tests.harness import OWNER_KEY, eventually, free_port

CROWD = 60
"""Of each request. Were they to time out a pool's worth at a time, that would take minutes."""
PATIENCE = aiohttp.ClientTimeout(total=45)


@contextlib.asynccontextmanager
async def black_holed(site):
    with site.apis[0].relay.stalled():
        yield


OUTAGES = {
    "stopped": lambda site: site.postgres.stopped(),
    "frozen": lambda site: site.postgres.frozen(),
    "black-holed": black_holed,
}


@pytest.mark.timeout(300)
async def test_while_the_database_is_away_the_api_answers_503_and_then_recovers(stacks, tmp_path):
    stack = stacks()
    remote = await Remote(random.Random(1)).open(stack)
    site = await Site(tmp_path, remote).open(stack, names=["api-1", "worker-1"])
    engine = site.apis[0].engine
    user = await engine.client.request("POST", ("v1", "keys"), {"user": "ana", "role": "writer"})
    http = await stack.enter_async_context(
        aiohttp.ClientSession(
            engine.url,
            headers={"Authorization": f"Bearer {OWNER_KEY}"},
            connector=aiohttp.TCPConnector(limit=0),
            timeout=PATIENCE,
        )
    )

    async def answers(token, times):
        async def ask(method, path, request):
            async with http.request(method, path, **request) as response:
                return response.status, response.headers.get("Retry-After")

        as_user = {"Authorization": f"Bearer {user.result['key']}"}
        requests = [
            ("PUT", f"/v1/rows/{PRICE}/p", {"json": {"token": token}}),
            ("GET", f"/v1/rows/{PRICE}/known", {"headers": as_user}),
            ("GET", f"/v1/changes/{PRICE}", {}),
            ("POST", "/v1/automation/chaos.pack", {"json": {"token": token}}),
            ("POST", "/v1/builtin/platform.datasyncStatus", {"json": {}}),
            ("POST", f"/inbound/{CONNECTOR}", signed(remote.change(PRODUCT, token))),
        ]
        return set(await asyncio.gather(*(ask(*request) for request in requests * times)))

    async def has_recovered(token):
        assert await answers(token, 1) == {(200, None), (202, None)}
        assert token in [push["payload"]["token"] for push in remote.pushes]
        assert token in [row.id for row in (await engine.client.changes(PRODUCT, wait=0)).result]
        return True

    await engine.client.put(PRICE, "known", {"token": "known"})
    for name, outage in OUTAGES.items():
        async with outage(site):
            assert await answers(f"while {name}", CROWD) == {(503, "1")}, name
            for probe in ("/healthz", "/metrics"):
                async with http.get(probe) as response:
                    assert response.ok, name
        await eventually(lambda name=name: has_recovered(f"once {name}"), timeout=90)
    assert [replica.engine.process.returncode for replica in site.replicas.values()] == [None] * 2


async def test_a_slow_statement_is_not_taken_for_an_outage(db):
    assert await db.pool.fetchval("SELECT 'done' FROM pg_sleep(3)") == "done"


async def test_a_replica_that_freezes_in_the_middle_of_a_long_reply_loses_its_locks(
    stacks, tmp_path
):
    stack, port = stacks(), free_port()
    tcp = {"listen_addresses": "127.0.0.1", "port": str(port)}
    await stack.enter_async_context(embedded_postgres(tmp_path, tcp))
    db = await Database.connect(f"postgresql://memql@127.0.0.1:{port}/postgres")
    stack.push_async_callback(db.close)

    async def is_locked():
        return await db.pool.fetchval("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'")

    async with db.pool.acquire() as frozen:
        frozen._transport.pause_reading()
        reply = "SELECT pg_advisory_xact_lock(1); SELECT repeat('x', 50000000)"
        waiting = asyncio.create_task(frozen.execute(reply))
        await eventually(is_locked)
        await db.pool.execute("SELECT pg_advisory_xact_lock(1)", timeout=60)
        frozen._transport.abort()
        await asyncio.gather(waiting, return_exceptions=True)
