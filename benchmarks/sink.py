"""A target for `drain_http` that takes anything. Being bare ASGI, it costs little."""

from collections.abc import Awaitable, Callable
from typing import Any

HEAD = {"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"0")]}


async def app(scope: dict[str, Any], _: object, send: Callable[[object], Awaitable[None]]) -> None:
    if scope["type"] == "http":
        await send(HEAD)
        await send({"type": "http.response.body"})
