"""Calls on their way between a run and a worker. They are rows, so any replica will do."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Final, Literal
from uuid import UUID

import asyncpg
import msgspec

from memql.effects.contract import Attempt
from memql.effects.ledger import POLL_SECONDS, Ledger
from memql.effects.masks import Mask, mask_of, replacing, secrets_in
from memql.effects.workers.registry import Credential
from memql.errors import Invalid, NotFound
from memql.language.values import Payload, Value
from memql.store.sql import statements
from memql.store.store import Store

SQL = statements(__file__)
KEPT_CHARACTERS: Final = 65_536
"""Of a call's output, from its end."""
CANCEL_SECONDS: Final = 1.5 * POLL_SECONDS
"""Long enough for a replica that has taken the run over to overrule the one that lost it."""


class Outcome(msgspec.Struct, omit_defaults=True):
    kind: Literal["result", "failure", "unknown", "absent", "untaken"]
    result: Value = None
    cause: str = ""


@dataclass(frozen=True, slots=True)
class Call:
    id: UUID
    capability: str
    operation: str
    is_lookup: bool
    arguments: Payload
    seconds_left: float


@dataclass(frozen=True, slots=True)
class Found:
    id: UUID
    outcome: Outcome | None
    is_over: bool


class Calls:
    def __init__(self, store: Store, ledger: Ledger) -> None:
        self._pool = store.db.pool
        self._hints = store.hints
        self._secrets = store.ambient.secrets
        self._ledger = ledger

    async def offer(
        self, call: Call, attempt: Attempt | None, worker: str | None, wait: float
    ) -> None:
        """No worker can take it after `wait` seconds."""
        used = secrets_in(call.arguments, self._secrets)
        seal = replacing({secret: _placeholder(call.id, name) for name, secret in used.items()})
        await self._pool.execute(
            SQL["offer"],
            call.id,
            *((attempt.effect_id, attempt.number) if attempt else (None, None)),
            *(call.operation, call.capability, call.is_lookup, seal(call.arguments), worker),
            *(wait, call.seconds_left),
        )
        self._hints.send(offers(call.capability))

    async def outcome(self, call_id: UUID) -> Outcome:
        with self._hints.watch(_topic(call_id)) as finished:
            while True:
                state = await self._pool.fetchrow(SQL["state"], call_id)
                assert state is not None
                if state["outcome"]:
                    return msgspec.convert(state["outcome"], Outcome)
                if not (state["is_overdue"] and await self.withdraw(call_id)):
                    await finished.wait(POLL_SECONDS)

    async def find(self, attempt: Attempt) -> Found | None:
        row = await self._pool.fetchrow(SQL["find"], attempt.effect_id, attempt.number)
        return msgspec.convert(dict(row), Found) if row else None

    async def withdraw(self, call_id: UUID) -> bool:
        """True if no worker had taken it, and so none ever will."""
        return bool(await self._pool.fetchval(SQL["withdraw"], call_id, Outcome("untaken")))

    async def cancel(self, call_id: UUID, attempt: Attempt | None) -> None:
        if not await self.withdraw(call_id):
            await self._pool.execute(SQL["cancel"], call_id, CANCEL_SECONDS)
        elif attempt:
            await self._ledger.settle(attempt, "failed", cause="it was cancelled before it began")

    async def take(
        self, worker: Credential, ticket: str, capabilities: Collection[str]
    ) -> Call | None:
        await self._pool.execute(SQL["take"], worker.name, ticket, capabilities, worker.token)
        row = await self._pool.fetchrow(SQL["taken"], worker.name, ticket)
        if row is None:
            return None
        call = dict(row)
        if call.pop("is_finished"):
            raise Invalid("ticket_used", "that ticket's call has finished; make a new ticket")
        unseal = replacing(self._sealed(call["id"], call["arguments"]))
        return Call(**call | {"arguments": unseal(call["arguments"])})

    async def report(
        self, worker: Credential, call_id: UUID, sequence: int, lines: Sequence[str]
    ) -> bool:
        """Whether the worker must stop."""
        held, mask = await self._held(worker, call_id)
        if lines:
            output = mask("".join(f"{line}\n" for line in lines))
            await self._pool.execute(SQL["report"], call_id, sequence, output, KEPT_CHARACTERS)
        return bool(held["must_stop"])

    async def finish(self, worker: Credential, call_id: UUID, outcome: Outcome) -> None:
        held, mask = await self._held(worker, call_id)
        masked = Outcome(outcome.kind, mask(outcome.result), mask(outcome.cause)[:1000])
        kept = msgspec.convert(await self._pool.fetchval(SQL["finish"], call_id, masked), Outcome)
        self._hints.send(_topic(call_id))
        if held["effect"]:  # the run may have ended, or its engine died
            attempt = Attempt(held["effect"], held["attempt"])
            if kept.kind == "result":
                await self._ledger.settle(attempt, "succeeded", kept.result)
            elif kept.kind == "failure":
                await self._ledger.settle(attempt, "failed", cause=kept.cause)
            else:
                await self._ledger.settle(attempt, "uncertain", cause=kept.cause)

    async def _held(self, worker: Credential, call_id: UUID) -> tuple[asyncpg.Record, Mask]:
        held = await self._pool.fetchrow(SQL["held"], call_id, worker.name)
        if held is None:
            raise NotFound("call_unknown", f"{worker.name} has taken no such call")
        return held, mask_of(self._sealed(call_id, held["arguments"]).values())

    def _sealed(self, call_id: UUID, arguments: Payload) -> dict[str, str]:
        """The secrets that the arguments stand for, by their placeholders."""
        placeholders = {name: _placeholder(call_id, name) for name in self._secrets}
        return {
            one: self._secrets[name] for name, one in secrets_in(arguments, placeholders).items()
        }


def _placeholder(call_id: UUID, secret_name: str) -> str:
    """The id is random, so no user's text can ask for a secret."""
    return f"<{call_id} {secret_name}>"


def offers(capability: str) -> str:
    return f"calls of {capability}"


def _topic(call_id: UUID) -> str:
    return f"call {call_id}"
