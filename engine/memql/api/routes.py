"""The routes of `bff`: calls, rows, keys, artifacts and webhooks."""

from typing import Final

from aiohttp import web

from memql.api import artifacts
from memql.api.descriptors import describe_concept, describe_construct
from memql.api.messages import read_bytes, read_object, reply, reply_encoded
from memql.language.actors import Actor
from memql.language.program import find
from memql.runtime.engine import Engine
from memql.store.links import for_client, result_for_client

ACTOR: Final = web.RequestKey("actor", Actor)
ROW: Final = r"/v1/rows/{concept}/{id:[\s\S]+}"


class Routes:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._store = engine.store

    def table(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/query/{name}", self.query),
            web.post("/v1/mutation/{name}", self.mutation),
            web.post("/v1/{kind:logic|automation|builtin}/{name}", self.call),
            web.get("/v1/{kind:query|mutation|logic|automation|builtin}/{name}", self.describe),
            web.get("/v1/concepts", self.concepts),
            web.get(f"{ROW}/history", self.history),
            web.get(ROW, self.row),
            web.put(ROW, self.put),
            web.get("/v1/keys", self.list_keys),
            web.post("/v1/keys", self.create_key),
            web.delete("/v1/keys/{id}", self.revoke_key),
            web.put("/artifacts", self.upload),
            web.get("/v1/artifacts/{id}", self.download, allow_head=False),
            web.post("/inbound/{connector}", self.inbound),
            web.post("/inbound/pipelines/github", self.github_event),
        ]

    async def query(self, request: web.Request) -> web.Response:
        query = find("query", self._store.program.queries, request.match_info["name"])
        args = await read_object(request)
        page = await self._engine.reads.page(query, args, request[ACTOR], _cursor(request))
        return reply_encoded(page.result, page.cursor)

    async def mutation(self, request: web.Request) -> web.Response:
        program = self._store.program
        mutation = find("mutation", program.mutations, request.match_info["name"])
        row = await self._store.mutate(mutation, await read_object(request), request[ACTOR])
        return reply(for_client(program.concepts[row.concept], row))

    async def call(self, request: web.Request) -> web.Response:
        kind, name = request.match_info["kind"], request.match_info["name"]
        args = await read_object(request)
        value = await self._engine.workflows.call(kind, name, args, request[ACTOR])
        return reply(result_for_client(self._store.program.concepts, value))

    async def describe(self, request: web.Request) -> web.Response:
        kind, name = request.match_info["kind"], request.match_info["name"]
        construct = find(kind, self._store.program.by_kind[kind], name)
        return reply(describe_construct(kind, construct))

    async def concepts(self, request: web.Request) -> web.Response:
        concepts, domains = self._store.program.concepts.values(), request[ACTOR].domains
        return reply([describe_concept(c) for c in concepts if not domains or c.domain in domains])

    async def row(self, request: web.Request) -> web.Response:
        concept, row_id = request.match_info["concept"], request.match_info["id"]
        return reply_encoded(await self._engine.reads.row(concept, row_id, request[ACTOR]))

    async def history(self, request: web.Request) -> web.Response:
        concept, row_id = request.match_info["concept"], request.match_info["id"]
        page = await self._engine.reads.history(concept, row_id, request[ACTOR], _cursor(request))
        return reply_encoded(page.result, page.cursor)

    async def put(self, request: web.Request) -> web.Response:
        concept = self._store.concept(request.match_info["concept"])
        payload = await read_object(request)
        row = await self._store.put(concept.id, request.match_info["id"], payload, request[ACTOR])
        return reply(for_client(concept, row))

    async def list_keys(self, request: web.Request) -> web.Response:
        return reply(await self._engine.keys.list(request[ACTOR]))

    async def create_key(self, request: web.Request) -> web.Response:
        return reply(
            await self._engine.keys.create(await read_object(request), request[ACTOR]), 201
        )

    async def revoke_key(self, request: web.Request) -> web.Response:
        return reply(await self._engine.keys.revoke(request.match_info["id"], request[ACTOR]))

    async def upload(self, request: web.Request) -> web.Response:
        return await artifacts.upload(self._engine, request)

    async def download(self, request: web.Request) -> web.StreamResponse:
        return await artifacts.download(self._engine, request, request[ACTOR])

    async def inbound(self, request: web.Request) -> web.Response:
        connector = request.match_info["connector"]
        keys = self._engine.credentials.webhook_keys(connector)
        headers = {name.lower(): value for name, value in request.headers.items()}
        staged = await self._engine.sync.receive(
            connector, headers, await read_bytes(request), keys
        )
        return reply({"id": staged}, 202)

    async def github_event(self, request: web.Request) -> web.Response:
        webhooks, keyring = self._engine.pipelines.webhooks, self._engine.credentials.webhook_keys
        runs = await webhooks.receive(request.headers, await read_bytes(request), keyring)
        return reply({"runs": runs}, 202)


def _cursor(request: web.Request) -> str | None:
    return request.query.get("cursor") or None
