"""The change feed across real processes, and across a restore into another server."""

import asyncio
import json
from collections import defaultdict

import pytest

from memql.errors import Conflict
from memql.store.embedded import embedded_postgres
from memql.store.keys import OWNER
from memql.store.mutations import raw_write
from tests.dumps import dump, restore
from tests.harness import OWNER_KEY, start_app

NOTE, SOURCE = "v1:t:note", "concept note { text string! }"
STREAM = {"Authorization": f"Bearer {OWNER_KEY}", "Accept": "text/event-stream"}


async def test_consumers_miss_nothing_under_concurrent_writers(start, spawn):
    app = await start(SOURCE, roles=["bff"])
    other = await spawn("serve", "--role", "bff")
    stream = await other.http.get(f"/v1/changes/{NOTE}", headers=STREAM)

    async def write(n):
        for turn in range(40):
            await (app, other)[n % 2].client.put(NOTE, f"hot{(n + turn) % 5}", {"text": str(n)})

    async def commit_late(n):
        """Another write, begun after it, commits while its transaction is open."""
        for turn in range(10):
            async with app.store.writer.transaction(None) as transaction:
                await transaction.write([raw_write(NOTE, f"late{n}", {"text": str(turn)}, OWNER)])
                await other.client.put(NOTE, f"prompt{n}", {"text": str(turn)})

    async def poll():
        versions, cursor, turn = defaultdict(list), None, 0
        while "end" not in versions:
            page = await (app, other)[(turn := turn + 1) % 2].client.changes(NOTE, cursor)
            cursor = page.cursor
            for change in page.result:
                versions[change.id].append(change.version)
        return versions

    async def listen():
        versions = defaultdict(list)
        while "end" not in versions:
            if (line := await stream.content.readline()).startswith(b"data: "):
                change = json.loads(line.removeprefix(b"data: "))
                versions[change["id"]].append(change["version"])
            assert line, "the stream ended"
        return versions

    consumers = asyncio.gather(poll(), poll(), listen())
    await asyncio.gather(*map(write, range(10)), *map(commit_late, range(3)))
    await app.client.put(NOTE, "end", {"text": "the last"})

    counts = {f"hot{n}": 80 for n in range(5)} | {"end": 1}
    counts |= {f"{kind}{n}": 10 for kind in ("late", "prompt") for n in range(3)}
    expected = {row_id: list(range(1, count + 1)) for row_id, count in counts.items()}
    assert await consumers == [expected] * 3

    await other.stop()
    assert b"problem" not in await stream.read(), "a stream that was cut off would raise"
    assert other.process.returncode == 0


async def test_after_a_restore_a_cursor_goes_on_or_is_refused(
    start, database_url, stacks, tmp_path
):
    app = await start(SOURCE, roles=["bff"])
    await app.client.put(NOTE, "read", {"text": "before the backup"})
    early = await app.client.changes(NOTE)
    await app.client.put(NOTE, "unread", {"text": "before the backup"})
    backup = await dump(database_url)
    await app.client.put(NOTE, "lost", {"text": "after the backup"})
    late = await app.client.changes(NOTE, early.cursor)
    await app.stop()

    stack = stacks()
    url = await stack.enter_async_context(embedded_postgres(tmp_path, {"fsync": "off"}))
    await restore(url, backup)
    restored = (await start_app(stack, url, roles=["bff"])).client
    for row_id in ("new", "newer"):
        await restored.put(NOTE, row_id, {"text": "after the restore"})

    page = await restored.changes(NOTE, early.cursor)
    assert [change.id for change in page.result] == ["unread", "new", "newer"]
    with pytest.raises(Conflict, match="cursor_expired"):
        await restored.changes(NOTE, late.cursor)
