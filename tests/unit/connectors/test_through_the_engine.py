"""Awkward servers that take the connector and the runtime together to handle."""

import hmac
import json

import pytest

from memql.errors import NotFound
from tests.harness import eventually
from tests.unit.connectors.support import ITEM, MIRROR, ORIGIN, SECRET, http_spec
from tests.unit.connectors.test_http_push import CRM, Crm

NAMES = MIRROR + '\nquery item items { sort "name", "asc"\n paginate 100 }'
HOOK = {"scheme": "github", "topicHeader": "X-Event"}
TOPICS = {"upsert": ["item.*"], "retire": ["item.deleted"]}
GET = {"path": "/items/{id}"}


@pytest.fixture
def run(serve, start):
    async def run(handler, source, domain, **settings):
        server = await serve(handler)
        connectors = {"api": http_spec(server.url, domain, **settings)}
        return await start(source, connectors=connectors, secrets={"api": SECRET}), server

    return run


async def announce(app, event, record):
    body = json.dumps(record).encode()
    signature = hmac.digest(SECRET["webhookSecret"].encode(), body, "sha256").hex()
    headers = {"X-Event": event, "X-Hub-Signature-256": f"sha256={signature}"}
    async with app.http.post("/inbound/api", data=body, headers=headers) as response:
        assert response.status == 202


async def names(app):
    return [row["payload"]["name"] for row in await app.client.query("t.items")]


async def shows(app, expected):
    async def check():
        assert await names(app) == expected
        return True

    await eventually(check)


async def test_with_no_version_the_15th_of_30_updates_arriving_last_does_not_win(run):
    origin = {"/items/1": {"id": 1, "name": "update 30"}, "/items/2": {"id": 2, "name": "last"}}
    app, _ = await run(
        lambda seen: origin[seen.path], NAMES, {"topics": TOPICS, "get": GET}, webhook=HOOK
    )

    for n in [*range(1, 15), *range(16, 31), 15]:
        await announce(app, "item.updated", {"id": 1, "name": f"update {n}"})
    await announce(app, "item.created", origin["/items/2"])

    await shows(app, ["last", "update 30"])
    history = [version.payload["name"] for version in await app.client.history(ITEM, "1")]
    assert "update 15" not in history


async def test_a_tied_version_is_settled_by_the_origin(run):
    item = {"id": 1, "name": "first", "updatedAt": 1700000000}
    domain = {"topics": TOPICS, "get": GET, "versionField": "updatedAt"}
    app, _ = await run(lambda _: item, NAMES, domain, webhook=HOOK)
    await announce(app, "item.created", item)
    await shows(app, ["first"])

    item["name"] = "third"
    await announce(app, "item.updated", item | {"name": "second"})

    await shows(app, ["third"])


async def test_with_no_version_and_no_get_the_last_delivery_wins(run):
    app, server = await run(lambda _: 500, NAMES, {"topics": TOPICS}, webhook=HOOK)

    await announce(app, "item.updated", {"id": 1, "name": "earlier"})
    await announce(app, "ping", {"id": 2, "name": "ignored"})
    await announce(app, "item.updated", {"id": 1, "name": "later"})

    await shows(app, ["later"])
    assert not server.seen


async def test_a_record_that_a_shifting_page_skipped_is_not_retired(run):
    items = {str(n): {"id": n, "name": f"item {n}"} for n in range(1, 8)}
    doomed = []

    def handler(seen):
        if seen.path != "/items":
            return items.get(seen.path.removeprefix("/items/"), 404)
        start = int(seen.query["offset"])
        if start and doomed:
            del items[doomed.pop()]
        return list(items.values())[start : start + 3]

    domain = {"list": {"path": "/items", "offset": {"param": "offset"}}, "get": GET}
    app, server = await run(handler, NAMES, domain)
    await shows(app, [item["name"] for item in items.values()])

    del items["7"]
    doomed.append("1")
    assert (await app.cli("sync", "reconcile", "api")).code == 0

    assert {"GET /items/4", "GET /items/7"} <= set(server.calls)
    assert (await app.client.get(ITEM, "4")).payload == {"name": "item 4"}
    with pytest.raises(NotFound):
        await app.client.get(ITEM, "7")


async def test_a_create_whose_reply_is_lost_is_made_once_and_its_remote_id_kept(run, monkeypatch):
    monkeypatch.setenv("MEMQL_SYNC_BACKOFF_BASE_SECONDS", "0.05")
    crm = Crm()
    crm.lose_reply = True
    app, server = await run(crm, ORIGIN, CRM)

    await app.client.put(ITEM, "a", {"name": "One"})
    await eventually(lambda: server.calls[-1:] == ["PUT /items/r%2F1"])
    await app.client.put(ITEM, "a", {"name": "Two"})
    await eventually(lambda: crm.records["r/1"]["title"] == "Two")

    assert [seen.method for seen in server.seen] == ["POST", "GET", "PUT", "PUT"]


async def test_after_its_origin_moves_a_row_updates_the_record_that_it_came_from(run):
    crm = Crm()
    crm.records["old"] = {"key": "old", "ref": None, "title": "Mirrored"}

    def handler(seen):
        return list(crm.records.values()) if seen.path == "/all" else crm(seen)

    app, _ = await run(handler, NAMES, CRM | {"id": "key", "list": {"path": "/all"}})
    await shows(app, ["Mirrored"])

    await app.apply(NAMES.replace("@origin", "@mirroredTo"))
    await app.client.put(ITEM, "old", {"name": "Ours now"})
    await app.client.put(ITEM, "new", {"name": "Born here"})

    def titles():
        return {key: record["title"] for key, record in crm.records.items()}

    await eventually(lambda: titles() == {"old": "Ours now", "r/1": "Born here"})
