"""The HTTP surface: who gets in, what bad requests get, and what it says about itself."""

import pytest

from memql.client import Client
from memql.errors import Forbidden, NotFound, Unauthenticated
from memql.store.programs import ProgramSource, activate
from tests.harness import OWNER_KEY, eventually

OWNER = {"Authorization": f"Bearer {OWNER_KEY}"}
BOOKS = """
/// A title on the shelves.
concept book {
  title  string!
  pages  int @minimum(1)
  extra  any
  notes  string @internal
}

@row
shape book card {
  row.id
  title
  pages
}

query book cards {
  sort "title", "asc"
  paginate 2
  shape card
}

mutation book add {
  args {
    title  string!
    pages  int
    extra  any
  }
  insert { id: args.title, args.title, args.pages, args.extra }
}
"""


@pytest.fixture
async def app(start):
    return await start(BOOKS)


async def problem(request):
    async with request as response:
        assert response.content_type == "application/problem+json"
        body = await response.json(content_type=None)
        assert body["status"] == response.status
        return body


@pytest.mark.parametrize("header", [None, "Bearer", "Bearer wrong", "Bearer mql_x", OWNER_KEY])
async def test_all_of_v1_is_closed_without_a_key(app, header):
    headers = {"Authorization": header} if header else {}
    for path in ("/v1/concepts", "/v1/rows/v1:t:book/a", "/v1/nothing", "/%761/concepts"):
        assert (await problem(app.http.get(path, headers=headers)))["status"] == 401


@pytest.mark.parametrize(
    ("path", "body", "status", "code", "named"),
    [
        ("mutation/t.add", b"{", 400, "json_invalid", "JSON"),
        ("mutation/t.add", b"[]", 400, "json_invalid", "object"),
        ("mutation/t.add", b"\xff", 400, "json_invalid", "JSON"),
        ("mutation/t.add", b"[" * 100_000, 400, "json_invalid", "JSON"),
        ("mutation/t.add", b"{}", 400, "argument_invalid", "title"),
        ("mutation/t.add", b'{"title":"a","colour":1}', 400, "argument_invalid", "colour"),
        ("mutation/t.add", b'{"title":"a","pages":0}', 400, "field_invalid", "pages"),
        ("mutation/t.add", b'{"title":"a\\u0000"}', 400, "argument_invalid", "title"),
        ("mutation/t.add", b'{"title":"\\ud800"}', 400, "argument_invalid", "title"),
        ("mutation/t.add", b'{"title":"a","extra":[NaN]}', 400, "argument_invalid", "extra"),
        ("mutation/t.add", b'{"title":"a","extra":1e999999}', 400, "argument_invalid", "extra"),
        ("mutation/t.add", b" " * 5_000_000, 413, "body_too_large", "bytes"),
        ("mutation/t.ad", b"{}", 404, "construct_unknown", "t.add"),
        ("query/t.cards?cursor=%00nonsense", b"", 400, "cursor_invalid", "cursor"),
        ("nothing/t.add", b"{}", 404, "route_unknown", "404"),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_a_bad_request_gets_a_coded_problem(app, path, body, status, code, named):
    found = await problem(app.http.post(f"/v1/{path}", data=body, headers=OWNER))

    assert (found["status"], found["code"]) == (status, code)
    assert named in found["detail"]


async def test_a_body_saved_with_a_byte_order_mark_is_read(app):
    body = '{"title": "Emma"}\r\n'.encode("utf-8-sig")
    async with app.http.post("/v1/mutation/t.add", data=body, headers=OWNER) as response:
        assert (await response.json())["result"]["id"] == "Emma"


@pytest.mark.parametrize("row_id", ["a/history", "50% {off}?#", "a+b c", "..", "'; DROP TABLE x"])
async def test_any_id_survives_a_url(app, row_id):
    await app.client.put("v1:t:book", row_id, {"title": "x"})

    assert (await app.client.get("v1:t:book", row_id)).id == row_id
    assert [version.id for version in await app.client.history("v1:t:book", row_id)] == [row_id]


async def test_the_client_follows_cursors(app):
    for title in "edcba":
        await app.client.mutation("t.add", title=title)

    assert [card["id"] async for card in app.client.rows_of("t.cards")] == list("abcde")


async def test_a_key_is_stored_hashed_listed_and_revoked_on_every_replica(app, start):
    made = (await app.cli("key", "create", "--user", "kim", "--role", "writer", "--json")).json
    other = await start()
    as_kim = {"Authorization": f"Bearer {made['key']}"}

    async def status(replica):
        async with replica.http.get("/v1/concepts", headers=as_kim) as response:
            return response.status

    assert (await status(app), await status(other)) == (200, 200)
    everything = "SELECT (SELECT json_agg(k) FROM memql.api_keys k)::text || json_agg(v)::text"
    assert made["key"] not in await app.db.pool.fetchval(f"{everything} FROM memql.versions v")
    (listed,) = (await app.cli("key", "list", "--json")).json
    assert (listed["user"], listed["role"], "key" in listed) == ("kim", "writer", False)

    assert (await app.cli("key", "revoke", made["id"])).code == 0

    assert await status(app) == 401

    async def refused():
        return await status(other) == 401

    await eventually(refused)


async def test_only_an_owner_manages_keys(app):
    developer = await app.client_for("kim", "developer")

    with pytest.raises(Forbidden):
        await developer.request("POST", ("v1", "keys"), {"user": "kim", "role": "owner"})
    with pytest.raises(Forbidden):
        await developer.request("GET", ("v1", "keys"))
    with pytest.raises(NotFound):
        await app.client.request("DELETE", ("v1", "keys", "\0"))


async def test_the_client_raises_the_class_that_the_engine_did(app):
    async with Client(app.url, "wrong") as stranger:
        with pytest.raises(Unauthenticated):
            await stranger.concepts()


async def test_openapi_describes_the_loaded_program(app):
    async def document():
        async with app.http.get("/openapi.json") as response:
            return await response.json()

    described = await document()

    def schema(of):
        return of["content"]["application/json"]["schema"]

    args = schema(described["paths"]["/v1/mutation/t.add"]["post"]["requestBody"])
    assert (args["required"], args["properties"]["pages"]) == (["title"], {"type": "integer"})
    reply = schema(described["paths"]["/v1/query/t.cards"]["post"]["responses"]["200"])
    assert reply["properties"]["result"]["items"]["properties"] == {
        "id": {"type": "string"},
        "title": {"type": "string"},
        "pages": {"anyOf": [{"type": "integer", "minimum": 1}, {"type": "null"}]},
    }
    book = described["components"]["schemas"]["v1.t.book"]
    assert list(book["properties"]["payload"]["properties"]) == ["title", "pages", "extra"]
    assert book["x-memql"] == {"dataState": "native", "dataOrigin": "memql", "dataMirroredTo": []}

    await app.apply(BOOKS.replace("book add", "book shelve"))
    assert "/v1/mutation/t.shelve" in (await document())["paths"]


async def test_an_engine_that_refuses_the_program_says_so_and_writes_nothing(app):
    broken = ProgramSource({"t": {"a.memql": "concept {"}})
    await activate(app.db, broken, app.store.program)

    found = await problem(app.http.put("/v1/rows/v1:t:book/a", json={"title": "x"}, headers=OWNER))

    assert (found["status"], found["code"]) == (503, "program_refused")
    assert "t/a.memql:1" in (await problem(app.http.get("/readyz")))["detail"]
    await app.apply(BOOKS)
    assert app.engine.is_ready


async def test_other_roles_serve_probes_and_metrics_alone(start):
    agent = await start(BOOKS, roles=["agent"])

    async with agent.http.get("/readyz") as ready, agent.http.get("/metrics") as metrics:
        assert ready.status == 200
        assert 'memql_http_requests_total{route="/readyz",status="200"}' in await metrics.text()
    assert (await problem(agent.http.get("/v1/concepts", headers=OWNER)))["status"] == 404
