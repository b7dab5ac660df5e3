"""Turns stored events into runs. An event that passes its filter always leaves a run on record."""

import asyncio
import uuid
from collections import Counter
from typing import Final

import msgspec
import prometheus_client

from memql.errors import Conflict, Invalid, MemqlError, NotFound
from memql.language.constructs import Automation, EventTrigger
from memql.language.scope import Ambient, Scope
from memql.language.topics import topic_matches
from memql.language.values import Payload, Row, Value, format_instant, text
from memql.store import events
from memql.store.database import IDLE_TRANSACTION_SECONDS, Connection
from memql.store.floors import Floor
from memql.store.programs import Loaded
from memql.store.sql import statements
from memql.store.store import Store
from memql.workflows.runner import Runner
from memql.workflows.runs import Cause, Run, automation_actor
from memql.workflows.settings import AutomationSettings

SQL = statements(__file__)
POLL_SECONDS: Final = 1
MEASURE_SECONDS: Final = 10
LAG: Final = prometheus_client.Gauge(
    "memql_event_lag_seconds", "The age of the oldest event that waits for its run."
)


class Dispatcher:
    def __init__(self, store: Store, runner: Runner, settings: AutomationSettings) -> None:
        self._store = store
        self._runner = runner
        self._settings = settings
        # Passing an event by would let a later one go first, so this outlasts a frozen writer.
        self._floor = Floor(lag=2 * IDLE_TRANSACTION_SECONDS)

    async def serve(self) -> None:
        with self._store.hints.watch(events.TOPIC) as arrived:
            while True:
                if not await self._dispatch():
                    await arrived.wait(self._floor.patience(POLL_SECONDS))

    async def measure(self) -> None:
        while True:
            LAG.set(await self._store.db.pool.fetchval(SQL["lag"]))
            await asyncio.sleep(MEASURE_SECONDS)

    async def _dispatch(self) -> bool:
        """Takes a share of each automation's events, so a storm on one holds no other back."""
        store, runner, loaded = self._store, self._runner, self._store.programs.current
        room = {name: runner.room(name) for name in loaded.program.automations}
        with self._floor.scan() as since:
            heads = await store.db.pool.fetch(SQL["next"], room, self._settings.concurrency, since)
            self._floor.saw(row["seq"] for row in heads)
        found = [row for row in heads if row["event"]]
        if not found:
            return False
        runs = {}
        for seq, name, event, cause in found:
            runs[seq] = self._run_for(loaded, name, event, msgspec.convert(cause, Cause | None))
            await asyncio.sleep(0)  # a filter may be costly
        async with runner.opening(loaded, None) as opening:
            await opening.connection.execute(SQL["lock"])
            names = list({row["automation"] for row in found})
            taken = await opening.connection.fetchval(SQL["take"], names, list(runs))
            ours = [run for seq in taken if (run := runs[seq])]
            await self._curb_chains(opening.connection, ours)
            opening.runs += [(run, loaded.program) for run in ours]
        return True

    def _run_for(
        self, loaded: Loaded, name: str, event: Payload, cause: Cause | None
    ) -> Run | None:
        run = Run.new(name, "event", loaded.digest, automation_actor(name))
        run.event = event
        automation = loaded.program.automations.get(name)
        try:
            if not automation or automation.disabled or not _listens(automation, event):
                raise NotFound("automation_removed", f"{name} no longer listens to this event")
            run.args = bound_arguments(automation, event["payload"])
        except MemqlError as error:
            run.refuse("skipped", error)
            return run
        try:
            if not _passes_filter(automation, run, event, self._store.ambient):
                return None
            if cause:
                self._join_chain(run, automation, event, cause)
        except MemqlError as error:
            run.refuse("failed", error)
        else:
            run.define(loaded.program, automation)
        return run

    def _join_chain(self, run: Run, automation: Automation, event: Payload, cause: Cause) -> None:
        run.cause = Cause(cause.chain, [*cause.path, run.name])
        deepest, returns = self._settings.max_chain_depth, cause.path.count(run.name)
        if len(cause.path) >= deepest:
            raise Invalid("loop_depth_exceeded", f"at most {deepest} runs may follow one another")
        if automation.max_depth and returns >= automation.max_depth:
            message = f"{run.name} has run {returns} times in this chain, which is its maxDepth"
            raise Invalid("loop_depth_exceeded", message)
        # Identical fires within a chain get the same id, which is how the second is known. Each
        # version of a row is news: one that goes from A to B and back must be seen at A again.
        if not events.is_about_row(event):
            run.id = uuid.uuid5(cause.chain, text([run.name, event["topic"], event["payload"]]))
        if returns:
            run.loop = f"{cause.chain} {run.name}"

    async def _curb_chains(self, connection: Connection, runs: list[Run]) -> None:
        chained = [run for run in runs if run.cause and not run.finished_at]
        if not chained:
            return
        seen = set(await connection.fetchval(SQL["known"], [run.id for run in chained]))
        loops: Counter[str] = Counter()
        if looping := list({run.loop for run in chained if run.loop}):
            loops.update(await connection.fetchval(SQL["loops"], looping))
        most = self._settings.max_loop_runs
        for run in chained:
            if run.id in seen:
                message = f"run {run.id} has had this very event in this chain"
                run.id, run.loop = uuid.uuid4(), None
                run.refuse("skipped", Conflict("event_duplicate", message))
            elif run.loop and loops[run.loop] >= most:
                message = f"one chain may come back to {run.name} {most} times"
                run.loop = None
                run.refuse("failed", Invalid("loop_runs_exceeded", message))
            elif run.loop:
                loops[run.loop] += 1
            seen.add(run.id)


def bound_arguments(automation: Automation, payload: Payload) -> Payload:
    """Takes the declared arguments from an event's payload, where null is as good as none."""
    args = {name: payload[name] for name in automation.args.fields if payload.get(name) is not None}
    automation.args.validate(args)
    return args


def _listens(automation: Automation, event: Payload) -> bool:
    trigger = automation.trigger
    return isinstance(trigger, EventTrigger) and topic_matches(trigger.topic, event["topic"])


def _passes_filter(automation: Automation, run: Run, event: Payload, ambient: Ambient) -> bool:
    if automation.filter is None:
        return True
    scope = Scope(
        run.args or {}, run.actor, ambient, event=event, now=format_instant(run.started_at)
    )
    return automation.filter(scope, _subject(event))


def _subject(event: Payload) -> Value:
    """The row that a write's event is about. Any other event's payload stands for itself."""
    payload = event["payload"]
    if not events.is_about_row(event):
        return payload
    row_id, concept, kind, author = (payload[key] for key in ("id", "concept", "nodeType", "actor"))
    written = event["timestamp"]
    return Row(row_id, concept, kind, 0, written, author, payload["provenance"], payload["payload"])
