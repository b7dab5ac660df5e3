"""Runs a Connector's mapping from files on disk, and judges each record as a mirror would."""

import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from memql.connectors.registry import connector_type
from memql.errors import Invalid, NotFound, Unavailable
from memql.language.values import Payload
from memql.runtime.workspace import Workspace
from memql.store.batch import MAX_ID_BYTES
from memql.sync.contract import (
    Change,
    ConnectorError,
    Delivery,
    Gone,
    NotServed,
    Ref,
    Rejected,
    concepts_naming,
)
from memql.sync.gate import Gate
from memql.sync.guard import Source
from memql.sync.mirror import News, Served, is_row_id, shown_id
from memql.sync.settings import SyncSettings
from memql.sync.texts import Redactor


class Trial:
    def __init__(self, paths: Sequence[Path], name: str | None) -> None:
        workspace = Workspace(paths)
        specs = workspace.secrets.specs
        if name is None and len(specs) == 1:
            (name,) = specs
        if name is None or name not in specs:
            fix = f"give --connector one of {', '.join(specs)}" if specs else "give its YAML too"
            raise NotFound("connector_unknown", f"cannot tell which Connector to test; {fix}")
        self._name, self._spec = name, specs[name]
        self._type = connector_type(self._spec.type)
        self._secret = workspace.secrets.of(name)
        self._missing = [k for k in self._type.secret_keys(self._spec) if not self._secret.get(k)]
        self._redact = Redactor(self._secret.values())
        self._concepts = concepts_naming(name, workspace.admission.program)
        self._mirrors = {
            domain.concept: domain
            for domain in self._type.domains(self._spec, self._concepts)
            if self._concepts[domain.concept].data_state == "mirror"
        }
        if not self._mirrors:
            message = f"no concept here is a mirror that {name} fills; give its domain's directory"
            raise Invalid("not_a_mirror", message)

    async def pages(self, concept: str | None, cursor: str | None) -> Payload:
        """One page of that mirror, or of each that can be listed, from the origin itself."""
        mirrors = list(self._mirrors)
        if concept not in (None, *mirrors) or (cursor and not concept):
            raise Invalid("not_a_mirror", f"give --concept one of {', '.join(mirrors)}")
        if self._missing:
            message = f"listing needs the Secret of {self._name}, with {', '.join(self._missing)}"
            raise Invalid("connector_unbound", f"{message}; give its YAML too")
        wanted, pages = [concept] if concept else mirrors, {}
        async with self._gate() as gate:
            for each in wanted:
                try:
                    pages[each] = await gate.page(each, cursor, None)
                except NotServed:
                    if each == wanted[-1] and not pages:
                        raise
        return {
            "records": [self._judged(change) for page in pages.values() for change in page.records],
            "cursors": {each: page.cursor for each, page in pages.items() if page.cursor},
        }

    async def webhook(self, body: bytes, headers: Mapping[str, str]) -> Payload:
        """It calls no one and checks no signature, so it needs no Secret."""
        webhook = self._type.webhook(self._spec)
        kept = {name: headers[name] for name in headers if webhook and name in webhook.headers}
        async with self._gate() as gate:
            changes = await gate.apply(Delivery("saved", kept, body, datetime.now(UTC)))
        return {"records": [self._judged(change) for change in changes], "cursors": {}}

    @contextlib.asynccontextmanager
    async def _gate(self) -> AsyncIterator[Gate]:
        secret = {**self._secret, **dict.fromkeys(self._missing, "")}
        try:
            connector = self._type.bind(self._name, self._spec, secret, self._concepts)
            try:
                yield Gate(connector, self._redact, SyncSettings())
            finally:
                await connector.close()
        except ConnectorError as error:
            raise Unavailable("connector_failed", self._redact(f"{self._name}: {error}")) from None

    def _judged(self, change: Change) -> Payload:
        shown: Payload = {"conceptId": change.concept, "id": shown_id(change.id)}
        news = News(change, Source("listing", 0), dry_run=True)
        if isinstance(change, Rejected):
            news.reject(change.message, change.field)
        elif change.concept not in self._mirrors:
            news.reject(f"{change.concept} is no mirror that {self._name} serves")
        elif not is_row_id(change.id):
            news.reject(f"an id is 1 to {MAX_ID_BYTES} bytes of text", "id")
        elif isinstance(change, Gone | Ref):
            return shown | {"verdict": "delete" if isinstance(change, Gone) else "refetch"}
        else:
            served = Served(self._mirrors[change.concept].version_field, can_ask=False)
            try:
                news.decide(served, self._concepts[change.concept], None)
            except Invalid as error:
                news.reject(error.message, error.details.get("field"))
            shown["payload"] = change.payload
        if bad := news.rejection:
            why = {"field": bad.field, "message": self._redact(bad.message)}
            return shown | {"verdict": "rejected", **why}
        return shown | {"verdict": "valid"}
