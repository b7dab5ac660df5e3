"""One exchange with a provider. It imports `openai`, which is large, so it is loaded on demand."""

import asyncio
import math
import re
from collections.abc import AsyncIterator
from typing import Any, Final, cast

import httpx2
import msgspec
import openai
import openai.resources.chat
import openai.resources.embeddings

from memql.effects.masks import mask_of
from memql.errors import Conflict, MemqlError, Unavailable
from memql.language.values import Value, decode_json, encode_json, text, without_nulls
from memql.models.endpoints import Endpoint
from memql.models.messages import Reply, Request, ToolCall
from memql.models.meter import Outcome
from memql.retries import retry_after

MAX_REPLY_BYTES: Final = 1 << 20
CONNECT_SECONDS: Final = 10
_SENT_HEADERS: Final = {"host", "accept", "content-type", "content-length", "user-agent"}
_PASSING: Final = (408, 409, 429)
_FINISHED: Final = re.compile(r"|stop(_sequence)?|eos(_token)?|end_turn|tool_(calls|use)")
"""Servers add reasons of their own, and most of those mean that the text is not whole."""
_THOUGHTS: Final = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
"""A reasoning model's, where the server does not set them apart."""


class _Function(msgspec.Struct):
    name: str
    arguments: Any = None


class _ToolCall(msgspec.Struct):
    function: _Function
    id: str | None = None


class _Part(msgspec.Struct):
    text: str = ""


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Embedding(msgspec.Struct):
    embedding: list[float]


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None

    def counted(self) -> tuple[int, int] | None:
        """Some servers count a model's reasoning only in the total, and bill it all the same."""
        read = self.prompt_tokens or 0
        written = max(self.completion_tokens or 0, (self.total_tokens or 0) - read)
        is_whole = self.completion_tokens is not None or self.total_tokens is not None
        return (read, written) if is_whole and 0 < read <= read + written < 1 << 31 else None


class _Answer(msgspec.Struct):
    """The library would take any JSON for a completion, so what we read is checked here."""

    choices: list[_Choice] | None = None
    data: list[_Embedding] = []
    usage: _Usage | None = None
    error: Any = None


class _TooLong(Exception):
    pass


async def exchange(endpoint: Endpoint, request: Request, longest: int, seconds: float) -> Outcome:
    """Sends once. `longest` is the most tokens that the reply may have."""
    name = f"provider {endpoint.name}"
    try:
        async with asyncio.timeout(seconds), _client(endpoint) as client:
            body = await _post(client, endpoint, request, longest)
    except TimeoutError:
        return Outcome(_away(f"{name} did not answer within {seconds:g} seconds"))
    except openai.APIStatusError as error:
        return Outcome(_turned_down(name, endpoint, error), (0, 0))
    except (_TooLong, openai.APIConnectionError, httpx2.HTTPError) as error:
        cause = error.__cause__ if isinstance(error, openai.APIConnectionError) else error
        if isinstance(cause, _TooLong):
            return Outcome(Reply(fault=f"it is over {MAX_REPLY_BYTES >> 20} MiB"))
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
            return Outcome(_away(f"cannot connect to {name}; check its baseUrl"), (0, 0))
        return Outcome(_away(f"the reply of {name} broke off"))
    return _read(name, endpoint, body, longest)


def _client(endpoint: Endpoint) -> openai.AsyncOpenAI:
    return openai.AsyncOpenAI(
        base_url=str(endpoint.base_url),
        api_key="set by the transport",
        max_retries=0,  # each attempt must pass the budget first
        timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
        http_client=httpx2.AsyncClient(transport=_Transport(endpoint), trust_env=False),
    )


class _Transport(httpx2.AsyncHTTPTransport):
    """The library adds headers from the OPENAI_* variables, which were meant for another host."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__()
        key = endpoint.api_key
        self._credential = {"authorization": f"Bearer {key.get_secret_value()}"} if key else {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        kept = {name: value for name, value in request.headers.items() if name in _SENT_HEADERS}
        sent = httpx2.Request(
            request.method,
            request.url,
            headers=kept | self._credential | {"accept-encoding": "identity"},
            stream=request.stream,
            extensions=request.extensions,
        )
        response = await super().handle_async_request(sent)
        response.headers.pop("content-encoding", None)  # unpacking it would have no bound
        response.stream = _Bounded(cast(httpx2.AsyncByteStream, response.stream))
        return response


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                raise _TooLong
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _post(
    client: openai.AsyncOpenAI, endpoint: Endpoint, request: Request, longest: int
) -> bytes:
    if request.prompt.level == "embeddings":
        embedded = await client.embeddings.with_raw_response.create(
            model=endpoint.model, input=request.messages[0]["content"], encoding_format="float"
        )
        return embedded.content
    options = endpoint.model_dump(include={"temperature", "top_p", "seed", "reasoning_effort"})
    options |= {"messages": request.messages, "tools": request.tools or None}
    options["max_tokens" if endpoint.max_tokens else "max_completion_tokens"] = longest
    if request.needs_tool:
        options["tool_choice"] = "required"
    if request.schema:
        described = {"name": "reply", "schema": request.schema}
        options["response_format"] = {"type": "json_schema", "json_schema": described}
    # The library's encoder knows no Decimal, which a tool's @minimum may be.
    given = msgspec.json.decode(encode_json(without_nulls(options)))
    completed = await client.chat.completions.with_raw_response.create(
        model=endpoint.model, **given
    )
    return cast(bytes, completed.content)


def _read(name: str, endpoint: Endpoint, body: bytes, longest: int) -> Outcome:
    try:
        answer = msgspec.convert(mask_of([])(msgspec.json.decode(body)), _Answer)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        return Outcome(Reply(fault=f"it is not in the form of OpenAI's API ({error})"))
    tokens = answer.usage.counted() if answer.usage else None
    if answer.error:  # a gateway has sent its 200 by the time that the model fails
        return Outcome(_away(f"{name} failed{_quoted(answer.error, endpoint)}"), tokens)
    if answer.data:
        return Outcome(Reply(embedding=decode_json(encode_json(answer.data[0].embedding))), tokens)
    if not answer.choices:
        return Outcome(Reply(fault="it has no choices"), tokens)
    return Outcome(_reply(name, answer.choices[0], longest), tokens)


def _reply(name: str, choice: _Choice, longest: int) -> Reply | MemqlError:
    message, reason = choice.message, (choice.finish_reason or "").lower()
    if reason in ("length", "model_length", "max_tokens"):
        return Reply(fault=f"it was cut off at {longest} tokens, the most that it may have")
    if message.refusal or reason == "content_filter":
        return Reply(fault=f"the model declined: {message.refusal or 'a content filter'}"[:300])
    if not _FINISHED.fullmatch(reason):
        return _away(f"the reply of {name} broke off, with the finish_reason {reason[:64]}")
    calls = [
        ToolCall(call.id or f"call_{number}", call.function.name, text(call.function.arguments))
        for number, call in enumerate(message.tool_calls or ())
    ]
    said = message.content or ""
    said = said if isinstance(said, str) else "".join(part.text for part in said)
    return Reply(_THOUGHTS.sub("", said), calls)


def _away(message: str, **details: object) -> Unavailable:
    return Unavailable("model_unavailable", message, **details)


def _turned_down(name: str, endpoint: Endpoint, error: openai.APIStatusError) -> MemqlError:
    status, headers = error.status_code, error.response.headers
    if status in (401, 403):  # its text may quote a part of the key
        return Conflict("model_refused", f"{name} answered {status}; check its apiKey")
    is_json = "json" in headers.get("content-type", "")
    message = f"{name} answered {status}{_quoted(error.body if is_json else None, endpoint)}"
    if status >= 500 or status in _PASSING:
        return _away(message, retryAfter=math.ceil(retry_after(headers) or 0))
    return Conflict("model_refused", message)


def _quoted(error: Value, endpoint: Endpoint) -> str:
    """The provider's own words for what went wrong."""
    match error:
        case str(said) | {"message": str(said)} | [{"error": {"message": str(said)}}]:
            mask = mask_of([endpoint.api_key.get_secret_value()] if endpoint.api_key else [])
            return f": {mask(said)[:300]}"
    return ""
