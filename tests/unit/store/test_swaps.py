"""A change of program among long transactions."""

import asyncio

from memql.store.fences import check_fence
from tests.harness import eventually, install

NOTES = "concept note { text string }"
WAITING = """
SELECT count(*) FROM pg_locks JOIN pg_database ON database = pg_database.oid
WHERE locktype = 'advisory' AND NOT granted AND datname = current_database()
"""


async def test_writes_go_on_while_a_swap_waits_for_a_long_transaction(start):
    app = await start(NOTES)
    async with app.db.session() as erasure, erasure.transaction():
        await check_fence(erasure, app.store.programs.current.digest, None)
        swapping = asyncio.create_task(install(app.db, f"{NOTES}\nconcept other {{ n int }}"))
        await eventually(lambda: app.db.pool.fetchval(WAITING))
        await asyncio.wait_for(app.client.put("v1:t:note", "n", {"text": "meanwhile"}), 30)
        assert not swapping.done()
    source = await swapping
    await eventually(lambda: app.store.programs.current.digest == source.digest)
