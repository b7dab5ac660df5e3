"""Reads one kind of resource, with every one of its children."""

import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Final

from memql.connectors.payloads import fitter
from memql.connectors.shopify.admin import Admin
from memql.connectors.shopify.kinds import Kind
from memql.language.concepts import Concept
from memql.language.instants import parse_instant
from memql.language.values import Payload, Value, format_instant, without_nulls
from memql.sync.contract import ConnectorError, Gone, Page, Permanent, Record, Ref

MONEY: Final = ("amount", "price", "compareAtPrice")
PAGE_SECONDS: Final = 5
"""A page whose children take longer to fetch is cut short, and goes on in the next."""
NEWS: Final = "@news"
"""A key of `Ref.known`: whether a webhook said that the record was changed, or deleted."""
VISIBLE_ORDERS: Final = timedelta(days=59)
"""Without the scope read_all_orders, Shopify hides an order after 60 days."""


class Mirror:
    def __init__(self, admin: Admin, kind: Kind, concept: Concept) -> None:
        self.kind = kind
        self._admin, self._concept = admin, concept.id
        self._fit = fitter(concept.schema.fields)
        self._lacks_old_orders = False

    async def page(self, cursor: str | None, since: datetime | None) -> Page:
        """Pages by id, which neither expires nor stops at 25,000 records as a cursor may."""
        self._lacks_old_orders = False
        last = int(cursor or 0)
        terms = [f"id:>={last + 1}"]
        if since:
            if self.kind.type == "Customer":
                # That filter matches whole days, in a time zone that we do not know.
                since -= timedelta(days=2)
            terms.append(f"updated_at:>='{format_instant(since.replace(microsecond=0))}'")
        data = await self._admin.run(f"list{self.kind.type}", True, filter=" AND ".join(terms))
        stop = time.monotonic() + PAGE_SECONDS
        records: list[Record | Gone] = []
        for node in data["page"]["nodes"]:
            if records and time.monotonic() > stop:
                return Page(records, str(last))
            number = int(node["id"].rpartition("/")[2])
            if number <= last:
                raise ConnectorError(f"Shopify did not list {self._concept} in order of id")
            records.append(await self._record(node))
            last = number
        if not data["page"]["pageInfo"]["hasNextPage"]:
            return Page(records, None)
        if not records:
            raise ConnectorError(f"Shopify gave an empty page of {self._concept} before its end")
        return Page(records, str(last))

    async def get(self, ref: Ref) -> Record | Gone | Ref:
        news = ref.known.get(NEWS)
        if not news and await self._is_hidden(ref):
            return ref  # no answer is to be had, so what is stored stands
        if node := (await self._admin.run(f"get{self.kind.type}", id=ref.id))["record"]:
            return await self._record(node)
        if news == "changed" and await self._is_hidden(ref):
            raise Permanent("Shopify hides an order this old; grant the app read_all_orders")
        return Gone(ref.concept, ref.id, known=ref.known)

    async def _is_hidden(self, ref: Ref) -> bool:
        if self.kind.type != "Order" or not ref.known.keys() - {NEWS}:
            return False
        added = parse_instant(ref.known.get("addedAt"))
        if added and datetime.now(UTC) - added < VISIBLE_ORDERS:
            return False
        # Only the answer that deletes nothing is remembered, and only until the next listing.
        if not self._lacks_old_orders:
            scopes = (await self._admin.run("scopes"))["currentAppInstallation"]["accessScopes"]
            self._lacks_old_orders = {"handle": "read_all_orders"} not in scopes
        return self._lacks_old_orders

    async def _record(self, node: Payload) -> Record | Gone:
        gid = node["id"]
        if field := self.kind.children:
            page = node[field]
            node[field] = page["nodes"]
            while page["pageInfo"]["hasNextPage"]:
                after = page["pageInfo"]["endCursor"]
                data = await self._admin.run(f"more{self.kind.type}", True, id=gid, after=after)
                if not data["record"]:
                    return Gone(self._concept, gid)
                page = data["record"][field]
                node[field] += page["nodes"]
        return Record(self._concept, gid, self._fit(_plain(node)))


def _plain(value: Value, key: str = "") -> Value:
    """Money becomes an exact number, and an object with one field becomes that field."""
    if isinstance(value, dict):
        fields = {name: _plain(item, name) for name, item in value.items()}
        if len(fields) == 1:
            return fields.popitem()[1]
        return without_nulls(fields)
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return Decimal(value) if key in MONEY and isinstance(value, str) else value
