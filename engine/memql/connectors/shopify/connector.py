"""The bound `shopify` connector."""

import functools
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import groupby

from memql.connectors.batches import by_halves
from memql.connectors.payloads import webhook_body
from memql.connectors.shopify import kinds, prices, webhooks
from memql.connectors.shopify.admin import WIDTH, Admin
from memql.connectors.shopify.mirrors import NEWS, Mirror
from memql.language.concepts import Concept
from memql.resources.shopify import ShopifySpec
from memql.sync.contract import (
    Change,
    Connector,
    ConnectorError,
    Delivery,
    Entry,
    Gone,
    NotServed,
    Page,
    Pushed,
    Record,
    Ref,
)


class ShopifyConnector(Connector):
    timeout = 60
    concurrency = WIDTH

    def __init__(
        self, spec: ShopifySpec, secret: Mapping[str, str], concepts: Mapping[str, Concept]
    ) -> None:
        self._spec = spec
        self._admin = Admin(spec, secret)
        self._prices = kinds.prices(concepts)
        self._mirrors = {
            name: Mirror(self._admin, kind, concepts[name])
            for name, kind in kinds.mirrors(concepts).items()
        }

    async def close(self) -> None:
        await self._admin.close()

    async def ensure_subscriptions(self) -> None:
        topics = {topic for mirror in self._mirrors.values() for topic in mirror.kind.topics}
        if self._spec.webhook_url:
            await webhooks.subscribe(self._admin, self._spec.webhook_url, sorted(topics))

    async def apply(self, delivery: Delivery) -> Sequence[Change]:
        """A webhook is only a reason to fetch: its headers are unsigned, and its body partial."""
        topic = delivery.headers.get(kinds.TOPIC, "")
        if delivery.headers.get(kinds.SHOP, self._spec.shop) != self._spec.shop:
            return []
        body = webhook_body(delivery)
        if topic == webhooks.REDACT:
            return [
                Gone(name, gid, erase=True)
                for name, mirror in self._mirrors.items()
                for gid in webhooks.redacted(mirror.kind, self._spec.shop, body)
            ]
        return [
            Ref(name, gid, {NEWS: "deleted" if webhooks.deletes(topic, body) else "changed"})
            for name, mirror in self._mirrors.items()
            if topic in mirror.kind.topics
            for gid in webhooks.subjects(mirror.kind, topic, body)
        ]

    async def list(self, concept: str, cursor: str | None, since: datetime | None) -> Page:
        if concept not in self._mirrors:
            raise NotServed(f"Shopify has nothing to list for {concept}")
        return await self._mirrors[concept].page(cursor, since)

    def can_get(self, concept: str) -> bool:
        return concept in self._mirrors or concept in self._prices

    async def get(self, refs: Sequence[Ref]) -> Sequence[Record | Gone | Ref]:
        if mirror := self._mirrors.get(refs[0].concept):
            return [await mirror.get(ref) for ref in refs]
        return [await prices.get(self._admin, ref) for ref in refs]

    def push_batch(self, concept: str) -> int:
        """Fewer than Shopify's 250, so that halving a refused batch ends in time."""
        return 100

    async def push(self, entries: Sequence[Entry]) -> Sequence[Pushed | ConnectorError]:
        if entries[0].concept not in self._prices:
            raise NotServed(f"Shopify takes only prices, and {entries[0].concept} is not one")
        answers: dict[str, Pushed | ConnectorError] = {}
        for _, group in groupby(sorted(entries, key=prices.request_of), prices.request_of):
            together = [*group]
            results = await by_halves(together, functools.partial(prices.push, self._admin))
            answers.update(zip([entry.key for entry in together], results, strict=True))
        return [answers[entry.key] for entry in entries]
