"""Runs before-write automations: inside the write, as the writer, with no run on record."""

from collections.abc import Sequence

from memql.language import steps
from memql.language.actors import Actor
from memql.language.constructs import Automation
from memql.language.values import Payload, Row, Value
from memql.store import events
from memql.store.reads import Reads
from memql.store.store import Store
from memql.workflows.interpreter import Budget, Interpreter
from memql.workflows.triggers import bound_arguments


class _Reader(Interpreter):
    def __init__(self, store: Store, reads: Reads, actor: Actor, now: str) -> None:
        super().__init__(store.program, actor, store.ambient, now, Budget())
        self._reads = reads
        self._writer = actor

    async def call(self, step: steps.Call, args: Payload, key: str) -> Value:
        if step.kind == "query":
            return await self._reads.value(self.program.queries[step.target], args, self._writer)
        return await super().call(step, args, key)


async def run_before_write(
    store: Store, reads: Reads, automations: Sequence[Automation], row: Row, actor: Actor
) -> None:
    interpreter = _Reader(store, reads, actor, row.created_at)
    for automation in automations:
        event = events.row_event("created", row)
        event["payload"]["firstVersion"] = row.version == 1
        scope = interpreter.scope(bound_arguments(automation, event["payload"]), event, row=row)
        if automation.filter is None or automation.filter(scope, row):
            await interpreter.automation(automation, scope)
