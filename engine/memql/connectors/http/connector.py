"""The bound `http` connector."""

import itertools
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime

from memql.connectors.batches import HEADROOM, answer_each, by_group, by_halves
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
        self.timeout = length(spec.timeout).total_seconds() + HEADROOM
        self._spec, self._concepts = spec, concepts
        self._api = api = Api(spec, secret)
        self._mappers = {
            domain.concept: Mapper(domain, concepts[domain.concept])
            for domain in spec.domains
            if domain.concept in concepts
        }
        self._pushers: dict[str, Callable[[Entry], Awaitable[Pushed]]] = {}
        self._batchers: dict[str, tuple[Envelopes, int]] = {}
        for concept, mapper in self._mappers.items():
            push = mapper.domain.push
            if push and push.update:
                self._pushers[concept] = Writes(api, mapper, push, push.update).push
            elif push and push.path and push.batch:
                self._batchers[concept] = Envelopes(api, push.path), push.batch
                self.push_batch = max(self.push_batch, push.batch)
            elif push and push.path:
                self._pushers[concept] = Envelopes(api, push.path).push

    async def close(self) -> None:
        await self._api.close()

    async def apply(self, delivery: Delivery) -> Sequence[Change]:
        if not self._spec.webhook:
            raise NotServed("this connector takes no webhooks; add http.webhook")
        mirrors = [mapper for name, mapper in self._mappers.items() if self._is_mirror(name)]
        return list(webhooks.changes(self._spec.webhook, mirrors, delivery))

    async def list(self, concept: str, cursor: str | None, since: datetime | None) -> Page:
        mapper = self._mappers.get(concept)
        if not mapper or not mapper.domain.listing or not self._is_mirror(concept):
            raise NotServed(f"{concept} cannot be listed; add list to its domain")
        return await Pager(self._api, mapper.domain.listing, mapper).page(cursor, since)

    def can_get(self, concept: str) -> bool:
        return concept in self._mappers and self._mappers[concept].domain.get is not None

    async def get(self, refs: Sequence[Ref]) -> Sequence[Record | Gone | Rejected | ConnectorError]:
        return await answer_each(refs, self._get, self._spec.concurrency, self.timeout)

    async def push(self, entries: Sequence[Entry]) -> Sequence[Pushed | ConnectorError]:
        width = self._spec.concurrency
        if not self._batchers:
            return await answer_each(entries, self._push, width, self.timeout)
        places = {entry.concept: itertools.count() for entry in entries}

        def request_of(entry: Entry) -> tuple[str, int]:
            size = self._batchers[entry.concept][1] if entry.concept in self._batchers else 1
            return entry.concept, next(places[entry.concept]) // size

        return await by_group(entries, request_of, self._push_group, width, self.timeout)

    def _is_mirror(self, concept: str) -> bool:
        return self._concepts[concept].data_state == "mirror"

    async def _get(self, ref: Ref) -> Record | Gone | Rejected:
        mapper = self._mappers.get(ref.concept)
        if not mapper or not (fetch := mapper.domain.get):
            raise NotServed(f"{ref.concept} cannot be fetched; add get to its domain")
        values = {**ref.known, "id": ref.id, "remoteId": ref.remote_id or ref.id}
        if not (reply := await self._api.fetch(fetch, values)):
            return Gone(ref.concept, ref.id)
        source = selector(fetch.record)(self._api.document(reply))
        if not mapper.is_deleted(source):
            found = mapper.id(source)
            mistaken = found != ref.id if self._is_mirror(ref.concept) else not source
            if mistaken:
                raise ConnectorError(
                    f"get.record ({fetch.record}) did not select the record {ref.id} "
                    f"when {self._api.explain(reply)}"
                )
        return mapper.record(source, ref.id)

    def _push(self, entry: Entry) -> Awaitable[Pushed]:
        if not (push := self._pushers.get(entry.concept)):
            raise NotServed(f"{entry.concept} cannot be pushed; add push to its domain")
        return push(entry)

    async def _push_group(self, group: Sequence[Entry]) -> Sequence[Pushed | ConnectorError]:
        if batcher := self._batchers.get(group[0].concept):
            return await by_halves(group, batcher[0].push_together)
        return [await self._push(group[0])]
