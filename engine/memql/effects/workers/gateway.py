"""The gRPC service that workers dial. It remembers nothing between requests."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any, Final, TypeVar
from uuid import UUID

import grpc
from google.protobuf.message import Message

from memql.effects.ledger import POLL_SECONDS
from memql.effects.settings import MAX_RESULT_BYTES
from memql.effects.workers import worker_pb2 as wire
from memql.effects.workers.calls import KEPT_CHARACTERS, Calls, Outcome, offers
from memql.effects.workers.registry import Credential, Registry
from memql.errors import Conflict, Forbidden, Invalid, MemqlError, NotFound, TooLarge
from memql.language.validation import storable
from memql.language.values import encode_json, parse_json
from memql.store.database import explain
from memql.store.listing import uuid_of
from memql.store.store import Store

M = TypeVar("M", bound=Message)

STOP_SECONDS: Final = 0.2
STATUS_CODES: Final = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    404: grpc.StatusCode.NOT_FOUND,
    409: grpc.StatusCode.FAILED_PRECONDITION,
    413: grpc.StatusCode.INVALID_ARGUMENT,
}
log = logging.getLogger(__name__)


class Gateway:
    def __init__(self, store: Store, registry: Registry, calls: Calls) -> None:
        self._store = store
        self._registry = registry
        self._calls = calls

    async def serve(self, address: str) -> None:
        methods = {
            "Take": self._method(wire.TakeRequest, self._take),
            "Report": self._method(wire.ReportRequest, self._report),
            "Finish": self._method(wire.FinishRequest, self._finish),
        }
        service = wire.DESCRIPTOR.services_by_name["Workers"].full_name
        handler = grpc.method_handlers_generic_handler(service, methods)
        server = grpc.aio.server(handlers=[handler], options=[("grpc.so_reuseport", 0)])
        try:
            server.add_insecure_port(address)
        except RuntimeError:
            message = f"cannot listen on {address}; change MEMQL_EFFECT_WORKER_ADDRESS"
            raise Conflict("port_unavailable", message) from None
        await server.start()
        try:
            await server.wait_for_termination()
        finally:
            await server.stop(STOP_SECONDS)

    def _method(
        self, request_type: type[M], answer: Callable[[Credential, M], Awaitable[Message]]
    ) -> "grpc.RpcMethodHandler[Any, Any]":
        async def handle(request: M, context: "grpc.aio.ServicerContext[M, Any]") -> bytes:
            header = dict(context.invocation_metadata() or ()).get("authorization", "")
            try:
                worker = await self._registry.authenticate(str(header).removeprefix("Bearer "))
                return (await answer(worker, request)).SerializeToString()
            except Exception as error:
                await context.abort(*_status(explain(error)))
                raise

        return grpc.unary_unary_rpc_method_handler(handle, request_type.FromString)

    async def _take(self, worker: Credential, request: wire.TakeRequest) -> wire.TakeResponse:
        if not (16 <= len(request.ticket) <= 128 and request.ticket.isprintable()):
            raise Invalid("ticket_invalid", "a ticket is 16 to 128 random characters")
        for capability, side_effect in request.capabilities.items():
            self._admit(worker, capability, side_effect)
        with self._store.hints.watch(*map(offers, request.capabilities)) as offered:
            call = await self._calls.take(worker, request.ticket, list(request.capabilities))
            if call is None:
                # The worker has to ask again, so one that died while we waited is given nothing.
                await offered.wait(2 * POLL_SECONDS)
                return wire.TakeResponse()
        return wire.TakeResponse(
            call=wire.Call(
                id=str(call.id),
                capability=call.capability,
                arguments_json=encode_json(call.arguments).decode(),
                operation=call.operation,
                seconds_left=call.seconds_left,
                lookup=call.is_lookup,
            )
        )

    def _admit(self, worker: Credential, capability: str, side_effect: int) -> None:
        if capability not in worker.capabilities:
            raise Forbidden(
                "capability_not_granted",
                f"{worker.name} was added for {', '.join(worker.capabilities)}, "
                f"and not for {capability[:200]}",
            )
        declared = self._store.program.capabilities.get(capability)
        if declared and side_effect != wire.SideEffect.Value(
            f"SIDE_EFFECT_{declared.side_effect.upper()}"
        ):
            message = f'{capability} is declared @sideEffect("{declared.side_effect}")'
            raise Conflict("side_effect_mismatch", f"{message}, and this worker says otherwise")

    async def _report(self, worker: Credential, request: wire.ReportRequest) -> wire.ReportResponse:
        if sum(map(len, request.lines)) > KEPT_CHARACTERS:
            raise TooLarge("report_too_large", f"a report holds {KEPT_CHARACTERS:,} characters")
        call_id = _call_id(request.call_id)
        stop = await self._calls.report(worker, call_id, request.sequence, request.lines)
        return wire.ReportResponse(stop=stop)

    async def _finish(self, worker: Credential, request: wire.FinishRequest) -> wire.FinishResponse:
        await self._calls.finish(worker, _call_id(request.call_id), _outcome(request))
        return wire.FinishResponse()


def _status(error: Exception) -> tuple[grpc.StatusCode, str]:
    if isinstance(error, MemqlError):
        return STATUS_CODES.get(error.status, grpc.StatusCode.UNAVAILABLE), str(error)
    log.error("a worker's request met a fault in the engine", exc_info=error)
    return grpc.StatusCode.UNAVAILABLE, "the engine met a fault; its log has the cause"


def _call_id(text: str) -> UUID:
    return uuid_of(text, NotFound("call_unknown", "call_id must be the id of a call that you took"))


def _outcome(request: wire.FinishRequest) -> Outcome:
    if request.HasField("failure"):
        return Outcome("failure", cause=f"{request.failure.code}: {request.failure.message}")
    if request.absent:
        return Outcome("absent", cause="its worker answered as if to a lookup")
    if not request.HasField("result_json"):
        return Outcome("unknown", cause=request.unknown or "its worker gave no outcome")
    if len(request.result_json.encode()) > MAX_RESULT_BYTES:
        return Outcome("unknown", cause=f"its result is over {MAX_RESULT_BYTES >> 20} MiB")
    try:
        result = parse_json(request.result_json)
        storable(result, "result")
    except Invalid as invalid:
        return Outcome("unknown", cause=f"its result cannot be kept: {invalid.message}")
    return Outcome("result", result)
