"""One holder at a time, and a fence against the one before."""

import asyncio

import pytest

from memql.coordination.leases import Leases
from memql.store.fences import LeaseLost, check_fence
from memql.store.hints import Hints
from tests.harness import eventually


class Candidate:
    def __init__(self, db, name):
        self.terms = asyncio.Queue()
        self.is_working = False
        self.task = asyncio.create_task(Leases(db, Hints(db), name, 1.5).hold("job", self.work))

    async def work(self, fence):
        self.is_working = True
        self.terms.put_nowait(fence)
        try:
            await asyncio.Future()
        finally:
            self.is_working = False

    async def stop(self):
        self.task.cancel()
        await asyncio.wait([self.task])


@pytest.fixture
async def candidate(db):
    candidates = []
    yield lambda name: candidates.append(Candidate(db, name)) or candidates[-1]
    for each in candidates:
        await each.stop()


async def test_a_renewed_lease_stays_put_and_a_released_one_moves_on(db, candidate):
    first = candidate("first")
    term = await first.terms.get()
    second = candidate("second")
    expiry = await db.pool.fetchval("SELECT expires_at FROM memql.leases")

    await eventually(lambda: db.pool.fetchval("SELECT now() > $1", expiry))
    assert (first.is_working, second.is_working) == (True, False)

    await first.stop()
    assert (await second.terms.get()).epoch == term.epoch + 1


async def test_a_deposed_holder_is_fenced_and_its_work_cancelled(db, candidate):
    first = candidate("first")
    term = await first.terms.get()

    await db.pool.execute("UPDATE memql.leases SET epoch = epoch + 1, expires_at = 'infinity'")

    with pytest.raises(LeaseLost):
        async with db.transaction() as connection:
            await check_fence(connection, None, term)
    await eventually(lambda: not first.is_working)


async def test_a_takeover_waits_for_the_transactions_that_the_holder_has_fenced(db, candidate):
    first = candidate("first")
    term = await first.terms.get()

    async with db.transaction() as connection:
        await check_fence(connection, None, term)
        await first.stop()
        second = candidate("second")
        waiting = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
        await eventually(lambda: db.pool.fetchval(waiting))
        assert not second.is_working

    assert (await second.terms.get()).epoch == term.epoch + 1
