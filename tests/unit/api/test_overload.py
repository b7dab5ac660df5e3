"""Past its bounds the API turns requests away, and serves again as soon as there is room."""

import asyncio
import contextlib
from urllib.parse import urlsplit

import pytest

from memql.api import messages, shedding
from memql.store.reads import rounds
from tests.harness import OWNER_KEY, eventually

NOTES = """
concept note { text string }
query note all { sort "row.id", "asc" }
"""
OWNER = {"Authorization": f"Bearer {OWNER_KEY}"}
ROW = "/v1/rows/v1:t:note/"


@contextlib.asynccontextmanager
async def stalled(app, method, path, body=b"", length=None):
    """A client that sends this much, and then neither writes nor reads."""
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(app.url).port)
    head = f"{method} {path} HTTP/1.1\r\nHost: t\r\nAuthorization: Bearer {OWNER_KEY}\r\n"
    writer.write(f"{head}Content-Length: {length or len(body)}\r\n\r\n".encode() + body)
    try:
        yield reader
    finally:
        writer.transport.abort()


async def outcome(app, method, path, body=None):
    async with app.http.request(method, path, json=body, headers=OWNER) as response:
        if response.status != 503:
            await response.read()
            return response.status
        assert response.headers["Retry-After"]
        return (await response.json())["code"]


async def becomes(expected, *request):
    async def check():
        return await outcome(*request) == expected

    await eventually(check)


async def test_too_many_requests_are_turned_away_but_probes_are_not(start, monkeypatch):
    monkeypatch.setattr(shedding, "MAX_REQUESTS", 2)
    app = await start(NOTES)

    async with stalled(app, "PUT", ROW + "a", length=9), stalled(app, "PUT", ROW + "b", length=9):
        await becomes("overloaded", app, "GET", "/v1/concepts")
        assert await outcome(app, "PUT", ROW + "c", {}) == "overloaded"
        assert await outcome(app, "GET", "/readyz") == 200

    await becomes(404, app, "GET", ROW + "c")


async def test_a_flood_of_webhooks_leaves_the_api_alone(start, monkeypatch):
    monkeypatch.setattr(shedding, "MAX_REQUESTS", 1)
    app = await start(NOTES)

    async with stalled(app, "POST", "/inbound/erp", length=9):
        await becomes("overloaded", app, "POST", "/inbound/erp")
        assert await outcome(app, "PUT", ROW + "a", {}) == 200


async def test_large_bodies_bar_only_other_large_bodies(start, monkeypatch):
    monkeypatch.setattr(shedding, "MAX_BODIES_BYTES", 100_000)
    app = await start(NOTES)
    large = {"text": "." * 200_000}

    async with stalled(app, "PUT", ROW + "a", length=4_000_000):
        assert await outcome(app, "PUT", ROW + "b", large) == 200
    async with stalled(app, "PUT", ROW + "a", b" " * 150_000, length=4_000_000):
        await becomes("overloaded", app, "PUT", ROW + "b", large)
        assert await outcome(app, "PUT", ROW + "b", {"text": "small"}) == 200

    await becomes(200, app, "PUT", ROW + "b", large)


async def test_replies_that_nobody_takes_bar_large_reads_and_no_write(start, monkeypatch):
    monkeypatch.setattr(shedding, "MAX_REPLIES_BYTES", 1)
    app = await start(NOTES)
    large = {"text": "." * 3_000_000}
    for n in range(8):
        assert await outcome(app, "PUT", f"{ROW}{n}", large) == 200

    async with stalled(app, "POST", "/v1/query/t.all") as reader:
        await reader.readline()
        assert await outcome(app, "GET", ROW + "0") == "overloaded"
        assert await outcome(app, "PUT", ROW + "0", large) == 200

    await becomes(200, app, "GET", ROW + "0")


async def test_a_body_that_never_arrives_gives_its_seat_up(start, monkeypatch):
    monkeypatch.setattr(messages, "TRANSFER_SECONDS", 0.05)
    app = await start(NOTES)

    async with stalled(app, "PUT", ROW + "a", b"{", length=9) as reader:
        assert await reader.readline() == b"HTTP/1.1 408 Request Timeout\r\n"


@pytest.fixture
async def blocked_table(start):
    """Reads of `t.note` hang, and `t.other` is free."""
    app = await start(NOTES + "concept other { text string }")
    await outcome(app, "POST", "/v1/query/t.all")
    async with app.db.session() as connection:
        await connection.execute('BEGIN; LOCK TABLE memql."v1:t:note"')
        yield app


async def test_slow_reads_leave_connections_for_writes(blocked_table):
    app = blocked_table
    waiting = "SELECT count(*) >= 6 FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
    async with contextlib.AsyncExitStack() as stack:
        for _ in range(40):
            await stack.enter_async_context(stalled(app, "POST", "/v1/query/t.all"))
        await eventually(lambda: app.db.pool.fetchval(waiting))

        assert await outcome(app, "PUT", "/v1/rows/v1:t:other/a", {}) == 200


async def test_a_read_that_takes_too_long_is_stopped(blocked_table, monkeypatch):
    monkeypatch.setattr(rounds, "READ_SECONDS", 0.05)

    assert await outcome(blocked_table, "POST", "/v1/query/t.all") == "read_timeout"
