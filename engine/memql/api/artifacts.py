"""The routes that stream artifacts: up with a step's token, down with a user's key."""

import contextlib
from typing import Final
from urllib.parse import quote

from aiohttp import web

from memql.api.messages import reply
from memql.effects.artifacts import grants
from memql.effects.artifacts.records import OCTETS, Content
from memql.effects.artifacts.transfers import received, send
from memql.errors import Invalid
from memql.language.actors import Actor
from memql.runtime.engine import Engine

INERT: Final = {
    "Content-Type": OCTETS,
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-transform",
}
"""A step's output shares an origin with the status page, so a browser must never run it."""


async def upload(engine: Engine, request: web.Request) -> web.Response:
    token = request.headers.get("Authorization", "").removeprefix("Bearer ")
    grant = await grants.authenticate(engine.store.db, token)
    if request.content_length is None:
        raise Invalid("request_invalid", "state the artifact's size in Content-Length")
    path, sha256 = request.query.get("path", ""), request.query.get("sha256", "")
    content = Content(path, request.content_length, sha256, request.content_type)
    artifact = await engine.artifacts.put(
        grant.producer, content, received(request), step_bytes=grant.max_bytes
    )
    return reply(artifact.shown(), 201)


async def download(engine: Engine, request: web.Request, actor: Actor) -> web.StreamResponse:
    artifact = await engine.artifact_service.downloadable(request.match_info["id"], actor)
    name = quote(artifact.path.rpartition("/")[2], safe="")
    headers = {
        **INERT,
        "Content-Disposition": f"attachment; filename*=UTF-8''{name}",
        "Content-Length": str(artifact.size),
        "ETag": f'"{artifact.sha256}"',
    }
    async with contextlib.aclosing(engine.artifacts.read(artifact)) as chunks:
        return await send(request, web.StreamResponse(headers=headers), chunks)
