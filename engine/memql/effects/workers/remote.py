"""A capability that a bundle declares and a worker serves, as an effect."""

import asyncio
import contextlib
import uuid
from dataclasses import dataclass

from memql.effects.contract import (
    Attempt,
    Effect,
    Finding,
    OutcomeUnknown,
    Permit,
    Receipt,
    SideEffect,
)
from memql.effects.settings import EffectSettings
from memql.effects.workers.calls import Call, Calls, Outcome
from memql.effects.workers.registry import Registry
from memql.errors import Conflict, Unavailable
from memql.language.values import Payload, Value


@dataclass(kw_only=True)
class WorkerCall(Effect):
    worker: str | None
    wait: float
    """How long the call may go untaken."""
    calls: Calls
    registry: Registry

    async def observe(self) -> None:
        if not await self.registry.is_served(self.capability, self.worker):
            add = f"memql worker add {self.worker or 'NAME'} {self.capability}"
            raise Unavailable("worker_unknown", f"no worker may serve {self.target}; run `{add}`")

    async def act(self, permit: Permit) -> Value:
        attempt = permit.attempt
        call = self._call(attempt, permit.seconds_left, is_lookup=False)
        # The write begins when a worker takes the call, so the evidence must be good until then.
        wait = min(self.wait, permit.evidence.require(attempt.effect_id))
        if self.side_effect == "read":
            outcome = await self._ask(call, wait)
        else:
            await self.calls.offer(call, attempt, self.worker, wait)
            outcome = await self.calls.outcome(call.id)
        match outcome.kind:
            case "result":
                return outcome.result
            case "failure":
                raise Conflict("worker_failed", f"{self.target} failed: {outcome.cause}")
            case "untaken":
                raise Unavailable(
                    "worker_unavailable",
                    f"no worker took {self.target} within {wait:.3g} s; "
                    "start one, and check that MEMQL_EFFECT_WORKER_ADDRESS is set",
                )
        raise OutcomeUnknown(outcome.cause)

    async def read_back(self, attempt: Attempt) -> Receipt | Finding:
        found = await self.calls.find(attempt)
        if found is None:  # its engine had yet to offer it, and may still
            return Finding.ABSENT
        if await self.calls.withdraw(found.id):
            return Finding.STOPPED
        outcome = found.outcome
        if outcome is None and not found.is_over:
            return Finding.UNKNOWN
        if outcome and outcome.kind in ("failure", "untaken"):
            return Finding.STOPPED
        if outcome is None or outcome.kind != "result":
            outcome = await self._ask(self._call(attempt, self.seconds, is_lookup=True), self.wait)
        if outcome.kind == "result":
            return Receipt(outcome.result)
        return Finding.ABSENT if outcome.kind == "absent" else Finding.UNKNOWN

    async def abandon(self, attempt: Attempt) -> None:
        if found := await self.calls.find(attempt):
            await self.calls.cancel(found.id, attempt)

    async def _ask(self, call: Call, wait: float) -> Outcome:
        """For a call that changes nothing, and that no other replica will come back to."""
        await self.calls.offer(call, None, self.worker, wait)
        try:
            return await self.calls.outcome(call.id)
        except asyncio.CancelledError:
            with contextlib.suppress(Exception):  # then it ends at its deadline
                await self.calls.cancel(call.id, None)
            raise

    def _call(self, attempt: Attempt, seconds: float, is_lookup: bool) -> Call:
        operation = attempt.effect_id
        return Call(uuid.uuid4(), self.capability, operation, is_lookup, self.arguments, seconds)


def worker_call(
    capability: str,
    side_effect: SideEffect,
    arguments: Payload,
    worker: str | None,
    calls: Calls,
    registry: Registry,
    settings: EffectSettings,
) -> WorkerCall:
    seconds = settings.worker_deadlines.get(capability, settings.worker_seconds)
    return WorkerCall(
        capability=capability,
        side_effect=side_effect,
        arguments=arguments,
        target=f"{capability} on {worker}" if worker else capability,
        seconds=seconds,
        worker=worker,
        wait=min(settings.worker_wait_seconds, seconds / 2),
        calls=calls,
        registry=registry,
    )
