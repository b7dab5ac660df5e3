"""Serves capabilities to MemQL from a Python process.

worker = Worker.from_environment()

@worker.serves("integration.labels.print", "write")
async def print_label(call: Call) -> Value:
    await call.log("printing")
    return {"job": await printer.send(call.arguments["text"], key=call.operation)}

worker.main()
"""

import asyncio
import contextlib
import itertools
import logging
import os
import signal
import sys
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Final, Self, TypeAlias, TypeVar
from urllib.parse import urlsplit

import grpc
from google.protobuf.message import Message

from memql.effects.contract import SideEffect
from memql.effects.workers import worker_pb2 as wire
from memql.errors import Forbidden, Invalid, MemqlError
from memql.language.values import Payload, Value, decode_json, encode_json

M = TypeVar("M", bound=Message)
Handler: TypeAlias = Callable[["Call"], Awaitable[Value]]

DEFAULT_URL: Final = "http://127.0.0.1:8081"
REQUEST_SECONDS: Final = 30
REPORT_SECONDS: Final = 1
RESEND_SECONDS: Final = 0.5
UNSENT_LINES: Final = 1000
REPORT_CHARACTERS: Final = 65_536
MAX_MESSAGE_BYTES: Final = 2 << 20
REFUSALS: Final = frozenset(
    {
        grpc.StatusCode.UNAUTHENTICATED,
        grpc.StatusCode.PERMISSION_DENIED,
        grpc.StatusCode.FAILED_PRECONDITION,
        grpc.StatusCode.INVALID_ARGUMENT,
        grpc.StatusCode.NOT_FOUND,
    }
)
log = logging.getLogger(__name__)


class Failure(Exception):
    """Raise it when trying again is safe. Any other exception leaves the outcome unknown."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Absent(Exception):
    """Raise it from a lookup when the operation has not happened."""


@dataclass
class Call:
    arguments: Payload = field(repr=False)
    operation: str
    """The same for every attempt at one step, and for its lookup."""
    _unsent: asyncio.Queue[str] = field(default_factory=lambda: asyncio.Queue(UNSENT_LINES))
    _has_news: asyncio.Event = field(default_factory=asyncio.Event)

    async def log(self, line: str) -> None:
        """Adds to the call's output. It waits if the engine has fallen far behind."""
        await self._unsent.put(_sendable(line)[:REPORT_CHARACTERS])
        self._has_news.set()


@dataclass(frozen=True)
class _Served:
    side_effect: SideEffect
    handler: Handler
    lookup: Handler | None


class Worker:
    def __init__(self, url: str, token: str) -> None:
        self._url = urlsplit(url)
        self._metadata = (("authorization", f"Bearer {token.strip()}"),)
        self._served: dict[str, _Served] = {}
        self._is_stopping = False

    @classmethod
    def from_environment(cls) -> Self:
        url = os.environ.get("MEMQL_WORKER_URL") or DEFAULT_URL
        return cls(url, os.environ.get("MEMQL_WORKER_TOKEN", ""))

    def serves(
        self, capability: str, side_effect: SideEffect, *, lookup: Handler | None = None
    ) -> Callable[[Handler], Handler]:
        """After an unknown outcome, `lookup` gives the operation's result or raises `Absent`."""

        def register(handler: Handler) -> Handler:
            self._served[capability] = _Served(side_effect, handler, lookup)
            return handler

        return register

    def main(self, concurrency: int = 4) -> None:
        """Runs as the whole process. SIGTERM or SIGINT lets the calls in hand finish first."""
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: self.stop())
        try:
            asyncio.run(self.run(concurrency))
        except MemqlError as error:
            sys.exit(f"error: {error.message}")

    def stop(self) -> None:
        """`run` takes no more calls, and returns once it has delivered those that it has."""
        self._is_stopping = True

    async def run(self, concurrency: int = 4) -> None:
        """Serves until it is stopped, or raises `Forbidden` when the engine refuses it."""
        target = self._url.netloc
        if self._url.scheme not in ("http", "https") or not target:
            raise Invalid(
                "url_invalid", f"MEMQL_WORKER_URL is like {DEFAULT_URL}, or https for TLS"
            )
        options = [("grpc.max_reconnect_backoff_ms", 2000), ("grpc.max_receive_message_length", -1)]
        self._channel = (
            grpc.aio.secure_channel(target, grpc.ssl_channel_credentials(), options)
            if self._url.scheme == "https"
            else grpc.aio.insecure_channel(target, options)
        )
        try:
            async with self._channel, asyncio.TaskGroup() as tasks:
                for _ in range(concurrency):
                    tasks.create_task(self._take_calls())
        except* Forbidden as refused:
            raise refused.exceptions[0] from None

    async def _take_calls(self) -> None:
        capabilities = {
            name: getattr(wire, f"SIDE_EFFECT_{served.side_effect.upper()}")
            for name, served in self._served.items()
        }
        request = wire.TakeRequest(ticket=uuid.uuid4().hex, capabilities=capabilities)
        while not self._is_stopping:
            taken = await self._send("Take", request, wire.TakeResponse)
            if taken.HasField("call"):
                await self._serve(taken.call)
                request.ticket = uuid.uuid4().hex

    async def _serve(self, taken: wire.Call) -> None:
        call = Call(decode_json(taken.arguments_json), taken.operation)
        work = asyncio.create_task(self._answer(taken, call))
        work.add_done_callback(lambda _: call._has_news.set())
        try:
            await self._report(taken.id, call, work)
        finally:
            work.cancel()
        stopped = wire.FinishRequest(unknown="it was cancelled while it ran")
        outcome = stopped if work.cancelled() else work.result()
        if outcome.ByteSize() > MAX_MESSAGE_BYTES:
            outcome = wire.FinishRequest(unknown="its result is too large to send")
        outcome.call_id = taken.id
        await self._send("Finish", outcome, wire.FinishResponse)

    async def _answer(self, taken: wire.Call, call: Call) -> wire.FinishRequest:
        served = self._served[taken.capability]
        handler = served.lookup if taken.lookup else served.handler
        if handler is None:
            return wire.FinishRequest(unknown="this worker has no lookup")
        try:
            if taken.seconds_left <= 0:
                raise Failure("too_late", "its time ran out before it began")
            async with asyncio.timeout(taken.seconds_left):
                return wire.FinishRequest(result_json=encode_json(await handler(call)).decode())
        except Absent:
            return wire.FinishRequest(absent=True)
        except Failure as failure:
            said = wire.Failure(code=failure.code, message=_sendable(str(failure)))
            return wire.FinishRequest(failure=said)
        except Exception as error:
            # Its text may quote this process's own credentials, so it stays in this process's log.
            log.exception("%s raised an exception", taken.capability)
            return wire.FinishRequest(unknown=f"its worker raised {type(error).__name__}")

    async def _report(self, call_id: str, call: Call, work: "asyncio.Task[Value]") -> None:
        """Returns when the work has ended and all of its output is stored."""
        lines: list[str] = []
        for sequence in itertools.count(1):
            if not (lines or work.done()):
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(call._has_news.wait(), REPORT_SECONDS)
            if not lines:
                call._has_news.clear()
                lines = [call._unsent.get_nowait() for _ in range(call._unsent.qsize())]
            if work.done() and not lines:
                return
            sizes = itertools.accumulate(map(len, lines))
            fitting = sum(size <= REPORT_CHARACTERS for size in sizes)
            report = wire.ReportRequest(call_id=call_id, sequence=sequence, lines=lines[:fitting])
            del lines[:fitting]
            if (await self._send("Report", report, wire.ReportResponse)).stop:
                work.cancelling() or work.cancel()

    async def _send(self, method: str, request: Message, response_type: type[M]) -> M:
        """Sends it again until an engine answers, which the protocol makes safe."""
        send = self._channel.unary_unary(
            f"/memql.worker.v1.Workers/{method}",
            type(request).SerializeToString,
            response_type.FromString,
        )
        has_warned = False
        while True:
            try:
                return await send(request, metadata=self._metadata, timeout=REQUEST_SECONDS)
            except grpc.aio.AioRpcError as error:
                if error.code() in REFUSALS:
                    raise Forbidden("worker_refused", error.details() or "") from None
                if self._is_stopping and method == "Take":
                    return response_type()
                if not has_warned:
                    log.warning("waiting for the engine: %s", error.details())
                has_warned = True
            await asyncio.sleep(RESEND_SECONDS)


def _sendable(text: str) -> str:
    return text.encode(errors="replace").decode()
