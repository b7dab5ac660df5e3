"""Pushes entries through an API's own create, update and retire requests."""

from collections.abc import Iterator, Sequence
from urllib.parse import urlencode

from memql.connectors.client import FORM, JSON, Reply
from memql.connectors.http.api import ABSENT, Api
from memql.connectors.http.paths import fill
from memql.connectors.http.records import Mapper, place
from memql.connectors.http.selectors import selector
from memql.connectors.payloads import as_id
from memql.language.values import Payload, Value, decode_json, encode_json, text
from memql.resources.http_domain import Create, Find, Push, Request
from memql.sync.contract import ConnectorError, Entry, Pushed


class Writes:
    def __init__(self, api: Api, mapper: Mapper, push: Push, update: Request) -> None:
        self._api, self._mapper, self._push, self._update = api, mapper, push, update
        self._read_back = mapper.domain.read_back
        self._server_picks_ids = bool(push.find or (push.create and push.create.remote_id))

    async def push(self, entries: Sequence[Entry]) -> list[Pushed]:
        return [await self._write(entry) for entry in entries]

    async def _write(self, entry: Entry) -> Pushed:
        if entry.action == "retire":
            return Pushed(await self._retire(entry))
        create = self._push.create
        if not create:
            remote_id = await self._address(entry) or entry.row_id
            self._api.accepted(await self._send(self._update, "PUT", entry, remote_id))
            return Pushed(remote_id)
        if entry.remote_id and await self._updated(entry, entry.remote_id):
            return Pushed(entry.remote_id)
        if entry.uncertain and (found := await self._find(entry)):
            self._api.accepted(await self._send(self._update, "PUT", entry, found))
            return Pushed(found)
        return Pushed(await self._create(create, entry))

    async def _create(self, create: Create, entry: Entry) -> str:
        reply = await self._send(create, "POST", entry, None)
        if reply.status in (400, 409, 422):
            # Servers differ on how they say that it already exists, so look.
            guess = entry.row_id if reply.status == 409 and not self._server_picks_ids else None
            found = await self._find(entry) or guess
            if found and await self._updated(entry, found):
                return found
        if not create.remote_id:
            self._api.accepted(reply)
            remote_id = await self._find(entry) if self._server_picks_ids else entry.row_id
        else:
            remote_id = as_id(selector(create.remote_id)(self._api.document(reply)))
        if not remote_id:
            raise ConnectorError(f"{reply} with no id for the record; check push.create.remoteId")
        return remote_id

    async def _updated(self, entry: Entry, remote_id: str) -> bool:
        """False if the server has no such record."""
        reply = await self._send(self._update, "PUT", entry, remote_id)
        if reply.status not in ABSENT:
            self._api.accepted(reply)
        return reply.status not in ABSENT

    async def _retire(self, entry: Entry) -> str | None:
        remote_id = await self._address(entry)
        if entry.uncertain and self._server_picks_ids:
            # A create whose reply was lost may have replaced the copy that we know of.
            remote_id = await self._find(entry) or remote_id
        if remote_id and self._push.retire:
            reply = await self._send(self._push.retire, "DELETE", entry, remote_id)
            if reply.status not in ABSENT:
                self._api.accepted(reply)
        elif remote_id:
            await self._updated(entry, remote_id)
        return remote_id

    async def _address(self, entry: Entry) -> str | None:
        return entry.remote_id or (
            await self._find(entry) if self._server_picks_ids else entry.row_id
        )

    async def _find(self, entry: Entry) -> str | None:
        """The remote id of the row's copy, if there is one."""
        fetch = self._read_back
        reply = fetch and await self._api.fetch(fetch, _values(entry, entry.row_id))
        if not fetch or not reply:
            return None
        source = selector(fetch.record)(self._api.document(reply))
        if not source or self._mapper.is_deleted(source):
            return None
        if not isinstance(fetch, Find):
            return entry.row_id
        if not (remote_id := as_id(selector(fetch.remote_id)(source))):
            raise ConnectorError(f"{reply} with a record that has no id; check push.find")
        return remote_id

    async def _send(
        self, request: Request, usual_method: str, entry: Entry, remote_id: str | None
    ) -> Reply:
        method, values = request.method or usual_method, _values(entry, remote_id)
        url = self._api.url(fill(request.path, values))
        creating = isinstance(request, Create)
        # A server that honours keys refuses one key on two different requests.
        headers = {"Idempotency-Key": f"{entry.key}|create" if creating else entry.key}
        if request.body is not None:
            body: Payload = {}
            for key, expression in request.body.items():
                value = selector(expression)(values)
                if value is not None or not creating:
                    place(body, key.split("."), value)
        elif method == "DELETE":
            return await self._api.send(method, url, None, headers)
        else:
            body = decode_json(entry.payload_json)
            if creating and not self._server_picks_ids:
                body["id"] = entry.row_id
        if self._push.encoding == "form":
            form = urlencode([pair for item in body.items() for pair in _form_pairs(*item)])
            return await self._api.send(method, url, form.encode(), headers | FORM)
        return await self._api.send(method, url, encode_json(body), headers | JSON)


def _values(entry: Entry, remote_id: str | None) -> Payload:
    return {**decode_json(entry.payload_json), "id": entry.row_id, "remoteId": remote_id}


def _form_pairs(name: str, value: Value) -> Iterator[tuple[str, str]]:
    """Nests with brackets, as in `address[city]` and `tags[0]`. Null is sent empty, to clear."""
    if not isinstance(value, dict | list):
        yield name, text(value)
    elif not value:
        yield name, ""
    else:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _form_pairs(f"{name}[{key}]", item)
