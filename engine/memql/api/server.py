"""The HTTP server. Every role answers probes and metrics; `bff` serves the API as well."""

import contextlib
import functools
from collections.abc import AsyncIterator
from typing import Final

import prometheus_client
from aiohttp import web
from aiohttp.typedefs import Handler

from memql.api import openapi, status_page
from memql.api.authentication import Authenticator
from memql.api.changes import Feed
from memql.api.messages import send_if_large
from memql.api.metrics import Metrics
from memql.api.preview import PreviewRoutes
from memql.api.problems import problem_for
from memql.api.routes import ACTOR, Routes
from memql.api.shedding import SEAT, Room, Seat
from memql.errors import Conflict, Unavailable
from memql.roles import BFF
from memql.runtime.engine import Engine

PROBES: Final = ("/healthz", "/readyz", "/metrics")
SHUTDOWN_SECONDS: Final = 15
"""How long requests in flight get to finish."""
REQUESTS: Final = prometheus_client.Counter(
    "memql_http_requests_total", "Requests answered.", ["route", "status"]
)


@contextlib.asynccontextmanager
async def listening(engine: Engine, host: str | None, port: int) -> AsyncIterator[int]:
    """Yields the port, which the system picks if `port` is 0."""
    runner = web.AppRunner(_application(engine), access_log=None, shutdown_timeout=SHUTDOWN_SECONDS)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, backlog=1024).start()
        except OSError as error:
            message = f"cannot listen on port {port} ({error.strerror}); choose another"
            raise Conflict("port_unavailable", message) from None
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


def _application(engine: Engine) -> web.Application:
    authenticator, gauges = Authenticator(engine), Metrics(engine)
    api, followers, webhooks, probes = Room(), Room(), Room(), Room()

    def room_for(path: str) -> Room:
        if path.startswith("/v1/"):
            return followers if path.startswith("/v1/changes/") else api
        return probes if path in PROBES else webhooks

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        with Seat(room_for(request.path)) as seat:
            request[SEAT] = seat
            try:
                seat.hold(seat.room.requests, 1)
                if request.path.startswith("/v1/"):
                    header = request.headers.get("Authorization", "")
                    request[ACTOR] = await authenticator.authenticate(header)
                response = await handler(request)
                await send_if_large(request, response)
            except Exception as error:
                response = problem_for(error, request)
        _counter(request.match_info.route.resource, response.status).inc()
        return response

    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_: web.Request) -> web.Response:
        if not engine.is_ready:
            waiting = "waiting for the database and a program"
            raise Unavailable("not_ready", engine.store.programs.refusal or waiting)
        return web.Response(text="ok\n")

    async def metrics(_: web.Request) -> web.Response:
        headers = {"Content-Type": prometheus_client.CONTENT_TYPE_LATEST}
        return web.Response(body=await gauges.scrape(), headers=headers)

    async def description(_: web.Request) -> web.Response:
        document = openapi.encoded(engine.store.program)
        return web.Response(body=document, content_type="application/json")

    app = web.Application(middlewares=[guard])
    app.add_routes(
        [web.get("/healthz", alive), web.get("/readyz", ready), web.get("/metrics", metrics)]
    )
    if BFF in engine.roles:
        app.add_routes([*Routes(engine).table(), web.get("/openapi.json", description)])
        app.add_routes([*PreviewRoutes(engine.store).table(), web.get("/", status_page.serve)])
        Feed(engine.store, authenticator).add_to(app)
    return app


@functools.lru_cache(maxsize=256)
def _counter(route: web.AbstractResource | None, status: int) -> prometheus_client.Counter:
    return REQUESTS.labels(route.canonical if route else "none", status)
