"""A model server that says what a test tells it to, held to the types of the `openai` package."""

import asyncio
import json
import re
from collections import deque
from collections.abc import Iterator

from aiohttp import web
from openai.types import CreateEmbeddingResponse, EmbeddingCreateParams
from openai.types.chat import ChatCompletion
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from pydantic import TypeAdapter

from tests.servers.loopback import serve_app

USAGE = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
_COMPLETIONS = TypeAdapter(CompletionCreateParamsNonStreaming)
_EMBEDDINGS = TypeAdapter(EmbeddingCreateParams)


def says(content, finish="stop", usage=USAGE, **message):
    content = json.dumps(content) if isinstance(content, dict) else content
    message |= {"role": "assistant", "content": content}
    completion = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": "m"}
    choices = [{"index": 0, "finish_reason": finish, "message": message}]
    return ChatCompletion.model_validate({**completion, "choices": choices, "usage": usage})


def calls(name, arguments=None, /, **named):
    written = json.dumps(named) if arguments is None else arguments
    call = {"id": "call_1", "type": "function", "function": {"name": name, "arguments": written}}
    return says(None, "tool_calls", tool_calls=[call])


def calls_together(*replies):
    made = [reply.choices[0].message.tool_calls[0].model_dump() for reply in replies]
    numbered = [call | {"id": f"call_{number}"} for number, call in enumerate(made)]
    return says(None, "tool_calls", tool_calls=numbered)


def embeds(vector):
    data = [{"object": "embedding", "index": 0, "embedding": vector}]
    usage = {"prompt_tokens": 3, "total_tokens": 3}
    return CreateEmbeddingResponse(object="list", model="m", data=data, usage=usage)


def fails(status, message="it failed"):
    error = {"message": message, "type": "server_error", "param": None, "code": None}
    return web.json_response({"error": error}, status=status)


class Held:
    """A reply that is not sent until the test releases it."""

    def __init__(self, reply=""):
        self.reply = reply
        self.asked = asyncio.Event()
        self.released = asyncio.Event()


class ModelServer:
    def __init__(self):
        self.requests = []
        self.headers = []
        self.faults = []
        self._script = deque()

    def will(self, *replies):
        """Each is text, a map to say as JSON, one of the above, or a function of the request."""
        self._script.extend(replies)

    def provider(self, name="model", notes="", params="", auth=""):
        return f"""
            @vendor("OpenAI") @model("{name}") {notes}
            provider {name} {{
              params {{
                baseUrl "{self.url}"
                {params}
              }}
              auth {{ {auth} }}
            }}
        """

    def offered(self, number=-1):
        return [tool["function"]["name"] for tool in self.requests[number].get("tools", ())]

    def told(self, number=-1):
        """What the tools had returned by that request."""
        messages = self.requests[number]["messages"]
        return [json.loads(each["content"]) for each in messages if each["role"] == "tool"]

    async def start(self, stack):
        app = web.Application(client_max_size=8 << 20)
        app.router.add_post("/v1/{route:chat/completions|embeddings}", self._serve)
        stack.callback(self._require_no_faults)
        self.url = await serve_app(stack, app, handler_cancellation=True) + "/v1"
        return self

    def _require_no_faults(self):
        assert self.faults == []

    async def _serve(self, request):
        body = await request.json()
        self.requests.append(body)
        self.headers.append(request.headers)
        try:
            _check(body, _EMBEDDINGS if request.path.endswith("embeddings") else _COMPLETIONS)
            assert self._script, "the script has no reply left"
        except (AssertionError, ValueError) as error:
            self.faults.append((str(error), body))
            return fails(400, str(error))
        reply = self._script.popleft()
        if isinstance(reply, Held):
            reply.asked.set()
            await reply.released.wait()
            reply = reply.reply
        reply = reply(body) if callable(reply) else reply
        if isinstance(reply, web.StreamResponse):
            return reply
        reply = says(reply) if isinstance(reply, str | dict) else reply
        return web.json_response(text=reply.model_dump_json())


def _check(body, schema):
    assert _whole(schema.validate_python(body)) == body, "it has keys that the API does not"
    for tool in body.get("tools", ()):
        assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", tool["function"]["name"])
    assert body.get("tools") or "tool_choice" not in body
    unanswered = []
    for message in body.get("messages", ()):
        if message["role"] == "tool":
            unanswered.remove(message["tool_call_id"])
        else:
            assert not unanswered, "a tool call has no result"
            unanswered = [call["id"] for call in message.get("tool_calls", ())]
    assert not unanswered, "a tool call has no result"


def _whole(value):
    """pydantic checks an Iterable only as it is read."""
    if isinstance(value, dict):
        return {key: _whole(item) for key, item in value.items()}
    return [_whole(item) for item in value] if isinstance(value, list | Iterator) else value
