"""The Shopify resources that are mirrored. A concept is matched to one by its name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Final

from memql.language.concepts import Concept

TOPIC: Final = "x-shopify-topic"
SHOP: Final = "x-shopify-shop-domain"


@dataclass(frozen=True, slots=True)
class Kind:
    type: str
    """Its GraphQL type. The operations on it are `list<Type>`, `get<Type>` and `more<Type>`."""
    children: str | None
    """The field that is a connection, which may need more pages."""
    topics: tuple[str, ...]

    def gid(self, number: object) -> str:
        return f"gid://shopify/{self.type}/{number}"


KINDS: Final = {
    "product": Kind(
        "Product", "variants", ("products/create", "products/update", "products/delete")
    ),
    "customer": Kind(
        "Customer",
        None,
        ("customers/create", "customers/update", "customers/delete", "customers/merge"),
    ),
    "order": Kind(
        "Order", "lineItems", ("orders/create", "orders/updated", "orders/edited", "orders/delete")
    ),
}


def mirrors(concepts: Mapping[str, Concept]) -> dict[str, Kind]:
    return {
        name: KINDS[concept.name]
        for name, concept in concepts.items()
        if concept.data_state == "mirror" and concept.name in KINDS
    }


def prices(concepts: Mapping[str, Concept]) -> list[str]:
    needed = {"priceListId", "variantId", "amount", "currencyCode"}
    return [
        name
        for name, concept in concepts.items()
        if concept.data_state == "origin" and needed <= concept.schema.fields.keys()
    ]
