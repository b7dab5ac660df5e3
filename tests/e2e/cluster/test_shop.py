"""The main job: apply a Bundle and a Connector, and data flows both ways. Then, bad input."""

import contextlib

import pytest

from memql.errors import MirrorWriteRefused, NotFound, Unavailable
from tests.e2e.cluster.site import CommandFailed, bundle, condition, resource, until
from tests.harness import SHOP, eventually

pytestmark = pytest.mark.timeout(900)

PRODUCT = "v1:shop:product"
HTTP = {"type": "http", "http": {"baseUrl": "http://warehouse:8099"}}


async def titles(owner):
    return {product["id"]: product["title"] async for product in owner.rows_of("shop.products")}


async def has_title(owner, product_id, title):
    with contextlib.suppress(Unavailable):
        return (await titles(owner)).get(product_id) == title


def test_status_says_where_each_concepts_data_comes_from(shop):
    status = shop.get("bundle/shop")["status"]
    states = {
        concept["id"]: (concept["dataState"], concept["dataOrigin"], concept["dataMirroredTo"])
        for concept in status["concepts"]
    }
    assert states[PRODUCT] == ("mirror", "warehouse", [])
    assert states["v1:shop:price"] == ("origin", "memql", ["warehouse"])
    assert states["v1:shop:restock"] == ("native", "memql", [])
    headings, row = (line.split() for line in shop.kubectl("get", "bundles").splitlines())
    assert headings == ["NAME", "DOMAIN", "READY", "STATUS", "AGE"]
    assert row[:-1] == ["shop", "shop", "True", "serving", "5", "concepts"]


async def test_a_mirror_is_filled_when_it_is_first_bound(owner):
    await eventually(lambda: has_title(owner, "kettle", "Copper kettle"))


async def test_webhooks_land_in_the_mirror_unless_stale_or_forged(owner, warehouse):
    assert (await warehouse.stock("mug", "Blue mug", 3))["webhook"] == 202
    await eventually(lambda: has_title(owner, "mug", "Blue mug"))

    assert await warehouse.webhook("mug", "Forged mug", "2999-01-01T00:00:00Z", key="guess") == 401
    assert await warehouse.webhook("mug", "Old mug", "2001-01-01T00:00:00Z") == 202

    async def recorded_stale():
        requests = await owner.query("platform.inboundRequestsByStatus", status="processed")
        return any(request["payload"].get("staleCount") == 1 for request in requests)

    await eventually(recorded_stale)
    assert [v.payload["title"] for v in await owner.history(PRODUCT, "mug")] == ["Blue mug"]


async def test_not_even_the_owner_can_write_the_mirror(owner):
    await eventually(lambda: has_title(owner, "teapot", "Glass teapot"))
    with pytest.raises(MirrorWriteRefused):
        await owner.mutation("shop.renameProduct", productId="teapot", title="Mine")
    with pytest.raises(MirrorWriteRefused):
        await owner.put(PRODUCT, "teapot", {"title": "Mine", "updatedAt": "2999-01-01T00:00:00Z"})
    assert await has_title(owner, "teapot", "Glass teapot")
    me = (await owner.mutation("shop.addNote", noteId="n", text="who am I?")).created_by
    audited = await owner.query("platform.auditEvents", action="mirror_write_refused")
    assert [event["payload"]["actorId"] for event in audited] == [me, me]


async def test_each_price_reaches_the_warehouse_once_and_in_order(owner, warehouse):
    for cents in (1200, 1300):
        await owner.mutation("shop.setPrice", productId="kettle", cents=cents)

    async def delivered():
        pushes = await warehouse.prices("kettle")
        assert [(p["version"], p["payload"]["cents"]) for p in pushes] == [(1, 1200), (2, 1300)]
        return pushes

    assert len({push["idempotencyKey"] for push in await eventually(delivered)}) == 2


async def test_an_event_automation_and_a_placed_schedule_run(shop, owner, warehouse):
    await warehouse.stock("whisk", "Whisk", 0)

    async def both_ran():
        assert [row["id"] for row in await owner.query("shop.restocks")] == ["whisk"]
        with contextlib.suppress(NotFound):
            return (await owner.get("v1:shop:stockReport", "latest")).payload == {"soldOut": 1}

    await eventually(both_ran)
    [agent] = shop.pods("agent")
    until(lambda: shop.holder("stock-report") == agent["metadata"]["name"])
    assert agent["spec"]["nodeName"] == shop.cluster.nodes[1]


async def test_a_bundle_that_turns_bad_keeps_serving_its_last_good_version(shop, owner):
    good = (SHOP / "shop" / "concepts.memql").read_text()
    before = shop.get("bundle/shop")["status"]
    shop.patch("bundle/shop", spec={"files": {"concepts.memql": "concept price {\n  cents: \n"}})
    status = shop.settled("bundle/shop", "Refused")["status"]
    first = status["refusals"][0]
    assert (first["file"], first["line"], first["column"]) == ("concepts.memql", 2, 8)
    assert (status["digest"], status["concepts"]) == (before["digest"], before["concepts"])
    assert (await owner.mutation("shop.setPrice", productId="jug", cents=5)).payload["cents"] == 5
    assert "concepts.memql:2:8" in shop.kubectl("events", "--for", "bundle/shop", "--types=Warning")

    shop.patch("bundle/shop", spec={"files": {"concepts.memql": good}})
    assert shop.settled("bundle/shop")["status"]["refusals"] == []


def test_an_unknown_connector_is_refused_until_it_is_declared(shop):
    shop.apply(bundle("people", '@mirroredTo("crm")\nconcept person {\n  name string\n}'))
    [refusal] = shop.settled("bundle/people", "Refused")["status"]["refusals"]
    assert (refusal["code"], refusal["line"]) == ("connector_not_served", 1)
    assert "crm" in refusal["message"]

    shop.apply(resource("Connector", "crm", spec={"type": "fax"}))
    ready = condition(shop.settled("connector/crm", "Refused"), "Ready")
    assert "no type fax; use one of" in ready["message"]
    shop.settled("bundle/people", "Refused")

    pushed = [{"concept": "v1:people:person", "push": {"path": "/prices"}}]
    shop.patch("connector/crm", spec={"type": "http", "http": {**HTTP["http"], "domains": pushed}})
    shop.settled("bundle/people")
    shop.kubectl("delete", "bundle/people", "connector/crm")


def test_an_unknown_field_is_turned_down_when_it_is_applied(shop):
    with pytest.raises(CommandFailed, match='unknown field "secretRefs"'):
        shop.apply(resource("Connector", "crm", spec={**HTTP, "secretRefs": {"name": "crm"}}))


def test_a_missing_secret_leaves_a_connector_unbound_until_it_comes(shop):
    http = {**HTTP["http"], "auth": {"bearer": "token"}}
    shop.apply(
        resource("Connector", "erp", spec={**HTTP, "http": http, "secretRef": {"name": "erp"}})
    )
    bound = condition(shop.settled("connector/erp", "SecretMissing"), "Bound")
    assert bound["status"] == "False"
    assert bound["message"] == "the Secret erp does not exist; create it with the keys token"
    shop.kubectl("rollout", "status", "deployment/memql-drain-erp", "--timeout=2m")

    shop.apply(resource("Secret", "erp", stringData={"token": "example-token"}))
    shop.settled("connector/erp")
    shop.kubectl("delete", "connector/erp")
    until(lambda: "memql-drain-erp" not in shop.kubectl("get", "deployments"))


async def test_an_unreachable_database_shows_in_status_and_nothing_crashes(shop):
    shop.kubectl("scale", "statefulset/memql-database", "--replicas=0")
    for name in ("bundle/shop", "connector/warehouse"):
        ready = condition(shop.settled(name, "DatabaseUnavailable"), "Ready")
        assert "check that it is up" in ready["message"]

    shop.kubectl("scale", "statefulset/memql-database", "--replicas=1")
    shop.settled("bundle/shop")
    shop.settled("connector/warehouse")
    async with shop.owner() as owner:
        await eventually(lambda: has_title(owner, "kettle", "Copper kettle"))
    shop.assert_never_crashed()
