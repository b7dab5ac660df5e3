"""The builtins through which people start, read and stop runs. Their gates are in `dsl/`."""

from typing import Final
from uuid import UUID

from pydantic import ValidationError

from memql.errors import Conflict, Invalid
from memql.language.actors import Actor
from memql.language.values import Payload, Value
from memql.pipelines import logs
from memql.pipelines.records import Trigger
from memql.pipelines.runs import Runs, unknown_run
from memql.resources.base import field_problems
from memql.store.listing import limit_of, uuid_of
from memql.workflows.context import new_id
from memql.workflows.ports import Executor

LISTED: Final = 20
MOST_LISTED: Final = 200


class Builtins:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self.executors: dict[str, Executor] = {
            "pipelinesStart": self._start,
            "pipelinesList": self._list,
            "pipelinesShow": self._show,
            "pipelinesLog": self._log,
            "pipelinesCancel": self._cancel,
            "pipelinesRerun": self._rerun,
        }

    async def _start(self, args: Payload, actor: Actor) -> Value:
        given = {key: args[key] for key in ("event", "sha", "branch", "tag") if args.get(key)}
        try:
            trigger = Trigger.model_validate(given)
        except ValidationError as error:
            problem = field_problems(error)[0]
            raise Invalid("argument_invalid", str(problem), field=problem.path[0]) from None
        run, is_new = await self._runs.open(args["pipeline"], trigger, actor.user_id, new_id())
        return run.shown() | {"isNew": is_new}

    async def _list(self, args: Payload, _: Actor) -> Value:
        limit = limit_of(args, LISTED, MOST_LISTED)
        before = _run_id(args["before"]) if args.get("before") else None
        return [run.shown() for run in await self._runs.recent(args.get("pipeline"), limit, before)]

    async def _show(self, args: Payload, _: Actor) -> Value:
        return (await self._runs.get(_run_id(args["runId"]))).shown()

    async def _log(self, args: Payload, _: Actor) -> Value:
        run, key = await self._runs.get(_run_id(args["runId"])), args["stepKey"]
        is_finished = run.record(key).outcome is not None
        after = min(max(int(args.get("after") or 0), 0), 1 << 40)
        text, end = await logs.read(self._runs.db, run.id, key, after)
        # The run was read first, and a runner stores the whole log before the receipt.
        return {"text": text, "next": end, "isOver": is_finished and not text}

    async def _cancel(self, args: Payload, actor: Actor) -> Value:
        run = await self._runs.get(_run_id(args["runId"]))
        if run.conclusion and not run.cancelled_by:
            raise Conflict("pipeline_run_finished", f"the run has ended in {run.conclusion}")
        await self._runs.cancel(run.id, actor.user_id)
        return await self._show(args, actor)

    async def _rerun(self, args: Payload, actor: Actor) -> Value:
        run_id, failed_only = _run_id(args["runId"]), bool(args.get("failedOnly"))
        run = await self._runs.rerun(run_id, actor.user_id, new_id(), failed_only=failed_only)
        return run.shown()


def _run_id(text: str) -> UUID:
    return uuid_of(text, unknown_run())
