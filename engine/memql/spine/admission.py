"""Admits a goal: checks it, freezes its Spine, and opens its run for a planner to take."""

from dataclasses import replace
from typing import Final

from memql.errors import Conflict, Forbidden, Invalid, TooLarge
from memql.language.actors import Actor
from memql.language.values import Payload, Value, encode_json
from memql.models import budgets
from memql.models.budgets import Ceilings
from memql.roles import PLANNER
from memql.spine import goals, snapshot, words
from memql.spine.settings import GoalSettings
from memql.store.sql import statements
from memql.store.store import Store
from memql.workflows import journal
from memql.workflows.context import current_step, new_id
from memql.workflows.runs import Run

SQL = statements(__file__)
DEFAULT_SPINE: Final = "defaultWorkSpine"
ENTRY: Final = "work.pursueGoal"
MAX_STATEMENT: Final = 4000
MAX_INPUT_BYTES: Final = 64 << 10


async def create_goal(store: Store, settings: GoalSettings, args: Payload, actor: Actor) -> Value:
    statement, given = statement_in(args), args.get("input") or {}
    if len(encode_json(given)) > MAX_INPUT_BYTES:
        raise TooLarge("goal_too_large", f"a goal's input holds {MAX_INPUT_BYTES >> 10} KiB")
    ceilings, step = Ceilings.read(args.get("ceilings") or {}), current_step.get()
    if step and await goals.of_run(store.db, step.outermost_run):
        raise Forbidden("goal_nested", "a goal cannot make another, which would have a new budget")
    # An installed automation passes write tiers and @serverOnly. A model that it asks must not.
    asker, loaded = replace(actor, internal=False), store.programs.current
    spine = await snapshot.freeze(loaded, args.get("spine") or DEFAULT_SPINE, asker, store.ambient)

    run = Run.new(ENTRY, "call", loaded.digest, asker)
    run.role, run.cause = PLANNER, step.substeps.cause if step else None
    run.define(loaded.program, loaded.program.automations[ENTRY])
    goal_id = new_id()
    async with store.db.transaction() as connection:
        await connection.execute(SQL["lock"], actor.user_id)
        if known := await connection.fetchval(SQL["run"], goal_id):
            return {"goalId": str(goal_id), "runId": str(known)}
        if await connection.fetchval(SQL["unfinished"], actor.user_id, ENTRY) >= settings.max_open:
            message = f"a user may have {settings.max_open} unfinished goals; wait, or cancel one"
            raise Conflict("too_many_goals", message)
        await connection.execute(journal.SQL["open"], None, [run])
        goal = goal_id, run.id, actor.user_id, not actor.internal, statement, given, spine
        await connection.execute(SQL["create"], *goal)
        await budgets.lower(connection, run.id, settings.ceilings)
        await budgets.lower(connection, run.id, ceilings)
    store.hints.send(journal.TOPIC)
    return {"goalId": str(goal_id), "runId": str(run.id)}


def statement_in(args: Payload) -> str:
    statement: str = (args.get("statement") or "").removeprefix("\ufeff").strip()
    if len(statement) > MAX_STATEMENT:
        message = f"a statement holds {MAX_STATEMENT:,} characters; put the details in `input`"
        raise TooLarge("goal_too_large", message)
    if not words.signature(statement):
        raise Invalid(
            "argument_invalid", "the statement must say what is wanted", field="statement"
        )
    return statement
