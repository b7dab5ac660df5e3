"""The routes behind `memql check --against`."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import asdict

import msgspec
from aiohttp import web

from memql.api.messages import read_object, reply, reply_encoded
from memql.api.routes import ACTOR
from memql.errors import Forbidden, Invalid, NotFound
from memql.language.diagnostics import Refusal
from memql.language.validation import storable
from memql.language.values import Payload, encode_json
from memql.resources.bundle import concept_statuses
from memql.runtime.preview import Preview, preview, revalidate
from memql.store.programs import ProgramSource
from memql.store.store import Store


class _Edit(msgspec.Struct, forbid_unknown_fields=True):
    domains: dict[str, dict[str, str]] = {}
    connectors: dict[str, Payload] = {}


class PreviewRoutes:
    def __init__(self, store: Store) -> None:
        self._store = store

    def table(self) -> list[web.RouteDef]:
        return [web.post("/v1/preview", self.edit), web.post("/v1/preview/{concept}", self.rows)]

    async def edit(self, request: web.Request) -> web.Response:
        edit, found = await self._preview(request)
        admission = found.admission
        connector_warnings = {name: [one] for name, one in admission.connector_warnings.items()}
        return reply(
            {
                "concepts": [
                    concept.model_dump()
                    for concept in concept_statuses(admission.program, edit.domains)
                ],
                "refusals": _listed(admission.refusals, admission.connector_refusals),
                "warnings": _listed({"": admission.warnings}, connector_warnings),
                "changes": [asdict(difference) for difference in found.differences],
                "reshaped": found.reshaped(),
            }
        )

    async def rows(self, request: web.Request) -> web.Response:
        _, found = await self._preview(request)
        concept, after = request.match_info["concept"], request.query.get("cursor", "")
        storable(after, "cursor")
        if concept not in found.edited.concepts:
            raise NotFound("concept_unknown", f"the edited program has no concept {concept}")
        old, new = found.running.concepts.get(concept), found.edited.concepts[concept]
        tally, cursor = await revalidate(self._store.db, old, new, after)
        return reply_encoded(encode_json(asdict(tally)), cursor)

    async def _preview(self, request: web.Request) -> tuple[ProgramSource, Preview]:
        if not request[ACTOR].owns_every_domain:
            raise Forbidden("role_required", "previewing an edit needs an owner of every domain")
        try:
            given = msgspec.convert(await read_object(request), _Edit)
        except msgspec.ValidationError as error:
            raise Invalid("argument_invalid", f"send domains and connectors: {error}") from None
        edit = ProgramSource(given.domains, given.connectors)
        return edit, await asyncio.to_thread(preview, self._store.programs.current, edit.encode())


def _listed(
    by_domain: Mapping[str, Sequence[Refusal]], by_connector: Mapping[str, Sequence[Refusal]]
) -> list[Payload]:
    placed = [(None, found) for _, some in sorted(by_domain.items()) for found in some]
    named = [(name, found) for name, some in by_connector.items() for found in some]
    return [{"connector": name, **_fields(found)} for name, found in (*placed, *named)]


def _fields(refusal: Refusal) -> Payload:
    fields = asdict(refusal)
    fields["sourceLine"] = fields.pop("source_line")
    return fields
