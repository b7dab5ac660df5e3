"""Goals and the catalog as the rest of the engine uses them."""

import asyncio
from datetime import timedelta
from functools import partial
from typing import Final

import msgspec

from memql.approvals.service import Approvals
from memql.effects.artifacts.store import Artifacts
from memql.effects.settings import EffectSettings
from memql.errors import Conflict, Invalid
from memql.language.actors import Actor
from memql.language.program import resolve
from memql.language.values import Payload, Value
from memql.models.service import Models
from memql.settings import read_settings
from memql.spine import admission, automations
from memql.spine.catalog import Catalog
from memql.spine.execution import Services
from memql.spine.goals import Goals
from memql.spine.planner import pursue
from memql.spine.plans import Plan
from memql.spine.settings import GoalSettings
from memql.store.store import Store
from memql.workflows.ports import Executor, Perform
from memql.workflows.runs import own_name
from memql.workflows.settings import AutomationSettings

PRUNE_SECONDS: Final = 600


class Spine:
    def __init__(
        self,
        store: Store,
        models: Models,
        approvals: Approvals,
        artifacts: Artifacts,
        perform: Perform,
    ) -> None:
        self._store = store
        self._models = models
        self._goals = Goals(store, approvals)
        self._catalog = Catalog(store, approvals)
        destinations = read_settings(EffectSettings).destinations
        services = Services(
            store, models, approvals, self._catalog, artifacts, perform, destinations
        )
        self.builtins: dict[str, Executor] = {
            "workCreateGoal": partial(admission.create_goal, store, read_settings(GoalSettings)),
            "workPursue": partial(pursue, services),
            "workListGoals": self._goals.list,
            "workShowGoal": self._goals.show,
            "workCancelGoal": self._goals.cancel,
            "workPropose": self._propose,
            "workListCatalog": self._catalog.list,
            "workRemoveEntry": self._catalog.remove,
        }

    async def maintain(self) -> None:
        age = timedelta(days=read_settings(AutomationSettings).history_days)
        while True:
            await self.prune(age)
            await asyncio.sleep(PRUNE_SECONDS)

    async def prune(self, age: timedelta) -> None:
        await self._goals.prune()
        await self._catalog.prune(age)
        await self._models.meter.prune(age)

    async def _propose(self, args: Payload, actor: Actor) -> Value:
        loaded = self._store.programs.current
        match [name for name in ("template", "source", "goalId") if args.get(name)]:
            case ["template"]:
                template = resolve("template", loaded.program.automations, args["template"])
                plan = Plan("catalog", template=template.name)
            case ["source"]:
                plan = Plan("catalog", source=args["source"])
            case ["goalId"]:
                goal = await self._goals.show(args, actor)
                if goal["status"] != "succeeded" or not (goal.get("plan") or {}).get("source"):
                    message = (
                        "only a goal of yours that wrote an automation, and succeeded, has one"
                    )
                    raise Conflict("goal_without_source", f"{message} to propose")
                plan = msgspec.convert(goal["plan"], Plan)
                args = {"statement": args.get("statement") or goal["statement"]}
            case _:
                raise Invalid("argument_invalid", "give exactly one of template, source and goalId")
        statement = admission.statement_in(args)
        automation = await automations.admitted(loaded, plan, actor, reads_only=False)
        name = plan.template or own_name(automation.name)
        return await self._catalog.propose(name, statement, plan, actor)
