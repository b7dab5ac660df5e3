"""Checks a set of domains as one program, and compiles it if nothing is refused."""

import contextlib
import gc
import sys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

from memql.language.checks import (
    automations,
    concepts,
    mutations,
    natives,
    predicates,
    queries,
    routing,
    seeds,
    shapes,
    tools,
)
from memql.language.checks.flow import Flow
from memql.language.constructs import Action, Automation, Construct, Logic, Mutation, Query
from memql.language.diagnostics import Refusal
from memql.language.expressions.site import World
from memql.language.models import Prompt, Tool
from memql.language.names import Declared, Names
from memql.language.program import Program
from memql.language.sources import Domains, Findings, ReportFull, mount

C = TypeVar("C", bound=Construct)

# Source may nest 256 deep, twice over through its specs, and each level takes several frames.
sys.setrecursionlimit(max(sys.getrecursionlimit(), 6000))


@dataclass(frozen=True, slots=True)
class Checked:
    program: Program | None
    """None when anything was refused."""
    refusals: list[Refusal]
    warnings: list[Refusal]
    world: World
    """The names in reach, for compiling an expression on its own."""


def check(domains: Domains, *, core: Domains, connectors: Collection[str]) -> Checked:
    """Whatever the source holds, the answer is a verdict and never an exception."""
    findings, world, program = Findings(), World(Names([])), None
    with _collection_paused(), contextlib.suppress(ReportFull):
        world = World(Names(mount(domains, core, findings)))
        concepts.check(world, connectors)
        program = _program(world)
    refusals = findings.refusals.in_order()
    return Checked(None if refusals else program, refusals, findings.warnings.in_order(), world)


@contextlib.contextmanager
def _collection_paused() -> Iterator[None]:
    """Nearly all that a check allocates stays alive, so collecting would only double its time."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _program(world: World) -> Program:
    each = world.names.of_kind
    shaped = {declared: shapes.check(world, declared) for declared in each("shape")}
    predicates.check(world, shaped)
    capabilities, builtins = natives.check_capabilities(world), natives.check_builtins(world)
    writes = {declared: mutations.check(world, declared) for declared in each("mutation")}
    workflows = {
        **{d: automations.check_logic(world, d) for d in each("logic")},
        **{d: automations.check_automation(world, d) for d in each("automation")},
    }
    constructs: dict[Declared, Construct] = {
        **builtins,
        **{d: mutation for d, (mutation, _) in writes.items()},
        **{d: workflow.construct for d, workflow in workflows.items()},
        **{d: queries.check(world, d, shaped) for d in each("query")},
        **{d: natives.check_action(world, d, capabilities) for d in each("action")},
        **{d: tools.check_tool(world, d) for d in each("tool")},
        **{d: tools.check_prompt(world, d) for d in each("prompt")},
    }
    Flow(workflows, constructs, {d: written for d, (_, written) in writes.items()}).check()
    authored = _named(constructs, Mutation)
    sown = [s for d in each("seed") if (s := seeds.check(world, d, authored)) and not d.disabled]
    return Program(
        concepts=world.by_id,
        queries=_named(constructs, Query),
        mutations=authored | {mutation.name: mutation for _, mutation in sown},
        logic=_named(constructs, Logic),
        automations=_named(constructs, Automation),
        builtins={
            f"{declared.unit.namespace}.{name}": builtin
            for declared, builtin in builtins.items()
            for name in (declared.name, *declared.notes.values("alias"))
        },
        actions=_named(constructs, Action, keep_disabled=False),
        capabilities=capabilities,
        seeds=tuple(seed for seed, _ in sown),
        tools=_named(constructs, Tool, keep_disabled=False),
        prompts=_named(constructs, Prompt, keep_disabled=False),
        providers=routing.check_providers(world),
        policies=routing.check_policies(world),
        rules=routing.check_rules(world),
    )


def _named(
    constructs: Mapping[Declared, Construct], kind: type[C], keep_disabled: bool = True
) -> dict[str, C]:
    of_kind = [construct for construct in constructs.values() if isinstance(construct, kind)]
    return {c.name: c for c in of_kind if keep_disabled or not c.disabled}
