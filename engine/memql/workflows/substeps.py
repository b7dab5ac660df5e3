"""Steps that a builtin takes in the run that called it, so that it can resume part way."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Final

from memql.errors import MemqlError
from memql.language import steps
from memql.language.program import Program
from memql.language.validation import storable
from memql.language.values import Payload, Value
from memql.workflows import results
from memql.workflows.journal import Log, interrupts
from memql.workflows.runs import Cause, Failure, Step

OPERATION: Final = "operation"
"""The kind of a step that `once` records."""


@dataclass(frozen=True, slots=True)
class Substeps:
    """Each step needs a key that is the same whenever the builtin takes the same path."""

    program: Program
    """The one that the run began under."""
    lineage: tuple[str, ...]
    """The names of the runs that led to this one, outermost first, and its own."""
    cause: Cause
    _log: Log
    _call: Callable[[steps.Call, Payload, str], Awaitable[Value]]
    _key: str
    _line: int

    async def call(self, key: str, kind: steps.CallKind, target: str, args: Payload) -> Value:
        """As a statement of the run's own would: a mutation commits with its checkpoint."""
        step = steps.Call(self._line, kind, target, lambda _: args, returns=True)
        return await self._call(step, args, f"{self._key}.{key}")

    async def once(self, key: str, name: str, work: Callable[[], Awaitable[Value]]) -> Value:
        """The result or failure is replayed. Work that was cut short is begun again."""
        step = Step(self._log.run.id, f"{self._key}.{key}", self._line, OPERATION, name, "running")
        outcome = self._log.recorded.get(step.key)
        if outcome is None or outcome.status == "running":
            await self._record(step)  # which a replica that has lost the run cannot do
            outcome = Step(step.run, step.key, step.line, OPERATION, name, "succeeded")
            try:
                result = await work()
                storable(result, "result")
                outcome.result = results.as_json(result)
            except MemqlError as error:
                if interrupts(error):
                    raise
                outcome.status, outcome.error = "failed", Failure.of(error)
            await self._record(outcome)
        if outcome.error:
            raise outcome.error.error()
        return outcome.result

    async def _record(self, step: Step) -> None:
        self._log.note(step)
        await self._log.flush()
