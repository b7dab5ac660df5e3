"""Runs a logic that only computes, with no database."""

from memql.errors import NotFound
from memql.language.actors import Actor
from memql.language.program import Program
from memql.language.scope import Ambient
from memql.language.values import Payload, Value, current_instant
from memql.workflows.interpreter import Budget, Interpreter


async def run_logic(
    program: Program,
    name: str,
    args: Payload,
    actor: Actor | None,
    ambient: Ambient,
    now: str | None = None,
) -> Value:
    """`name` is qualified. Reaching a query, a mutation or a builtin is `engine_required`."""
    logic = program.logic.get(name)
    if logic is None:
        raise NotFound("construct_unknown", f"the program has no logic {name}")
    now = now or current_instant()
    return await Interpreter(program, actor, ambient, now, Budget()).logic(logic, args)
