"""Keeps the store's subscriptions, and reads from a webhook which records it is about."""

from collections.abc import Iterable
from typing import Final

from memql.connectors.shopify.admin import Admin
from memql.connectors.shopify.kinds import Kind
from memql.language.values import Value
from memql.sync.contract import ConnectorError, Permanent

REDACT: Final = "customers/redact"


def subjects(kind: Kind, topic: str, body: Value) -> list[str]:
    match topic, body:
        case "customers/merge", {
            "admin_graphql_api_customer_kept_id": str(kept),
            "admin_graphql_api_customer_deleted_id": str(deleted),
        }:
            return [kept, deleted]
        case ("orders/edited", {"order_edit": {"order_id": int(number)}}) | (
            _,
            {"id": int(number)},
        ):
            return [kind.gid(number)]
    raise Permanent(f"a {topic} webhook names no record; its subscription must include the id")


def deletes(topic: str, body: Value) -> bool:
    """The topic is unsigned, so the body must agree: only a deletion's is the id alone."""
    return topic.endswith("/delete") and list(body) == ["id"]


def redacted(kind: Kind, shop: str, body: Value) -> list[str]:
    """The headers are unsigned, so the body must be a redaction's, and name this shop."""
    match body:
        case {"shop_domain": domain, "customer": dict(customer), "orders_to_redact": list(orders)}:
            # A guest has no id.
            numbers = {"Customer": [customer.get("id")], "Order": orders}.get(kind.type, [])
            return [kind.gid(n) for n in numbers if domain == shop and isinstance(n, int)]
    raise Permanent(f"the body of this {REDACT} webhook is not a redaction's")


async def subscribe(admin: Admin, uri: str, topics: Iterable[str]) -> None:
    """Adds those that are missing: Shopify deletes a subscription whose deliveries keep failing."""
    existing = (await admin.run("subscriptions", uri=uri))["webhookSubscriptions"]["nodes"]
    refusals = []
    for topic in topics:
        name = topic.replace("/", "_").upper()
        if {"topic": name} in existing:
            continue
        subscription: dict[str, Value] = {"uri": uri, "format": "JSON"}
        if topic.endswith(("/create", "/update", "/updated")):
            # The record is fetched anyway. Without updated_at, Shopify would drop equal bodies.
            subscription["includeFields"] = ["id", "updated_at"]
        data = await admin.run("subscribe", topic=name, subscription=subscription)
        refusals += [f"{topic}: {error['message']}" for error in data["result"]["userErrors"]]
    if refusals:
        raise ConnectorError(f"Shopify refused to subscribe to {admin.quoted('; '.join(refusals))}")
