"""The bound `http` connector."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from memql.connectors.http import webhooks
from memql.connectors.http.api import Api
from memql.connectors.http.envelopes import Envelopes
from memql.connectors.http.paging import Pager
from memql.connectors.http.records import Mapper
from memql.connectors.http.selectors import selector
from memql.connectors.http.writes import Writes
from memql.language.concepts import Concept
from memql.resources.http import HttpSpec
from memql.resources.intervals import length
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
    Rejected,
)


class HttpConnector(Connector):
    def __init__(
        self, spec: HttpSpec, secret: Mapping[str, str], concepts: Mapping[str, Concept]
    ) -> None:
        # A request's own limit comes first, since its error says more.
        self.timeout = length(spec.timeout).total_seconds() + 1
        self.concurrency = spec.concurrency
        self._webhook = spec.webhook
        self._api = Api(spec, secret)
        self._mappers: dict[str, Mapper] = {}
        self._mirrors: dict[str, Mapper] = {}
        self._pushers: dict[str, Envelopes | Writes] = {}
        for domain in spec.domains:
            if not (concept := concepts.get(domain.concept)):
                continue
            self._mappers[concept.id] = mapper = Mapper(domain, concept)
            push = domain.push
            if concept.data_state == "mirror":
                self._mirrors[concept.id] = mapper
            elif push and push.update:
                self._pushers[concept.id] = Writes(self._api, mapper, push, push.update)
            elif push and push.path:
                self._pushers[concept.id] = Envelopes(self._api, push.path, bool(push.batch))

    async def close(self) -> None:
        await self._api.close()

    async def apply(self, delivery: Delivery) -> Sequence[Change]:
        if not self._webhook:
            raise NotServed("this connector takes no webhooks; add http.webhook")
        return [*webhooks.changes(self._webhook, self._mirrors.values(), delivery)]

    async def list(self, concept: str, cursor: str | None, since: datetime | None) -> Page:
        mapper = self._mirrors.get(concept)
        if not mapper or not mapper.domain.listing:
            raise NotServed(f"{concept} cannot be listed; add list to its domain")
        return await Pager(self._api, mapper.domain.listing, mapper).page(cursor, since)

    def can_get(self, concept: str) -> bool:
        return concept in self._mappers and self._mappers[concept].domain.get is not None

    async def get(self, refs: Sequence[Ref]) -> Sequence[Record | Gone | Rejected]:
        return [await self._get(ref) for ref in refs]

    def push_batch(self, concept: str) -> int:
        push = self._mappers[concept].domain.push if concept in self._mappers else None
        return push.batch if push and push.batch else 1

    async def push(self, entries: Sequence[Entry]) -> Sequence[Pushed | ConnectorError]:
        if not (pusher := self._pushers.get(entries[0].concept)):
            raise NotServed(f"{entries[0].concept} cannot be pushed; add push to its domain")
        return await pusher.push(entries)

    async def _get(self, ref: Ref) -> Record | Gone | Rejected:
        mapper = self._mappers.get(ref.concept)
        if not mapper or not (fetch := mapper.domain.get):
            raise NotServed(f"{ref.concept} cannot be fetched; add get to its domain")
        values = {**ref.known, "id": ref.id, "remoteId": ref.remote_id or ref.id}
        if not (reply := await self._api.fetch(fetch, values)):
            return Gone(ref.concept, ref.id)
        source = selector(fetch.record)(self._api.document(reply))
        if mapper.is_deleted(source):
            return mapper.gone(source, ref.id)
        if ref.concept not in self._mirrors and isinstance(source, dict):
            return mapper.copy(source, ref)
        if mapper.id(source) == ref.id:
            return mapper.record(source, ref.id)
        raise ConnectorError(
            f"get.record ({fetch.record}) did not select the record {ref.id} "
            f"when {self._api.outline(reply)}"
        )
