"""A stand-in for a Shopify store. Every operation is validated and executed against Shopify's own
schema. Cost, page limits and search are not in a schema, so they follow Shopify's documentation."""

import re
import time
from datetime import UTC, datetime

import graphql

from tests.unit.connectors.support import reply

VERSION = "2026-07"
MAX_COST, MAX_PAGE = 1000, 250
NOW = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
CREDENTIALS = {"clientId": "example-client-id", "clientSecret": "example-client-secret"}


def gid(kind, number):
    return f"gid://shopify/{kind}/{number}"


def number(node):
    return int(node["id"].rpartition("/")[2])


def connection(nodes, first=None, after=None, **_):
    assert first is not None and first <= MAX_PAGE, "a connection needs `first`, up to 250"
    start = int(after or 0)
    page_info = {"hasNextPage": start + first < len(nodes), "endCursor": str(start + first)}
    return {"nodes": nodes[start : start + first], "pageInfo": page_info}


def money(amount):
    return {"shopMoney": {"amount": amount, "currencyCode": "EUR"}}


class Store:
    def __init__(self, schema):
        self.schema = schema
        self.nodes, self.prices, self.subscriptions = {}, {}, []
        self.price_lists = {gid("PriceList", 1): "EUR"}
        self.scopes = {"read_products", "write_products", "read_customers", "read_orders"}
        self.token = "shpat_first"
        self.restore_rate, self.available, self._filled = 100_000, MAX_COST, time.monotonic()
        self.throttled = 0
        self.next_answers = []

    def add(self, kind, n, **fields):
        node = {"id": gid(kind, n), "tags": [], "createdAt": NOW, "updatedAt": NOW, **fields}
        self.nodes[node["id"]] = node
        return node

    def add_product(self, n, variants=1, **fields):
        made = [
            {"id": gid("ProductVariant", n * 10_000 + v), "title": f"Size {v}", "price": "19.90"}
            | {"selectedOptions": [{"name": "Size", "value": str(v)}]}
            for v in range(variants)
        ]
        text = dict.fromkeys(
            ("title", "handle", "vendor", "productType", "descriptionHtml"), f"p{n}"
        )
        usual = {"status": "ACTIVE", "totalInventory": 3, "variants": made}
        return self.add("Product", n, **text | usual | fields)

    def add_customer(self, n, **fields):
        return self.add("Customer", n, state="ENABLED", taxExempt=False, **fields)

    def add_order(self, n, lines=1, **fields):
        line = {"name": "Mug", "currentQuantity": 2, "originalUnitPriceSet": money("0.10")}
        totals = ("currentSubtotalPriceSet", "currentTotalTaxSet", "currentTotalPriceSet")
        usual = {"name": f"#{n}", "currencyCode": "EUR", "test": False}
        usual["displayFulfillmentStatus"] = "UNFULFILLED"
        usual["lineItems"] = [{"id": gid("LineItem", k), **line} for k in range(lines)]
        return self.add("Order", n, **usual | dict.fromkeys(totals, money("0.20")) | fields)

    def __call__(self, seen):
        if seen.path == "/admin/oauth/access_token":
            asked = {"client_id": "example-client-id", "client_secret": "example-client-secret"}
            granted = seen.form == {"grant_type": "client_credentials", **asked}
            return {"access_token": self.token, "expires_in": 86399} if granted else 400
        if seen.path != f"/admin/api/{VERSION}/graphql.json":
            return 404
        if seen.headers.get("X-Shopify-Access-Token") != self.token:
            return 401
        if self.next_answers:
            return self.next_answers.pop(0)
        answer = self._answer(graphql.parse(seen.json["query"]), seen.json["variables"])
        return reply(answer, X_Shopify_API_Version=VERSION)

    def _answer(self, document, variables):
        rules = [*graphql.specified_rules, graphql.NoDeprecatedCustomRule]
        if errors := graphql.validate(self.schema, document, rules):
            return {"errors": [error.formatted for error in errors]}
        cost = requested_cost(self.schema, document, variables)
        if cost > MAX_COST:
            return {
                "errors": [{"message": "Too dear", "extensions": {"code": "MAX_COST_EXCEEDED"}}]
            }
        now = time.monotonic()
        self.available = min(MAX_COST, self.available + (now - self._filled) * self.restore_rate)
        self._filled = now
        if cost > self.available:
            self.throttled += 1
            answer = {"errors": [{"message": "Throttled", "extensions": {"code": "THROTTLED"}}]}
        else:
            self.available -= cost
            answer = graphql.execute_sync(
                self.schema, document, self, variable_values=variables, field_resolver=_resolve
            ).formatted
        bucket = {"maximumAvailable": MAX_COST, "restoreRate": self.restore_rate}
        bucket["currentlyAvailable"] = int(self.available)
        cost = {"requestedQueryCost": cost, "throttleStatus": bucket}
        return answer | {"extensions": {"cost": cost}}

    def _visible(self, kind):
        if f"read_{kind.lower()}s" not in self.scopes:
            raise graphql.GraphQLError("Access denied", extensions={"code": "ACCESS_DENIED"})
        nodes = [node for key, node in self.nodes.items() if key.startswith(gid(kind, ""))]
        if kind == "Order" and "read_all_orders" not in self.scopes:
            age = {id(n): datetime.now(UTC) - datetime.fromisoformat(n["createdAt"]) for n in nodes}
            nodes = [node for node in nodes if age[id(node)].days < 60]
        return sorted(nodes, key=number)

    def search(self, kind, query, sortKey, **paging):
        assert sortKey == "ID"
        least, since = re.fullmatch(r"id:>=(\d+)(?: AND updated_at:>='(.+)')?", query).groups("")
        nodes = self._visible(kind)
        found = [n for n in nodes if number(n) >= int(least) and n["updatedAt"] >= since]
        return connection(found, **paging)

    def find(self, kind, id):
        return next((node for node in self._visible(kind) if node["id"] == id), None)

    def currentAppInstallation(self):
        return {"accessScopes": [{"handle": scope} for scope in self.scopes]}

    def priceList(self, id):
        def prices(query, originType, **paging):
            variant = gid("ProductVariant", query.removeprefix("variant_id:"))
            price = self.prices.get((id, variant))
            return connection([price | {"variant": {"id": variant}}] if price else [], **paging)

        return {"prices": prices} if id in self.price_lists else None

    def priceListFixedPricesAdd(self, priceListId, prices):
        variants = {v["id"] for node in self.nodes.values() for v in node.get("variants", ())}

        def refusal(price):
            if price["price"]["currencyCode"] != self.price_lists[priceListId]:
                return "PRICE_LIST_CURRENCY_MISMATCH"
            return None if price["variantId"] in variants else "VARIANT_NOT_FOUND"

        if priceListId not in self.price_lists:
            return _user_errors(["PRICE_LIST_NOT_FOUND"])
        assert len(prices) <= MAX_PAGE
        if not (codes := list(filter(None, map(refusal, prices)))):
            self.prices |= {(priceListId, price["variantId"]): price for price in prices}
        return _user_errors(codes)

    def priceListFixedPricesDelete(self, priceListId, variantIds):
        keys = [(priceListId, variant) for variant in variantIds]
        if not (codes := ["PRICE_NOT_FIXED" for key in keys if key not in self.prices]):
            self.prices = {key: price for key, price in self.prices.items() if key not in keys}
        return _user_errors(codes)

    def webhookSubscriptions(self, uri, **paging):
        return connection([each for each in self.subscriptions if each["uri"] == uri], **paging)

    def webhookSubscriptionCreate(self, topic, webhookSubscription):
        made = {"topic": topic, **webhookSubscription}
        if made in self.subscriptions:
            return _user_errors(["Address for this topic has already been taken"])
        self.subscriptions.append(made)
        return _user_errors([])


def _user_errors(codes):
    return {"userErrors": [{"code": code, "message": code.lower()} for code in codes]}


def _resolve(source, info, **arguments):
    name = info.field_name
    if isinstance(source, Store):
        if (kind := name.removesuffix("s").title()) in ("Product", "Customer", "Order"):
            return (source.search if name.endswith("s") else source.find)(kind, **arguments)
        return getattr(source, name)(**arguments)
    value = source.get(name)
    if callable(value):
        return value(**arguments)
    return connection(value, **arguments) if name in ("variants", "lineItems") else value


def requested_cost(schema, document, variables):
    """The dearest reading of the rules: an object costs 1, and a connection grows with `first`."""
    operation, *fragments = document.definitions
    fragments = {fragment.name.value: fragment for fragment in fragments}

    def cost(parent, selections):
        total = 0
        for node in selections.selections:
            if isinstance(node, graphql.FragmentSpreadNode):
                total += cost(parent, fragments[node.name.value].selection_set)
            elif node.selection_set and node.name.value != "pageInfo":
                field = graphql.get_named_type(parent.fields[node.name.value].type)
                inner = cost(field, node.selection_set)
                given = {each.name.value: each.value for each in node.arguments or ()}
                first = "first" in given and graphql.value_from_ast_untyped(
                    given["first"], variables
                )
                total += 2 + first * inner if first else 1 + inner
        return total

    if operation.operation == graphql.OperationType.MUTATION:
        return 10
    return cost(schema.query_type, operation.selection_set)
