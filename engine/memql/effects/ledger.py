"""Carries out effects: intent, act, receipt. An unknown outcome is read back, never tried blind.

acting ──► succeeded                  failed ──► acting, as the next attempt
       ├─► failed
       └─► uncertain ──► succeeded or failed, by reading back, a late answer or an operator
"""

import asyncio
import contextlib
import hashlib
import time
from collections.abc import AsyncIterator, Coroutine
from dataclasses import dataclass
from typing import Any, Final, Literal, TypeAlias

import prometheus_client

from memql.effects import evidence
from memql.effects.contract import (
    Attempt,
    Effect,
    Finding,
    OutcomeUnknown,
    Permit,
    Receipt,
    Uncertain,
)
from memql.errors import Conflict, Invalid, MemqlError, Unavailable
from memql.language.actors import Actor
from memql.language.validation import storable
from memql.language.values import Value, text
from memql.store.database import Database, is_outage
from memql.store.hints import Hints
from memql.store.sql import statements

Status: TypeAlias = Literal["acting", "uncertain", "succeeded", "failed"]

SQL = statements(__file__)
POLL_SECONDS: Final = 1
MARGIN_SECONDS: Final = 0.5
"""How long a claim outlasts its attempt, for the attempt to wind down."""
RECEIPT_TRIES: Final = 60
"""One a second: a database that fails over should not turn a known outcome into an unknown one."""
SETTLED: Final = prometheus_client.Counter(
    "memql_effects_total", "Attempts at effects, by how they ended.", ["capability", "status"]
)


@dataclass(frozen=True, slots=True)
class _Standing:
    """An effect that was never tried stands as one that failed."""

    status: Status = "failed"
    attempt: int = 0
    capability: str = ""
    arguments: bytes = b""
    result: Value = None
    cause: str | None = None
    seconds_left: float = 0
    restored: bool = False


class Ledger:
    def __init__(self, db: Database, hints: Hints) -> None:
        self._db = db
        self._hints = hints
        self._errands: set[asyncio.Task[None]] = set()
        self.is_stopping = False
        """Once set, a cancelled caller is taken to be moving to another replica."""

    async def carry_out(self, operation: str, effect: Effect, actor: Actor) -> Value:
        """Gives the operation's one result, however often and wherever it is asked for."""
        effect_id = hashlib.sha256(operation.encode()).hexdigest()[:32]
        if effect.side_effect == "read":
            return await _read(effect_id, effect)
        has_acted = has_repeated = False
        while True:
            standing = await self._reconcile(effect_id, effect)
            if standing.status == "succeeded":
                return standing.result
            is_repeat = standing.status == "uncertain"
            if is_repeat and has_repeated:
                raise _uncertain(effect_id, effect, standing)
            if has_acted and not is_repeat:  # whether to try again is the recipe's choice
                raise Unavailable("effect_failed", f"{effect.target}: {standing.cause}")
            if permit := await self._claim(effect_id, operation, effect, actor, standing):
                has_acted, has_repeated = True, is_repeat
                await self._try(effect, permit, is_repeat)

    async def settle(
        self, attempt: Attempt, status: Status, result: Value = None, cause: str | None = None
    ) -> None:
        """Does nothing if the effect is settled, or has gone on to a later attempt."""
        key = attempt.effect_id, attempt.number
        if capability := await self._db.pool.fetchval(SQL["settle"], *key, status, result, cause):
            SETTLED.labels(capability, status).inc()
            self._hints.send(topic(attempt.effect_id))

    async def _reconcile(self, effect_id: str, effect: Effect) -> _Standing:
        """Waits out any attempt in flight. What it gives is settled, or else safe to repeat."""
        with self._hints.watch(topic(effect_id)) as changed:
            while True:
                standing = await self._standing(effect_id, effect)
                if standing.status in ("succeeded", "failed"):
                    return standing
                if standing.restored:  # it may have happened under an id that was lost
                    raise _uncertain(effect_id, effect, standing)
                attempt = Attempt(effect_id, standing.attempt)
                is_given_up, is_over = standing.status == "uncertain", standing.seconds_left <= 0
                async with self._attending(effect, attempt):
                    found = await _read_back(effect, attempt)
                    if isinstance(found, Receipt):
                        await self.settle(attempt, "succeeded", found.result)
                    elif found is Finding.STOPPED or (found is Finding.ABSENT and is_over):
                        cause = "it had no known outcome, and was found not to have happened"
                        await self.settle(attempt, "failed", cause=cause)
                    elif found is Finding.ABSENT or not is_given_up:
                        await changed.wait(min(POLL_SECONDS, standing.seconds_left))
                    elif found is Finding.REPEATABLE:
                        return standing
                    elif (await self._standing(effect_id, effect)).status == "uncertain":
                        raise _uncertain(effect_id, effect, standing)

    async def _standing(self, effect_id: str, effect: Effect) -> _Standing:
        row = await self._db.pool.fetchrow(SQL["standing"], effect_id)
        if row is None:
            return _Standing()
        if (row["capability"], row["arguments"]) != (effect.capability, _digest(effect)):
            raise Conflict(
                "effect_arguments_changed",
                f"this step has already called {row['capability']} with other arguments; "
                "compute them from values that a retry does not change",
                effect=effect_id,
            )
        return _Standing(**row)

    async def _claim(
        self, effect_id: str, operation: str, effect: Effect, actor: Actor, seen: _Standing
    ) -> Permit | None:
        try:
            observed = await evidence.gather(effect_id, effect.observe)
        except MemqlError:
            if seen.status == "uncertain":
                raise _uncertain(effect_id, effect, seen) from None
            raise
        deadline = time.monotonic() + effect.seconds  # taken first, so the claim outlasts it
        number = await self._db.pool.fetchval(
            SQL["claim"],
            *(effect_id, operation, effect.capability, effect.side_effect, effect.target),
            *(_digest(effect), actor.user_id, effect.seconds + MARGIN_SECONDS),
            *(seen.attempt, seen.status),
        )
        return Permit(Attempt(effect_id, number), observed, deadline) if number else None

    async def _try(self, effect: Effect, permit: Permit, is_repeat: bool) -> None:
        attempt = permit.attempt
        try:
            async with self._attending(effect, attempt):
                result = await _act(effect, permit)
        except OutcomeUnknown as unknown:
            await self._record(attempt, "uncertain", cause=str(unknown))
        except MemqlError as failure:
            # That a repeat failed says nothing about the attempt before it.
            await self._record(attempt, "uncertain" if is_repeat else "failed", cause=str(failure))
            if not is_repeat:
                raise
        else:
            await self._record(attempt, "succeeded", result)

    async def _record(
        self, attempt: Attempt, status: Status, result: Value = None, cause: str | None = None
    ) -> None:
        async def insist() -> None:
            for tries_left in reversed(range(RECEIPT_TRIES)):
                try:
                    await self.settle(attempt, status, result, cause)
                    return
                except Exception as error:
                    if not (tries_left and is_outage(error)):
                        raise
                await asyncio.sleep(POLL_SECONDS)

        await self._despite_cancellation(insist())

    @contextlib.asynccontextmanager
    async def _attending(self, effect: Effect, attempt: Attempt) -> AsyncIterator[None]:
        try:
            yield
        except asyncio.CancelledError:
            if not self.is_stopping:
                with contextlib.suppress(Exception):  # then the attempt ends at its deadline
                    await self._despite_cancellation(effect.abandon(attempt))
            raise

    async def _despite_cancellation(self, work: Coroutine[Any, Any, None]) -> None:
        errand = asyncio.create_task(work)
        self._errands.add(errand)
        errand.add_done_callback(self._errands.discard)
        await asyncio.shield(errand)


def topic(effect_id: str) -> str:
    return f"effect {effect_id}"


async def _read(effect_id: str, effect: Effect) -> Value:
    """A read can be repeated freely, so it needs no intent."""
    observed = await evidence.gather(effect_id, effect.observe)
    permit = Permit(Attempt(effect_id, 0), observed, time.monotonic() + effect.seconds)
    try:
        return await _act(effect, permit)
    except OutcomeUnknown as unknown:
        raise Unavailable("effect_failed", f"{effect.target}: {unknown}") from None


async def _act(effect: Effect, permit: Permit) -> Value:
    permit.evidence.require(permit.attempt.effect_id)
    if permit.seconds_left <= 0:  # we were frozen, and another replica may have moved on
        raise Unavailable("effect_failed", f"{effect.target}: its time ran out before it began")
    try:
        async with asyncio.timeout(permit.seconds_left):
            return _checked(await effect.act(permit))
    except TimeoutError:
        raise OutcomeUnknown(f"no answer came within {effect.seconds:g} s") from None
    except RecursionError:
        raise OutcomeUnknown("its answer cannot be kept: it nests too deeply") from None


async def _read_back(effect: Effect, attempt: Attempt) -> Receipt | Finding:
    try:
        async with asyncio.timeout(effect.seconds):
            found = await effect.read_back(attempt)
        return Receipt(_checked(found.result)) if isinstance(found, Receipt) else found
    except (MemqlError, OutcomeUnknown, TimeoutError, RecursionError):
        return Finding.UNKNOWN


def _checked(result: Value) -> Value:
    try:
        storable(result, "result")
    except Invalid as invalid:
        raise OutcomeUnknown(f"its answer cannot be kept: {invalid.message}") from None
    return result


def _digest(effect: Effect) -> bytes:
    return hashlib.sha256(text(effect.arguments).encode()).digest()


def _uncertain(effect_id: str, effect: Effect, standing: _Standing) -> Uncertain:
    return Uncertain(
        "effect_uncertain",
        f"{effect.target} may or may not have happened "
        f"({standing.cause or 'it was cut off'}), so it is not repeated; "
        f"find out, then run `memql effect resolve {effect_id}`",
        effect=effect_id,
    )
