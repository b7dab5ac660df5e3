"""The scoped host: runs an installed template over the operations that a native owner hands it.

The owner authenticates, binds its rows, and passes closures over them. They are registered nowhere,
so no name and no argument can reach them from outside the one invocation.
"""

import asyncio
from collections.abc import Collection, Mapping

from memql.errors import Invalid, NotFound
from memql.language import graphs, steps
from memql.language.actors import Actor
from memql.language.constructs import Action, Automation, Builtin, Construct, Logic, Mode
from memql.language.program import Program
from memql.language.scope import Ambient
from memql.language.values import Payload, Value, current_instant
from memql.store import events
from memql.store.authorization import admit_call
from memql.workflows.call_graph import call_graph, fingerprint, statements
from memql.workflows.context import in_recipe
from memql.workflows.interpreter import Budget, Interpreter
from memql.workflows.ports import Executor, capability_arguments, unwrapped


class Recipe:
    """A template whose whole call tree has been checked, on a program that no reload replaces."""

    def __init__(self, program: Program, name: str, operations: Collection[str]) -> None:
        """An operation is named as a builtin's executor, or as an action's capability."""
        template = program.automations.get(name)
        if template is None:
            raise NotFound("recipe_unknown", f"the program has no template {name}")
        graph = call_graph(program, template)
        if cycles := graphs.cycles(graph):
            raise _refused("recipe_recursive", cycles[0][0], "calls itself")
        self.constructs = list(graph)
        for construct in self.constructs:
            _preflight(construct, operations)
        self._program = program
        self._template = template
        self._operations = frozenset(operations)

    @property
    def fingerprint(self) -> str:
        """For an owner that recovers by replay, and must refuse changed definitions."""
        return fingerprint(self._program, self._template)

    async def run(
        self,
        args: Payload,
        actor: Actor,
        ambient: Ambient,
        operations: Mapping[str, Executor],
        concurrency: int = 1,
    ) -> Value:
        """Operations take turns, unless the owner allows `concurrency` of them at once.

        They run in the caller's context, so within its run and under its cancellation.
        """
        bound = {name: operations[name] for name in self._operations}
        for construct in self.constructs:
            admit_call(construct, actor)
        host = _Host(self._program, actor, ambient, bound, concurrency)
        token = in_recipe.set(True)
        try:
            return await host.template(self._template, args, "")
        finally:
            in_recipe.reset(token)


def _preflight(construct: Construct, operations: Collection[str]) -> None:
    if fault := _fault_of(construct, operations):
        raise _refused(fault[0], construct, fault[1])
    if isinstance(construct, Automation | Logic):
        for step in statements(construct.body):
            if fault := _fault_in(construct, step):
                raise _refused(fault[0], construct, f"{fault[1]} on line {step.line}")


def _fault_of(construct: Construct, operations: Collection[str]) -> tuple[str, str] | None:
    match construct:
        case Construct(disabled=True):
            return "recipe_disabled", "is @disabled"
        case Automation(template=False):
            return "recipe_not_template", "is not a @template"
        case Automation() if construct.journal:
            return "recipe_own_journal", "asks for a journal of its own"
        case Automation() if construct.mode != Mode():
            return "recipe_own_mode", "has a @mode of its own"
        case Logic() if construct.roles is not None:
            return "recipe_logic_gated", "has a call gate of its own"
        case Builtin(executor=name) | Action(capability=name) if name not in operations:
            return "recipe_operation_unknown", "is not an operation of this scope"
    return None


def _fault_in(body: Automation | Logic, step: steps.Step) -> tuple[str, str] | None:
    match step:
        case steps.Call() if isinstance(body, Logic) and step.kind != "logic":
            return "recipe_logic_not_pure", f"calls the {step.kind} {step.target}"
        case steps.Call(kind="query" | "mutation"):
            return "recipe_operation_unknown", f"calls the {step.kind} {step.target}"
        case steps.Call(surface=str()):
            return "recipe_detached", "sends an action to another surface"
        case steps.Publish():
            return "recipe_detached", "publishes an event"
        case steps.Parallel(wait_any=True):
            return "recipe_unjoined", "leaves a parallel block before every branch has joined"
    return None


def _refused(code: str, construct: Construct, fault: str) -> Invalid:
    return Invalid(code, f"a scoped recipe cannot use {construct.name}, which {fault}")


class _Host(Interpreter):
    def __init__(
        self,
        program: Program,
        actor: Actor,
        ambient: Ambient,
        operations: Mapping[str, Executor],
        concurrency: int,
    ) -> None:
        super().__init__(program, actor, ambient, current_instant(), Budget())
        self._caller = actor
        self._operations = operations
        self._turns = asyncio.Semaphore(concurrency)

    async def template(self, template: Automation, args: Payload, prefix: str) -> Value:
        template.args.validate(args)
        event = events.event("call", "", args, self._caller.user_id, self._now)
        return await self.automation(template, self.scope(args, event), prefix)

    async def call(self, step: steps.Call, args: Payload, key: str) -> Value:
        match self.program.by_kind[step.kind][step.target]:
            case Automation() as child:
                return await self.template(child, args, f"{key}.")
            case Builtin() as builtin:
                builtin.args.validate(args)
                return await self._operate(builtin.executor, args)
            case Action() as action:
                args = capability_arguments(self.program, action, args, self._caller, self._ambient)
                return unwrapped(await self._operate(action.capability, args))
        return await super().call(step, args, key)

    async def _operate(self, name: str, args: Payload) -> Value:
        async with self._turns:
            return await self._operations[name](args, self._caller)
