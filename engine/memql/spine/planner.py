"""The one step of a goal's run: plans it by its frozen Spine, and carries the plan out."""

import asyncio
from typing import Final

import msgspec
import prometheus_client

from memql.errors import Forbidden, MemqlError
from memql.language.actors import Actor
from memql.language.values import Payload, Value
from memql.models import budgets
from memql.models.budgets import Ceilings
from memql.spine import answers, automations, goals, snapshot
from memql.spine.execution import Execution, Services
from memql.spine.planning import Planning
from memql.spine.plans import Plan
from memql.workflows.context import current_step, lift_deadline
from memql.workflows.journal import interrupts
from memql.workflows.results import as_json

GOALS: Final = prometheus_client.Counter(
    "memql_goals_total", "Goals that have ended on this replica.", ["route", "status"]
)
BUDGET_USED: Final = prometheus_client.Histogram(
    "memql_goal_budget_used_ratio",
    "The share of each ceiling that a goal had used when it ended.",
    ["ceiling"],
    buckets=(0.1, 0.25, 0.5, 0.75, 0.9, 1),
)


async def pursue(services: Services, _: Payload, asker: Actor) -> Value:
    step, store = current_step.get(), services.store
    goal = await goals.of_run(store.db, step.run) if step else None
    if step is None or goal is None:
        raise Forbidden("scope_required", "this is a goal's own step; call work.createGoal")
    lift_deadline()
    loaded = await store.programs.load(goal.spine.program)
    recipes = await snapshot.thaw(goal.spine, loaded, asker, store.ambient)
    deadline = asyncio.timeout(None)
    execution = Execution(services, goal, loaded, recipes, step, deadline)
    try:
        result = await _in_time(execution, deadline)
    except MemqlError as error:
        if not interrupts(error):
            await _conclude(execution, "failed")
        raise
    await _conclude(execution, "succeeded")
    return result


async def _in_time(execution: Execution, deadline: asyncio.Timeout) -> Value:
    try:
        async with deadline:
            await execution.lower(Ceilings())
            return await _plan_and_carry_out(execution)
    except TimeoutError:
        if not deadline.expired():
            raise
        raise execution.out_of_time() from None


async def _plan_and_carry_out(execution: Execution) -> Value:
    failed: list[Plan] = []
    earlier = None
    while True:
        plan = await _plan(execution, failed, earlier)
        execution.route = plan.route
        execution.begin(f"run{len(failed) + 1}")
        if plan.route == "answer":
            return await answers.carry_out(execution, plan)
        try:
            return {"answer": await automations.carry_out(execution, plan)}
        except MemqlError as error:
            if not await execution.wants_new_plan(error):
                raise
            failed.append(plan)
            earlier = error
            # The failure may quote a row, and the model that reads it must gain nothing by that.
            execution.reads_only |= not await automations.changes_anything(execution, plan)


async def _plan(execution: Execution, failed: list[Plan], earlier: MemqlError | None) -> Plan:
    execution.route = ""
    execution.begin(f"plan{len(failed) + 1}")
    try:
        plan = await Planning(execution, failed, earlier).run()
    except MemqlError as error:
        if earlier and not interrupts(error):
            error.message += f"; the plan before had failed: {earlier}"
        raise
    return msgspec.convert(await execution.record("plan", as_json(plan)), Plan)


async def _conclude(execution: Execution, status: str) -> None:
    db, goal, ceilings = execution.store.db, execution.goal, execution.ceilings
    await execution.services.approvals.close(goals.APPROVAL, str(goal.id))
    async with db.pool.acquire() as connection:
        usage = await budgets.usage(connection, goal.run)
    used = {
        "tokenBudget": usage.tokens,
        "costCeiling": usage.cost,
        "wallClockMs": await goals.elapsed_ms(db, goal),
        "maxModelCalls": usage.model_calls,
        "maxRetries": execution.retries,
        "maxEvents": execution.events,
    }
    GOALS.labels(execution.route or "none", status).inc()
    for name, ceiling in ceilings.shown().items():
        if ceiling:
            BUDGET_USED.labels(name).observe(float(used[name] / ceiling))
