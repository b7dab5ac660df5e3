"""Models as the rest of the engine uses them. Every call passes through `Models.send`."""

import asyncio
import importlib
import uuid
from collections import defaultdict
from typing import Final

from memql.errors import Forbidden, MemqlError, TooLarge, Unavailable
from memql.language.actors import Actor
from memql.language.models import Provider
from memql.language.program import Program, resolve
from memql.language.values import Payload, Value
from memql.models.endpoints import Endpoint
from memql.models.messages import Reply, Request, malformed
from memql.models.meter import Meter
from memql.models.prompts import rendered, touched
from memql.models.routing import route
from memql.models.settings import ModelSettings
from memql.settings import read_settings
from memql.store.authorization import admit_call
from memql.store.store import Store
from memql.workflows.context import CurrentStep, current_step
from memql.workflows.interpreter import Halt
from memql.workflows.ports import is_author

AI: Final = "modelsAsk"
MAX_REQUEST_BYTES: Final = 2 << 20


class Models:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._settings = read_settings(ModelSettings)
        self._turns: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(self._settings.concurrency)
        )
        self.meter = Meter(store.db)
        self.builtins = {AI: self._ai}

    async def send(self, request: Request, actor: Actor, key: str) -> Reply:
        """Tries each provider in turn, within the budget of the calling run, if that has one.

        The same request under the same key gets the reply that was paid for the first time.
        Routing is always the current program's, so that mending a provider mends waiting work.
        """
        if len(request.content) > MAX_REQUEST_BYTES:
            message = f"a request to a model holds at most {MAX_REQUEST_BYTES >> 20} MiB"
            raise TooLarge("prompt_too_large", message)
        key = f"{key} {request.digest}"
        if reply := await self.meter.recall(key):
            return reply
        failures = []
        for provider in route(self._store.program, request, actor):
            try:
                return await self._try(provider, request, actor, key)
            except MemqlError as error:
                if isinstance(error, Halt):
                    raise
                failures.append(error)
        # If one may come back, so may the whole chain.
        chief = next((one for one in failures if isinstance(one, Unavailable)), failures[0])
        message = "; ".join(failure.message for failure in failures)
        raise type(chief)(chief.code, message, **chief.details)

    async def _try(self, provider: Provider, request: Request, actor: Actor, key: str) -> Reply:
        endpoint = Endpoint.of(provider, self._store.ambient.secrets)
        await asyncio.to_thread(importlib.import_module, "memql.models.wire")
        from memql.models.wire import exchange

        step = current_step.get()
        async with self._turns[provider.name]:
            run = step.outermost_run if step else None
            charge = await self.meter.charge(key, run, actor, request, endpoint)
            outcome = await exchange(endpoint, request, charge.longest, self._settings.seconds)
        await self.meter.settle(charge, outcome)
        if isinstance(outcome.result, MemqlError):
            raise outcome.result
        return outcome.result

    async def _ai(self, args: Payload, actor: Actor) -> Value:
        step = current_step.get()
        if (step is None or step.is_personal) and not is_author(actor):
            message = "outside an installed logic or automation, `ai` needs a developer or an owner"
            raise Forbidden("role_required", message)
        program = step.substeps.program if step else self._store.program
        prompt = resolve("prompt", program.prompts, args["templateId"])
        admit_call(prompt, actor)
        content = rendered(prompt, args.get("data") or {})
        messages = [{"role": "user", "content": content}]
        request = Request(prompt=prompt, messages=messages, touches=_within_reach(program, step))
        reply = await self.send(request, actor, step.operation if step else uuid.uuid4().hex)
        if prompt.level != "embeddings":
            return {"prompt": content, "reply": reply.as_text()}
        reply.check()
        if not reply.embedding:
            raise malformed("it has no embedding")
        return {"prompt": content, "reply": reply.embedding}


def _within_reach(program: Program, step: CurrentStep | None) -> frozenset[str]:
    """Where the bodies do not show what the data came from, it may have come from anywhere."""
    outermost = step.substeps.lineage[0] if step else ""
    entry = program.automations.get(outermost) or program.logic.get(outermost)
    if entry is None or entry.origin == "core":
        return frozenset(program.concepts)
    return touched(program, [entry])
