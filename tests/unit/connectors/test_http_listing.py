from datetime import UTC, datetime

import pytest

from memql.sync.contract import ConnectorError, Gone, Outage, Permanent, Record, Ref
from tests.unit.connectors.support import ITEM, MIRROR, each, listed, reply, web_page

ITEMS = [{"id": n, "name": f"item {n}"} for n in range(1, 8)]
IDS = [str(item["id"]) for item in ITEMS]
CAP = 3
"""The server's largest page, whatever it is asked for."""


def after(start):
    return ITEMS[start : start + CAP], start + CAP if start + CAP < len(ITEMS) else None


def by_cursor(seen):
    items, following = after(int(seen.query.get("at", "+0&")[1:-1]))
    return {"items": items, "next": following and f"+{following}&"}


def by_link(seen):
    items, following = after(int(seen.query.get("at", 0)))
    links = '</items?at=0>; rel="first"'
    links += f', </items?fields=a,b&at={following}>; rel="next"' if following else ""
    return reply({"items": items}, Link=links)


def by_url(seen):
    items, following = after(int(seen.query.get("at", 0)))
    return {"items": items, "next": following and f"http://{seen.headers['Host']}/?at={following}"}


PAGINGS = {
    "cursor": ({"cursor": {"param": "at", "next": "next"}}, by_cursor),
    "link": ({}, by_link),
    "url": ({"nextUrl": "next"}, by_url),
    "lastId": (
        {"lastId": {"param": "at"}},
        lambda seen: {"items": after(int(seen.query.get("at", 0)))[0]},
    ),
    "offset": (
        {"offset": {"param": "at"}},
        lambda seen: {"items": after(int(seen.query["at"]))[0]},
    ),
    "page": (
        {"page": {"param": "at"}},
        lambda seen: {"items": after((int(seen.query["at"]) - 1) * CAP)[0]},
    ),
}


def listing(**settings):
    return {"list": {"path": "/items?limit=100", "records": "items", **settings}}


@pytest.mark.parametrize("name", PAGINGS)
async def test_every_kind_of_paging_goes_past_a_capped_page(connect, name):
    settings, handler = PAGINGS[name]
    connector, _ = await connect(handler, MIRROR, listing(**settings))
    assert [record.id for record in await listed(connector)] == IDS


@pytest.mark.parametrize("name", PAGINGS)
async def test_a_server_that_ignores_its_paging_is_a_loop_and_not_an_end(connect, name):
    def first_page(seen):
        return reply({"items": ITEMS[:CAP], "next": "same"}, Link="<?at=1>; rel=next")

    connector, server = await connect(first_page, MIRROR, listing(**PAGINGS[name][0]))
    with pytest.raises(Permanent, match="keeps repeating"):
        await listed(connector)
    assert len(server.seen) < 10


async def test_a_long_loop_is_found_too(connect):
    def circle(seen):
        at = int(seen.query.get("at", 0)) % 5
        return {"items": [ITEMS[at]], "next": at + 1}

    connector, _ = await connect(circle, MIRROR, listing(**PAGINGS["cursor"][0]))
    with pytest.raises(Permanent, match="keeps repeating"):
        await listed(connector)


@pytest.mark.parametrize("lost", ["restarts", "refuses"])
async def test_a_listing_survives_the_deletion_of_its_cursors_record(connect, lost):
    items = list(ITEMS)

    def handler(seen):
        if seen.query.get("at") == "6":
            items[:] = [item for item in items if item["id"] != 6]
        ids = [None, *(str(item["id"]) for item in items)]
        if seen.query.get("at") not in ids and lost == "refuses":
            return 404
        start = ids.index(seen.query.get("at")) if seen.query.get("at") in ids else 0
        return {"items": items[start : start + CAP]}

    connector, _ = await connect(handler, MIRROR, listing(lastId={"param": "at"}))
    assert {record.id for record in await listed(connector)} == set(IDS)


async def test_a_cursor_that_is_always_refused_is_an_error(connect):
    def handler(seen):
        return 400 if "at" in seen.query else by_cursor(seen)

    connector, _ = await connect(handler, MIRROR, listing(**PAGINGS["cursor"][0]))
    with pytest.raises(ConnectorError, match="answered 400"):
        await listed(connector)


async def test_neither_an_empty_page_with_a_cursor_nor_a_filtered_page_is_the_end(connect):
    def handler(seen):
        return by_cursor(seen) | ({} if "at" in seen.query else {"items": []})

    domain = listing(**PAGINGS["cursor"][0]) | {"where": "id > `6`"}
    connector, _ = await connect(handler, MIRROR, domain)
    assert [record.id for record in await listed(connector)] == ["7"]


async def test_more_ends_a_listing_whose_server_repeats_its_last_page(connect):
    def handler(seen):
        page = min(int(seen.query["at"]), 3)
        return {"items": after((page - 1) * CAP)[0], "page": page, "pages": 3}

    connector, _ = await connect(
        handler, MIRROR, listing(page={"param": "at"}, more="page < pages")
    )
    assert [record.id for record in await listed(connector)] == IDS


@pytest.mark.parametrize(
    ("style", "sent"),
    [
        ("rfc3339", "2023-11-14T22:13:20Z"),
        ("epoch", "1700000000"),
        ("epochMillis", "1700000000000"),
    ],
)
async def test_polling_asks_every_page_for_what_changed(connect, style, sent):
    domain = listing(**PAGINGS["cursor"][0], since={"param": "changed[gte]", "format": style})
    connector, server = await connect(by_cursor, MIRROR, domain)

    await listed(connector, since=datetime.fromtimestamp(1700000000.9, UTC))

    asked = [(seen.query["changed[gte]"], seen.query["limit"]) for seen in server.seen]
    assert asked == [(sent, "100")] * 3


@pytest.mark.parametrize(
    ("answer", "error", "said"),
    [
        (web_page, ConnectorError, "answered 200 with HTML"),
        (lambda: web_page(502), ConnectorError, "answered 502 with HTML"),
        (lambda: 204, ConnectorError, "not JSON"),
        (lambda: 404, ConnectorError, "answered 404"),
        (
            lambda: {"error": "oops"},
            ConnectorError,
            "selected nil, not a list.*with the keys error$",
        ),
        (lambda: {"items": [], "ok": False, "more": False}, ConnectorError, "answered 200"),
        (lambda: {"items": [], "slowDown": True}, Outage, "slowDown"),
        (lambda: {"items": [], "more": True}, ConnectorError, "no way to ask for the next"),
        (lambda: {"items": []}, ConnectorError, "must be true or false"),
    ],
)
async def test_trouble_is_never_an_empty_page(connect, answer, error, said):
    settings = {"throttled": "slowDown", "failed": "ok == `false`"}
    connector, _ = await connect(lambda _: answer(), MIRROR, listing(more="more"), **settings)
    with pytest.raises(error, match=said):
        await listed(connector)


async def test_get_proves_absence_by_status_gone_or_where_and_by_nothing_else(connect):
    answers = {
        "/live": {"id": "live", "stock": 1},
        "/missing": 404,
        "/expired": 410,
        "/deleted": {"id": "deleted", "deleted": True},
        "/filtered": {"id": "filtered", "stock": 0},
        "/broken": 500,
        "/apology": {"error": "try later"},
        "/another": {"id": "live", "stock": 1},
    }
    domain = {"get": {"path": "/{id}"}, "gone": "deleted", "where": "stock > `0`"}
    connector, _ = await connect(lambda seen: answers[seen.path], MIRROR, domain)

    results = await each(connector.get, [Ref(ITEM, path[1:]) for path in answers])

    assert [type(result) for result in results] == [Record, *[Gone] * 4, *[ConnectorError] * 3]


async def test_a_path_takes_any_mapped_field_for_a_composite_id(connect):
    source = '@origin("api") concept item { repo string  number int }'
    domain = {"id": "[repo, number]", "get": {"path": "/repos/{repo}/issues/{number}"}}
    known = {"repo": "engine", "number": 12}
    connector, server = await connect(lambda _: known, source, domain)

    found, lacking = await each(
        connector.get, [Ref(ITEM, "engine:12", known), Ref(ITEM, "engine:13")]
    )

    assert server.calls == ["GET /repos/engine/issues/12"]
    assert found == Record(ITEM, "engine:12", known)
    assert "needs repo" in str(lacking)


async def test_an_id_stays_text_in_a_url(connect):
    connector, server = await connect(lambda _: 404, MIRROR, {"get": {"path": "/items/{id}?v=1"}})

    *_, dots = await each(connector.get, [Ref(ITEM, "../a b?c=d#é%2F"), Ref(ITEM, "..")])

    assert server.calls == ["GET /items/..%2Fa%20b%3Fc%3Dd%23%C3%A9%252F?v=1"]
    assert isinstance(dots, Permanent)
