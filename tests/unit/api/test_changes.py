"""The change feed: its order, its tiers, its waiting, and its stream."""

import asyncio
import json
from datetime import timedelta

import pytest

from memql.errors import Conflict, Invalid, NotFound
from memql.language.concepts import Retention
from memql.store import retention
from memql.store.keys import OWNER
from memql.store.mutations import raw_write
from memql.store.reads import changes
from tests.harness import OWNER_KEY, eventually

NOTE, DIARY = "v1:t:note", "v1:t:diary"
SOURCE = """
concept note { text string!  score int @internal }

@rowAuthz(owner="author")
concept diary { author string!  text string! }
"""


@pytest.fixture
async def app(start):
    return await start(SOURCE, roles=["bff"])


def seen(page):
    return [(change.id, change.version) for change in page.result]


async def stream(app, key=OWNER_KEY, query=None, **headers):
    headers = {"Authorization": f"Bearer {key}", "Accept": "text/event-stream", **headers}
    return await app.http.get(f"/v1/changes/{NOTE}", headers=headers, params=query)


async def event(response):
    """The next one's fields, or none at the end of the stream."""
    lines = (await response.content.readuntil(b"\n\n")).decode().split("\n")
    return dict(line.split(": ", 1) for line in lines if line)


async def test_it_gives_each_version_once_and_goes_on_from_its_cursor(app):
    empty = await app.client.changes(NOTE, wait=0)
    for row_id, text in [("b", "one"), ("a", "two"), ("b", "three")]:
        await app.client.put(NOTE, row_id, {"text": text})
    await app.store.record(NOTE, "a", {"score": 7}, OWNER)

    page = await app.client.changes(NOTE, empty.cursor, wait=60)

    assert empty.result == []
    assert seen(page) == seen(await app.client.changes(NOTE))
    assert seen(page) == [("b", 1), ("a", 1), ("b", 2), ("a", 2)]
    assert page.result[-1].payload == {"text": "two"}
    assert (await app.client.changes(NOTE, page.cursor, wait=0)).result == []


@pytest.mark.parametrize(("limit", "value"), [("PAGE", 3), ("PAGE_BYTES", 300)])
async def test_a_page_may_end_inside_one_commit(app, monkeypatch, limit, value):
    monkeypatch.setattr(changes, limit, value)
    async with app.store.writer.transaction(None) as transaction:
        await transaction.write([raw_write(NOTE, i, {"text": i}, OWNER) for i in "ababababab"])

    pages, cursor = [], None
    while (page := await app.client.changes(NOTE, cursor, wait=0)).result:
        pages.append(seen(page))
        cursor = page.cursor

    assert len(pages) > 2
    assert [one for page in pages for one in page] == [(i, n) for i in "ab" for n in range(1, 6)]


async def test_an_open_transaction_holds_nothing_up_and_is_not_skipped(app, monkeypatch):
    monkeypatch.setattr("memql.store.database.IDLE_TRANSACTION_SECONDS", 100)
    async with app.store.writer.transaction(None) as transaction:
        await transaction.write([raw_write(NOTE, "late", {"text": "began first"}, OWNER)])
        await app.client.put(NOTE, "prompt", {"text": "committed first"})
        first = await app.client.changes(NOTE, wait=0)

    assert seen(first) == [("prompt", 1)]
    assert seen(await app.client.changes(NOTE, first.cursor, wait=0)) == [("late", 1)]


async def test_a_caller_gets_only_their_rows_and_those_rows_deletions(app, monkeypatch):
    monkeypatch.setattr(changes, "PAGE", 2)
    alice, bob = await app.client_for("alice"), await app.client_for("bob")
    for n in range(5):
        await bob.put(DIARY, f"b{n}", {"text": "his"})
    await alice.put(DIARY, "a", {"text": "hers"})
    first = await alice.changes(DIARY, wait=0)
    assert seen(first) == [("a", 1)]

    await retention.sweep(app.store, app.store.concept(DIARY), Retention(timedelta(), False, False))

    [deletion] = (await alice.changes(DIARY, first.cursor, wait=0)).result
    assert (deletion.id, deletion.retired, deletion.payload) == ("a", True, {"author": "alice"})
    assert (await app.client.changes(DIARY, wait=0)).result == []


async def test_retention_expires_only_a_cursor_that_has_fallen_behind(app):
    cursors = [None]
    for text in ("one", "two", "three"):
        await app.client.put(NOTE, "a", {"text": text})
        cursors.append((await app.client.changes(NOTE, cursors[-1])).cursor)

    await retention.sweep(app.store, app.store.concept(NOTE), Retention(timedelta(), True, False))

    assert seen(await app.client.changes(NOTE)) == [("a", 3)]
    assert (await app.client.changes(NOTE, cursors[3], wait=0)).result == []
    with pytest.raises(Conflict, match="cursor_expired"):
        await app.client.changes(NOTE, cursors[1])


async def test_a_waiting_caller_hears_of_a_write_on_another_replica(app, start):
    other = await start(roles=["bff"])
    pages = app.client.follow(NOTE)
    for n in (1, 2):
        waiting = asyncio.ensure_future(anext(pages))
        await other.client.put(NOTE, "a", {"text": str(n)})
        assert seen(await waiting) == [("a", n)]


async def test_bad_requests_are_refused_with_a_code(app):
    cursor = (await app.client.changes(DIARY, wait=0)).cursor
    for bad in (cursor, "nonsense"):
        with pytest.raises(Invalid, match="cursor_invalid"):
            await app.client.changes(NOTE, bad)
    for wait in (-1, 61, "nan", "soon"):
        with pytest.raises(Invalid, match="argument_invalid"):
            await app.client.changes(NOTE, wait=wait)
    with pytest.raises(Invalid, match="no_history"):
        await app.client.changes("v1:platform:outboxEntry")
    with pytest.raises(NotFound, match="concept_unknown"):
        await app.client.changes("v1:t:nothing")
    assert (await stream(app, key="wrong")).status == 401


async def test_a_stream_resumes_after_the_last_event_that_was_received(app):
    response = await stream(app)
    opening = await event(response)
    async with app.store.writer.transaction(None) as transaction:
        await transaction.write([raw_write(NOTE, i, {"text": "a\nb"}, OWNER) for i in "ab"])
    first = await event(response)
    response.close()

    resumed = await stream(app, query={"cursor": opening["id"]}, **{"Last-Event-ID": first["id"]})

    assert response.content_type == "text/event-stream"
    assert json.loads(first["data"])["payload"] == {"text": "a\nb"}
    assert json.loads((await event(resumed))["data"])["id"] == "b"


async def test_a_stream_ends_when_its_key_is_revoked(app):
    made = await app.client.request("POST", ("v1", "keys"), {"user": "alice", "role": "reader"})
    response = await stream(app, made.result["key"])
    await event(response)

    await app.client.request("DELETE", ("v1", "keys", made.result["id"]))
    await app.client.put(NOTE, "a", {"text": "not for alice"})

    last = await event(response)
    assert (last["event"], json.loads(last["data"])["code"]) == ("problem", "unauthenticated")
    assert await event(response) == {}


async def test_nothing_goes_on_polling_once_its_client_has_left(app):
    def is_polling():
        return any("Changes._poll" in repr(task) for task in asyncio.all_tasks())

    response = await stream(app)
    await eventually(is_polling)
    response.close()
    await eventually(lambda: not is_polling())
