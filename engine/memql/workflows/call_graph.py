"""What a body can come to run, whichever way its branches go."""

import functools
import hashlib
from collections.abc import Callable, Iterator

from memql.language import steps
from memql.language.constructs import Action, Automation, Construct, Logic
from memql.language.program import Program, per_program


def statements(block: steps.Block) -> Iterator[steps.Step]:
    """Those of the block and of every block inside it."""
    for step in block:
        yield step
        match step:
            case steps.If():
                inner = [*(body for _, body in step.branches), step.otherwise]
            case steps.Switch():
                inner = [*(body for _, body in step.cases), step.default]
            case steps.Parallel():
                inner = [body for _, body in step.branches]
            case steps.For():
                inner = [step.body]
            case _:
                inner = []
        for body in inner:
            yield from statements(body)


def calls(block: steps.Block) -> Iterator[steps.Call]:
    return (step for step in statements(block) if isinstance(step, steps.Call))


def call_graph(program: Program, entry: Construct) -> dict[Construct, list[Construct]]:
    """`entry` and everything that it calls at any depth, each with what it calls itself."""
    graph: dict[Construct, list[Construct]] = {}
    found = [entry]
    for construct in found:
        if construct not in graph:
            body = construct.body if isinstance(construct, Logic | Automation) else ()
            graph[construct] = [program.by_kind[call.kind][call.target] for call in calls(body)]
            found += graph[construct]
    return graph


def fingerprint(program: Program, entry: Construct) -> str:
    """Changes when a replay could take other steps: a body or an action was edited."""
    return _fingerprints(program)(entry)


@per_program
def _fingerprints(program: Program) -> Callable[[Construct], str]:
    return functools.cache(functools.partial(_fingerprint, program))


def _fingerprint(program: Program, entry: Construct) -> str:
    parts = [
        f"{construct.name} {construct.digest}"
        for construct in call_graph(program, entry)
        if isinstance(construct, Logic | Automation | Action)
    ]
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()
