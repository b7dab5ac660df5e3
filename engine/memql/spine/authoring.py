"""A model writes an automation, stage by stage. Only what the checker passed can become a plan."""

from dataclasses import replace
from typing import Final

from memql.errors import Conflict, Invalid, MemqlError
from memql.language.constructs import Construct, Query
from memql.language.program import Program
from memql.language.schemas import object_schema
from memql.language.values import Payload, Value
from memql.models.messages import Reply, Request
from memql.spine import automations, words
from memql.spine.execution import Execution
from memql.spine.plans import Plan

MAX_REPAIRS: Final = 4
MAX_DESCRIBED: Final = 100
_FOLDERS: Final = {"query": "queries", "logic": "logic"}


class Authoring:
    def __init__(self, execution: Execution, failure: Payload | None) -> None:
        """`failure` is that of the goal's last plan."""
        self._execution = execution
        self._failure = failure
        self._design: str | None = None
        self._sources: list[str] = []
        self._problems: list[str] = []
        """What was wrong with each source, as far as they have been validated."""

    async def design(self, args: Payload) -> Value:
        _require(self._design is None, "spineDesign is called once")
        request = self._request(args.get("prompt") or "planner.designSource", {})
        self._design = await self._execution.ask(request, Reply.as_text)
        return True

    async def emit(self, args: Payload) -> Value:
        _require(self._design is not None and not self._sources, "spineEmit follows spineDesign")
        return await self._write(args.get("prompt") or "planner.emitSource", {})

    async def validate(self, _: Payload) -> Value:
        _require(bool(self._sources), "spineValidate follows spineEmit")

        async def problem() -> Value:
            try:
                await self.plan()
            except MemqlError as error:
                return error.message
            return None

        found = await self._execution.once("validation", problem)
        if found and len(self._problems) < len(self._sources):
            self._problems.append(found)
        return {"ok": not found, "message": found or ""}

    async def repair(self, args: Payload) -> Value:
        sources, problems = self._sources, self._problems
        _require(0 < len(problems) == len(sources), "spineRepair follows a failed spineValidate")
        is_stuck = sources[-1] in sources[:-1] or problems[-3:] == [problems[-1]] * 3
        if is_stuck or len(sources) > MAX_REPAIRS:
            message = f"after {len(sources)} tries the model's source is still refused"
            raise Conflict("source_unrepaired", f"{message}: {problems[-1]}")
        facts = {"source": sources[-1], "problem": problems[-1]}
        return await self._write(args.get("prompt") or "planner.emitSource", facts)

    async def plan(self) -> Plan:
        """Checks the source anew, whatever the recipe made of a validation."""
        _require(bool(self._sources), "spinePersist follows spineEmit")
        execution, plan = self._execution, Plan("authored", source=self._sources[-1])
        found = await automations.admitted(
            execution.loaded, plan, execution.asker, execution.reads_only
        )
        plan.args = found.args.pick(execution.goal.input)
        found.args.validate(plan.args)
        return plan

    async def _write(self, prompt: str, facts: Payload) -> Value:
        self._sources.append(await self._execution.ask(self._request(prompt, facts), Reply.as_code))
        return True

    def _request(self, prompt: str, facts: Payload) -> Request:
        facts |= {"constructs": self._callable(), "design": self._design, "failure": self._failure}
        quotable = self._execution.loaded.program.concepts if self._failure else {}
        return replace(self._execution.request(prompt, facts), touches=frozenset(quotable))

    def _callable(self) -> list[Payload]:
        """What the asker may call, beginning with what shares most words with the goal."""
        execution, program = self._execution, self._execution.loaded.program
        wanted, found = set(words.gist(execution.goal.statement)), []
        for kind in automations.KINDS[:-1]:
            for construct in program.by_kind[kind].values():
                try:
                    automations.admit(program, construct, execution.asker, execution.reads_only)
                except MemqlError:
                    continue
                about = f"{construct.name} {construct.description}".casefold()
                found.append((-sum(word in about for word in wanted), kind, construct))
        found.sort(key=lambda one: (one[0], one[2].name))
        return [_described(program, kind, one) for _, kind, one in found[:MAX_DESCRIBED]]


def _described(program: Program, kind: str, construct: Construct) -> Payload:
    namespace, _, name = construct.name.rpartition(".")
    return {
        "kind": kind,
        "name": name,
        "use": f"use {namespace.replace(':', '.')}.{_FOLDERS.get(kind, kind + 's')}.{{ {name} }}",
        "description": construct.description,
        "args": object_schema(construct.args.fields),
        "gives": _given(program, construct) if isinstance(construct, Query) else None,
    }


def _given(program: Program, query: Query) -> Value:
    """An example of its result, with each field's name for its value."""
    if query.count:
        return {"count": "count"}
    fields = program.concepts[query.concept].schema.fields
    names = query.shape or ["id", *(name for name in fields if not fields[name].internal)]
    return [{name: name for name in names}]


def _require(holds: bool, rule: str) -> None:
    if not holds:
        raise Invalid("spine_invalid", f"the Spine calls its operations out of order: {rule}")
