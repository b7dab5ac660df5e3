"""Pushes entries in MemQL's own envelope, to a receiver that honours their keys."""

import hashlib
from collections.abc import Sequence
from typing import Final

import msgspec

from memql.connectors.client import JSON
from memql.connectors.http.api import Api
from memql.connectors.http.paths import fill
from memql.language.values import encode_json
from memql.sync.contract import Entry, Pushed

PUSHED: Final = Pushed()


class Envelopes:
    def __init__(self, api: Api, path: str) -> None:
        self._api = api
        self._url = api.url(fill(path, {}))

    async def push(self, entry: Entry) -> Pushed:
        await self._post(entry.key, _envelope(entry))
        return PUSHED

    async def push_together(self, entries: Sequence[Entry]) -> list[Pushed]:
        keys = "\n".join(entry.key for entry in entries)
        key = keys if len(entries) == 1 else hashlib.sha256(keys.encode()).hexdigest()
        await self._post(key, {"entries": [_envelope(entry) for entry in entries]})
        return [PUSHED] * len(entries)

    async def _post(self, key: str, body: object) -> None:
        headers = {**JSON, "Idempotency-Key": key}
        self._api.accepted(await self._api.send("POST", self._url, encode_json(body), headers))


def _envelope(entry: Entry) -> dict[str, object]:
    return {
        "idempotencyKey": entry.key,
        "concept": entry.concept,
        "rowId": entry.row_id,
        "version": entry.version,
        "action": entry.action,
        "payload": msgspec.Raw(entry.payload_json),
    }
