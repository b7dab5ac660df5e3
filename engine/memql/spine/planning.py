"""The scope in which a Spine runs. It ends in one plan, and can neither read rows nor use tools."""

from functools import partial
from typing import Final

from memql.errors import Conflict, Invalid, MemqlError, NotFound
from memql.language.values import Payload, Value
from memql.models import tools
from memql.models.budgets import Ceilings
from memql.spine import answers, automations, conversation, words
from memql.spine.authoring import MAX_REPAIRS, Authoring
from memql.spine.catalog import Entry
from memql.spine.execution import Execution, Operation
from memql.spine.plans import Classification, Plan
from memql.spine.snapshot import PLAN

LEAST_SIMILARITY: Final = 0.5


class Planning:
    def __init__(self, execution: Execution, failed: list[Plan], error: MemqlError | None) -> None:
        """`failed` are the goal's earlier plans, and `error` is what ended the last."""
        self._execution = execution
        self._failed = {plan.entry for plan in failed}
        self._failure = {"code": error.code, "message": error.message} if error else None
        self._authoring = Authoring(execution, self._failure)
        self._is_conversational = "conversation" in execution.goal.input
        self._candidates: dict[str, Payload] = {}
        self._kind: Classification | None = None
        self._plan: Plan | None = None

    async def run(self) -> Plan:
        operations: dict[str, Operation] = {
            "spineContext": self._context,
            "spineLimit": self._limit,
            "spineCandidates": self._find_candidates,
            "spineUseCandidate": self._use_candidate,
            "spineClassify": self._classify,
            "spineDraft": self._draft,
            "spineDesign": self._authoring.design,
            "spineEmit": self._authoring.emit,
            "spineValidate": self._authoring.validate,
            "spineRepair": self._authoring.repair,
            "spinePersist": self._persist,
            "spineRefuse": self._refuse,
        }
        unplanned = {name: partial(self._until_planned, one) for name, one in operations.items()}
        await self._execution.recipes.run(PLAN, {}, self._execution.scope(unplanned))
        if self._plan is None:
            raise Invalid("spine_invalid", "the Spine ended with neither a plan nor a refusal")
        return self._plan

    async def _until_planned(self, operation: Operation, args: Payload) -> Value:
        if self._plan is not None:
            raise Invalid("spine_invalid", "the Spine went on after it had chosen a plan")
        return await operation(args)

    async def _context(self, _: Payload) -> Value:
        program, offered = self._execution.loaded.program, conversation.offered(self._execution)
        return {
            "statement": self._execution.goal.statement,
            "input": self._execution.goal.input,
            "conversational": self._is_conversational,
            "repairAttempts": list(range(1, MAX_REPAIRS + 1)),
            "tools": [tool.name for tool in offered.values()],
            "canChange": any(tools.changes_anything(program, tool) for tool in offered.values()),
            "failure": self._failure,
        }

    async def _limit(self, args: Payload) -> Value:
        self._execution.reads_only |= bool(args.get("readOnly"))
        await self._execution.lower(Ceilings.read(args.get("ceilings") or {}))
        return self._execution.ceilings.shown()

    async def _find_candidates(self, args: Payload) -> Value:
        kind = args["kind"]
        if kind == "procedure" or self._is_conversational:
            return {"ok": True, "message": "", "candidates": []}
        name = f"catalog search for {kind} matches"
        found, message = await self._execution.once(name, partial(self._search, kind == "exact"))
        self._candidates |= {one["handle"]: one["plan"] for one in found}
        shown = [{key: one[key] for key in one.keys() - {"plan"}} for one in found]
        return {"ok": True, "message": message, "candidates": shown}

    async def _search(self, is_exact: bool) -> Value:
        """The candidates, and why the best of the other matches is not one."""
        statement, found, message = self._execution.goal.statement, [], ""
        for entry in await self._execution.services.catalog.matching(statement, is_exact):
            similarity, differences = words.compared(statement, entry.statement)
            if similarity < LEAST_SIMILARITY or entry.id in self._failed:
                continue
            try:
                likeness = {"similarity": similarity, "differences": differences}
                found.append(await self._candidate(entry, is_exact) | likeness)
            except MemqlError as error:
                message = message or f"Passed over {entry.name}: {error.message}"
        return [sorted(found, key=lambda one: -one["similarity"]), message]

    async def _candidate(self, entry: Entry, is_exact: bool) -> Payload:
        """Raises unless this asker could run it, with this input, on this program."""
        execution, given, plan = self._execution, self._execution.goal.input, entry.plan
        await execution.services.approvals.require(entry.subject)
        found = await automations.admitted(
            execution.loaded, plan, execution.asker, execution.reads_only
        )
        args = found.args.pick(given)
        found.args.validate(given if is_exact else args)
        return {
            "handle": entry.id,
            "name": entry.name,
            "missingArgs": sorted(given.keys() - args.keys()),
            "changes": tools.changes_anything(execution.loaded.program, found),
            "plan": {"template": plan.template, "source": plan.source, "args": args},
        }

    async def _use_candidate(self, args: Payload) -> Value:
        if (chosen := self._candidates.get(args["handle"])) is None:
            raise NotFound(
                "candidate_unknown", "spineCandidates has not given this Spine that handle"
            )
        self._plan = Plan("catalog", entry=args["handle"], **chosen)
        return True

    async def _classify(self, args: Payload) -> Value:
        if self._kind is not None:
            raise Invalid("spine_invalid", "spineClassify is called once")
        offered = conversation.offered(self._execution)
        facts = {"tools": {name: tool.description for name, tool in offered.items()}}
        prompt = args.get("prompt") or "planner.classifyGoal"
        self._kind = await self._execution.ask_for(Classification, prompt, facts)
        return self._kind.model_dump(by_alias=True) | {"conversational": self._is_conversational}

    async def _draft(self, args: Payload) -> Value:
        if self._kind is None:
            raise Invalid("spine_invalid", "spineDraft follows spineClassify")
        laid_out = await answers.lay_out(self._execution, self._kind, args.get("mode") or "default")
        if isinstance(laid_out, str):
            return {"ok": False, "message": laid_out}
        self._plan = laid_out
        return {"ok": True, "message": ""}

    async def _persist(self, _: Payload) -> Value:
        self._plan = await self._authoring.plan()
        return True

    async def _refuse(self, args: Payload) -> Value:
        raise Conflict("goal_refused", args["message"])
