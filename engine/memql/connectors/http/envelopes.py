"""Pushes entries in MemQL's own envelope, to a receiver that honours their keys."""

import hashlib
from collections.abc import Awaitable, Sequence
from typing import Final

import msgspec

from memql.connectors.batches import ItemFault, by_halves
from memql.connectors.client import JSON, Reply
from memql.connectors.http.api import Api
from memql.connectors.http.paths import fill
from memql.language.values import encode_json
from memql.sync.contract import ConnectorError, Entry, Pushed

PUSHED: Final = Pushed()


class Envelopes:
    def __init__(self, api: Api, path: str, batched: bool) -> None:
        self._api, self._batched = api, batched
        self._url = api.url(fill(path, {}))

    async def push(self, entries: Sequence[Entry]) -> Sequence[Pushed | ConnectorError]:
        if self._batched:
            return await by_halves(entries, self._post_together)
        for entry in entries:
            self._api.accepted(await self._post(entry.key, _envelope(entry)))
        return [PUSHED] * len(entries)

    async def _post_together(self, entries: Sequence[Entry]) -> list[Pushed]:
        keys = "\n".join(entry.key for entry in entries)
        key = keys if len(entries) == 1 else hashlib.sha256(keys.encode()).hexdigest()
        reply = await self._post(key, {"entries": [_envelope(entry) for entry in entries]})
        if reply.status == 500:
            raise ItemFault(self._api.explain(reply))
        self._api.accepted(reply)
        return [PUSHED] * len(entries)

    def _post(self, key: str, body: object) -> Awaitable[Reply]:
        headers = {**JSON, "Idempotency-Key": key}
        return self._api.send("POST", self._url, encode_json(body), headers)


def _envelope(entry: Entry) -> dict[str, object]:
    return {
        "idempotencyKey": entry.key,
        "concept": entry.concept,
        "rowId": entry.row_id,
        "version": entry.version,
        "action": entry.action,
        "payload": msgspec.Raw(entry.payload_json),
    }
