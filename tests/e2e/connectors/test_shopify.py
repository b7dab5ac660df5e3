"""The shopify connector and its bundle, against a stand-in held to Shopify's real schema."""

import base64
import gzip
import hmac
import json
import re
import subprocess
import tarfile
from datetime import UTC, datetime
from decimal import Decimal

import graphql
import pytest

from memql.connectors.shopify import ShopifyType, admin
from memql.connectors.shopify.mirrors import NEWS
from memql.resources import manifests
from memql.resources.connector import ConnectorSpec
from memql.runtime.admission import compile_source
from memql.sync.contract import (
    ConnectorError,
    Gone,
    Outage,
    Permanent,
    Pushed,
    Record,
    Ref,
    concepts_naming,
)
from tests.dumps import tables_holding
from tests.e2e.connectors.shopify_store import CREDENTIALS, NOW, VERSION, Store, gid
from tests.harness import ROOT, eventually, program_source
from tests.unit.connectors.support import Server, delivery, each, entry, listed, web_page

EXAMPLE = ROOT / "examples" / "shopify"
PRODUCT, CUSTOMER, ORDER, PRICE = (
    f"v1:shopify:{name}" for name in ("product", "customer", "order", "price")
)
LIST, LONG_AGO = gid("PriceList", 1), "2020-01-01T00:00:00Z"
SHOP, HOOK = "your-store.myshopify.com", "https://memql.example.com/inbound/shopify"


@pytest.fixture(scope="module")
def schema(tmp_path_factory):
    """From Shopify's own npm package, which is unpacked and never run."""
    directory = tmp_path_factory.mktemp("schema")
    subprocess.run(
        ["npm", "pack", "--silent", "@shopify/dev-mcp@1.16.0"], cwd=directory, check=True
    )
    with tarfile.open(next(directory.glob("*.tgz"))) as package:
        packed = package.extractfile(f"package/dist/data/admin_{VERSION}.json.gz")
        introspection = json.load(gzip.open(packed))  # noqa: SIM115
    return graphql.build_client_schema(introspection["data"], assume_valid=True)


@pytest.fixture(scope="module")
def concepts():
    bundle = manifests.load([EXAMPLE / "shopify"]).bundles
    return concepts_naming("shopify", compile_source(program_source(bundle)))


@pytest.fixture
async def store(schema):
    store = Store(schema)
    async with Server(store) as store.server:
        yield store


@pytest.fixture
def bind(store, concepts, stacks):
    def bind(secret=CREDENTIALS, **settings):
        block = {"shop": SHOP, "baseUrl": store.server.url, "webhookUrl": HOOK, **settings}
        spec = ConnectorSpec.model_validate({"type": "shopify", "shopify": block})
        connector = ShopifyType().bind("shopify", spec, secret, concepts)
        stacks().push_async_callback(connector.close)
        return connector

    return bind


@pytest.fixture
async def shopify(bind):
    return bind()


def price(n, amount="9.90", **more):
    row = {"priceListId": LIST, "variantId": gid("ProductVariant", 10_000 + n)}
    return row | {"amount": Decimal(amount), "currencyCode": "EUR"} | more


def error(code):
    return {"data": {"record": None}, "errors": [{"message": "No", "extensions": {"code": code}}]}


def test_every_operation_fits_the_real_schema_and_a_wrong_one_would_not(schema):
    source = (ROOT / "engine/memql/connectors/shopify/operations.graphql").read_text()
    names = re.findall(r"^(?:query|mutation) (\w+)", source, re.MULTILINE)
    rules = [*graphql.specified_rules, graphql.NoDeprecatedCustomRule]

    def errors(text):
        return graphql.validate(schema, graphql.parse(text), rules)

    assert names
    assert [error for name in names for error in errors(admin.document(name))] == []
    assert errors(admin.document("getProduct").replace("handle", "slug"))


async def test_products_come_with_all_their_variants(shopify, store, concepts):
    for n in range(1, 41):
        store.add_product(n, variants=2048 if n == 7 else 2)

    records = await listed(shopify, PRODUCT)

    assert [record.id for record in records] == [gid("Product", n) for n in range(1, 41)]
    assert len({variant["variantId"] for variant in records[6].payload["variants"]}) == 2048
    assert records[0].payload["variants"][1] == {
        "variantId": gid("ProductVariant", 10_001),
        "title": "Size 1",
        "price": Decimal("19.90"),
        "options": [{"name": "Size", "value": "1"}],
    }
    concepts[PRODUCT].schema.validate(records[0].payload)
    assert await shopify.get([Ref(PRODUCT, records[6].id)]) == [records[6]]


async def test_customers_and_orders_fit_their_concepts(shopify, store, concepts):
    email = {"emailAddress": "a@example.com"}
    buyer = store.add_customer(1, defaultEmailAddress=email, defaultAddress={"city": "Oslo"})
    store.add_order(1, lines=300, customer=buyer)

    [customer], [order] = await listed(shopify, CUSTOMER), await listed(shopify, ORDER)

    concepts[CUSTOMER].schema.validate(customer.payload)
    concepts[ORDER].schema.validate(order.payload)
    assert customer.payload["email"] == "a@example.com"
    assert customer.payload["address"] == {"city": "Oslo"}
    assert (order.payload["customerId"], order.payload["total"]) == (buyer["id"], Decimal("0.20"))
    assert [line["unitPrice"] for line in order.payload["lineItems"]] == [Decimal("0.10")] * 300


async def test_polling_lists_only_what_changed(shopify, store):
    store.add_product(1, updatedAt=LONG_AGO)
    store.add_product(2)
    records = await listed(shopify, PRODUCT, since=datetime.fromisoformat(NOW))
    assert [record.id for record in records] == [gid("Product", 2)]


async def test_it_paces_itself_by_the_bucket(shopify, store):
    for n in range(1, 81):
        store.add_product(n)
    store.restore_rate, store.available = 1500, -500

    assert len(await listed(shopify, PRODUCT)) == 80
    assert store.throttled <= 1, "only the first request may not know that the bucket is empty"


async def test_a_long_wait_for_points_is_an_outage_of_that_length(shopify, store):
    store.restore_rate, store.available = 1, 0
    with pytest.raises(Outage, match="throttling") as raised:
        await listed(shopify, PRODUCT)
    assert raised.value.retry_after > admin.LONGEST_PAUSE


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (error("ACCESS_DENIED"), ConnectorError),
        (error("INTERNAL_SERVER_ERROR"), ConnectorError),
        (error("SHOP_INACTIVE"), Outage),
        ({"errors": "Not Found"}, ConnectorError),
        (web_page(), ConnectorError),
        (404, ConnectorError),
        (402, Outage),
        (423, Outage),
        (429, Outage),
    ],
)
async def test_a_failure_is_never_a_deletion(shopify, store, answer, kind):
    store.next_answers.append(answer)
    ref = Ref(PRODUCT, gid("Product", 1))

    [failed], [absent] = await each(shopify.get, [ref]), await shopify.get([ref])

    assert (type(failed), type(absent)) == (kind, Gone)


async def test_an_order_that_shopify_hides_for_its_age_is_kept(shopify, store):
    old = Ref(ORDER, gid("Order", 1), {"name": "#1", "addedAt": LONG_AGO})
    recent = Ref(ORDER, gid("Order", 2), {"name": "#2", "addedAt": NOW})

    assert await shopify.get([old, recent]) == [
        old,
        Gone(ORDER, recent.id, known=recent.known),
    ]
    with pytest.raises(Permanent, match="grant the app read_all_orders"):
        await shopify.get([Ref(ORDER, old.id, old.known | {NEWS: "changed"})])

    store.scopes.add("read_all_orders")
    await listed(shopify, ORDER)
    assert await shopify.get([old]) == [Gone(ORDER, old.id, known=old.known)]


async def test_a_revoked_token_is_renewed_and_a_static_one_is_sent_as_it_is(shopify, store, bind):
    store.add_product(1)
    await listed(shopify, PRODUCT)
    store.token = "shpat_second"

    assert await listed(shopify, PRODUCT)
    assert await listed(bind({"accessToken": store.token}, auth="accessToken"), PRODUCT)


async def test_prices_are_set_read_back_and_deleted_repeatably(shopify, store):
    store.add_product(1, variants=3)
    rows = [price(0, compareAtAmount=Decimal("12.5")), price(1, "0.000001"), price(2)]
    refs = [Ref(PRICE, str(n), row) for n, row in enumerate(rows)]

    def entries(numbers, **more):
        return [entry(str(n), concept=PRICE, **rows[n], **more) for n in numbers]

    assert await shopify.push(entries([0, 1, 2])) == [Pushed()] * 3
    assert [copy.payload for copy in await shopify.get(refs)] == [
        {"compareAtAmount": None} | row for row in rows
    ]

    await shopify.push(entries([0], deleted=True))
    assert await shopify.push(entries([0, 1], deleted=True)) == [Pushed()] * 2
    assert [type(copy) for copy in await shopify.get(refs)] == [Gone, Gone, Record]


async def test_a_refused_price_fails_alone(shopify, store):
    store.add_product(1, variants=3)
    elsewhere = gid("PriceList", 404)
    rows = [
        price(0),
        price(9),
        price(1, currencyCode="USD"),
        price(2),
        price(0, priceListId=elsewhere),
    ]

    results = await shopify.push([entry(str(n), concept=PRICE, **r) for n, r in enumerate(rows)])

    assert list(map(type, results)) == [Pushed, Permanent, Permanent, Pushed, ConnectorError]
    assert len(store.prices) == 2


async def test_a_subscription_that_shopify_dropped_comes_back(shopify, store):
    await shopify.ensure_subscriptions()
    complete = list(store.subscriptions)
    store.subscriptions.pop()

    await shopify.ensure_subscriptions()

    assert store.subscriptions == complete
    assert len({each["topic"] for each in complete}) == 11


@pytest.mark.parametrize(
    ("topic", "body", "expected"),
    [
        ("products/delete", {"id": 2**63 - 1}, [Ref(PRODUCT, gid("Product", 2**63 - 1))]),
        ("orders/edited", {"order_edit": {"id": 9, "order_id": 1}}, [Ref(ORDER, gid("Order", 1))]),
        (
            "customers/merge",
            {
                "admin_graphql_api_customer_kept_id": gid("Customer", 1),
                "admin_graphql_api_customer_deleted_id": gid("Customer", 2),
            },
            [Ref(CUSTOMER, gid("Customer", 1)), Ref(CUSTOMER, gid("Customer", 2))],
        ),
        ("themes/publish", {"id": 1}, []),
    ],
)
async def test_a_webhook_names_what_to_fetch(shopify, topic, body, expected):
    headers = {"x-shopify-topic": topic, "x-shopify-shop-domain": SHOP}
    from_another_store = headers | {"x-shopify-shop-domain": "other.myshopify.com"}

    refs = await shopify.apply(delivery(body, headers))
    assert [Ref(ref.concept, ref.id) for ref in refs] == expected
    assert await shopify.apply(delivery(body, from_another_store)) == []


async def test_only_a_redaction_of_this_shop_erases(shopify):
    headers = {"x-shopify-topic": "customers/redact"}
    guest = {"shop_domain": SHOP, "customer": {"email": "a@example.com"}, "orders_to_redact": [7]}

    assert await shopify.apply(delivery(guest, headers)) == [
        Gone(ORDER, gid("Order", 7), erase=True)
    ]
    assert await shopify.apply(delivery(guest | {"shop_domain": "other"}, headers)) == []
    with pytest.raises(Permanent):
        await shopify.apply(delivery({"id": 7}, headers))


async def test_the_example_syncs_both_ways_through_a_real_engine(
    store, spawn, tmp_path, database_url
):
    async def announce(topic, about, key=CREDENTIALS["clientSecret"]):
        body = json.dumps(about if isinstance(about, dict) else {"id": about}).encode()
        headers = {
            "X-Shopify-Topic": topic,
            "X-Shopify-Shop-Domain": SHOP,
            "X-Shopify-Webhook-Id": datetime.now(UTC).isoformat(),
            "X-Shopify-Hmac-Sha256": base64.b64encode(
                hmac.digest(key.encode(), body, "sha256")
            ).decode(),
        }
        async with engine.http.post("/inbound/shopify", data=body, headers=headers) as response:
            return response.status

    async def shows(query, field, *expected):
        async def check():
            rows = await engine.client.query(f"shopify.{query}")
            assert sorted(row["payload"][field] for row in rows) == sorted(expected)
            return True

        await eventually(check)

    first = store.add_product(1, variants=30)
    store.add_product(2)
    store.add_customer(1, firstName="Ada", lastName="Quillfeather")
    aging, deleted = store.add_order(1), store.add_order(2)
    connector = tmp_path / "shopify.yaml"
    connector.write_text(
        (EXAMPLE / "shopify.yaml").read_text() + f"    baseUrl: {store.server.url}"
    )
    store.scopes.add("read_all_orders")
    aging["createdAt"] = deleted["createdAt"] = LONG_AGO
    engine = await spawn("dev", EXAMPLE / "shopify", connector)
    await shows("products", "title", "p1", "p2")
    await shows("customers", "firstName", "Ada")
    await shows("orders", "name", "#1", "#2")
    await eventually(lambda: len(store.subscriptions) == 11)
    store.scopes.remove("read_all_orders")

    for title in ("Changed", "Changed again in the same second"):
        first["title"] = title
        assert await announce("products/update", 1) == 202
        await shows("products", "title", title, "p2")
    del store.nodes[gid("Product", 2)], store.nodes[deleted["id"]]
    assert await announce("products/delete", 2, key="guess") == 401
    await announce("products/delete", 2)
    await announce("orders/delete", 2)
    await shows("products", "title", first["title"])
    await shows("orders", "name", "#1")

    await engine.client.mutation("shopify.setPrice", **price(0))
    [pushed] = await eventually(lambda: list(store.prices.values()))
    assert (pushed["price"]["amount"], pushed["compareAtPrice"]) == ("9.9", None)
    store.prices.clear()
    store.add_order(3)
    assert (await engine.cli("sync", "reconcile", "shopify")).code == 0
    await eventually(lambda: store.prices)
    await shows("orders", "name", "#1", "#3")

    variant = {key: price(0)[key] for key in ("priceListId", "variantId")}
    await engine.client.mutation("shopify.removePrice", **variant)
    await eventually(lambda: not store.prices)

    del store.nodes[gid("Customer", 1)]
    customer = {"id": 1, "email": "Quillfeather@example.com"}
    redaction = {"shop_domain": SHOP, "customer": customer, "orders_to_redact": [1]}
    assert await announce("customers/redact", redaction) == 202
    await shows("customers", "firstName")
    await shows("orders", "name", "#3")
    assert await tables_holding(database_url, "Quillfeather") == set()
