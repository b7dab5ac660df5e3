"""Fixed prices in B2B price lists. Each write is absolute, so it is safe to repeat."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Final

from memql.connectors.shopify.admin import Admin
from memql.language.values import Payload, Value, decode_json, text
from memql.sync.contract import ConnectorError, Entry, Gone, Permanent, Pushed, Record, Ref

ALREADY_DELETED: Final = {"PRICE_NOT_FIXED", "VARIANT_NOT_FOUND"}


def request_of(entry: Entry) -> tuple[str, str]:
    """Entries that agree on this can share a mutation."""
    return entry.action, text(decode_json(entry.payload_json).get("priceListId"))


async def push(admin: Admin, entries: Sequence[Entry]) -> list[Pushed]:
    """Shopify may apply part of a refused mutation, so none of its entries counts as done."""
    action, price_list = request_of(entries[0])
    rows = [decode_json(entry.payload_json) for entry in entries]
    if action == "retire":
        variants = [text(row.get("variantId")) for row in rows]
        data = await admin.run("deletePrices", list=price_list, variants=variants)
    else:
        data = await admin.run("setPrices", list=price_list, prices=[_price(row) for row in rows])
    errors = data["result"]["userErrors"]
    codes = {error["code"] for error in errors}
    said = admin.quoted("; ".join(error["message"] for error in errors))
    if "PRICE_LIST_NOT_FOUND" in codes and action != "retire":
        raise ConnectorError(f"the store has no price list {price_list}; create it, or fix the id")
    deleted = action == "retire" and len(rows) == 1 and codes <= ALREADY_DELETED
    if errors and not deleted and "PRICE_LIST_NOT_FOUND" not in codes:
        raise Permanent(f"Shopify refused the price: {said}")
    return [Pushed()] * len(entries)


async def get(admin: Admin, ref: Ref) -> Record | Gone:
    price_list, variant = text(ref.known.get("priceListId")), text(ref.known.get("variantId"))
    number = variant.rpartition("/")[2]
    if not number.isdecimal():
        raise Permanent("variantId must be written gid://shopify/ProductVariant/NUMBER")
    found = (await admin.run("getPrice", list=price_list, filter=f"variant_id:{number}"))[
        "priceList"
    ]
    if not found or not found["prices"]["nodes"]:
        return Gone(ref.concept, ref.id)
    [node] = found["prices"]["nodes"]
    # Zero and an absent field both mean that there is none.
    compare_at = ref.known.get("compareAtAmount") and 0
    if node["compareAtPrice"]:
        compare_at = Decimal(node["compareAtPrice"]["amount"])
    payload = {
        "priceListId": price_list,
        "variantId": node["variant"]["id"],
        "amount": Decimal(node["price"]["amount"]),
        "currencyCode": node["price"]["currencyCode"],
        "compareAtAmount": compare_at,
    }
    return Record(ref.concept, ref.id, payload)


def _price(row: Payload) -> Payload:
    def money(amount: Value) -> Payload | None:
        currency = row.get("currencyCode")
        return None if amount is None else {"amount": text(amount), "currencyCode": currency}

    return {
        "variantId": row.get("variantId"),
        "price": money(row.get("amount")),
        "compareAtPrice": money(row.get("compareAtAmount") or None),
    }
