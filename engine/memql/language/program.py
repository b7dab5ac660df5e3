"""Everything that a set of domains declares, checked and compiled."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from memql.errors import Invalid, NotFound
from memql.language.concepts import Concept
from memql.language.constructs import (
    Action,
    Automation,
    Builtin,
    Capability,
    Construct,
    Logic,
    Mutation,
    Query,
    Seed,
)
from memql.language.diagnostics import suggest
from memql.language.models import Policy, Prompt, Provider, Rule, Tool


class _Keeper(Protocol):
    @property
    def derived(self) -> dict[object, Any]: ...


T = TypeVar("T")
K = TypeVar("K", bound=_Keeper)
C = TypeVar("C", bound=Construct)


@dataclass(frozen=True, eq=False)
class Program:
    """Concepts are keyed by id, and constructs by qualified name."""

    concepts: Mapping[str, Concept]
    queries: Mapping[str, Query]
    mutations: Mapping[str, Mutation]
    logic: Mapping[str, Logic]
    automations: Mapping[str, Automation]
    builtins: Mapping[str, Builtin]
    actions: Mapping[str, Action]
    capabilities: Mapping[str, Capability]
    seeds: tuple[Seed, ...]
    tools: Mapping[str, Tool]
    prompts: Mapping[str, Prompt]
    providers: Mapping[str, Provider]
    policies: Mapping[str, Policy]
    rules: tuple[Rule, ...]
    """In the order in which they are tried."""
    derived: dict[object, Any] = field(default_factory=dict, init=False, repr=False)
    """What `per_program` has worked out from it."""

    @functools.cached_property
    def by_kind(self) -> Mapping[str, Mapping[str, Construct]]:
        """The constructs that take arguments."""
        return {
            "query": self.queries,
            "mutation": self.mutations,
            "logic": self.logic,
            "automation": self.automations,
            "builtin": self.builtins,
            "action": self.actions,
            "tool": self.tools,
            "prompt": self.prompts,
        }

    def concept(self, concept_id: str) -> Concept:
        if concept_id not in self.concepts:
            raise NotFound("concept_unknown", f"the program has no concept {concept_id}")
        return self.concepts[concept_id]


def per_program(derive: Callable[[K], T]) -> Callable[[K], T]:
    """Caches on the program itself. Any other cache would keep replaced programs in memory."""

    @functools.wraps(derive)
    def kept(program: K) -> T:
        if derive not in program.derived:
            program.derived[derive] = derive(program)
        value: T = program.derived[derive]
        return value

    return kept


def find(kind: str, constructs: Mapping[str, T], name: str) -> T:
    """The construct that a caller named."""
    if name not in constructs:
        message = f"the program has no {kind} {name[:200]}{suggest(name, constructs)}"
        raise NotFound("construct_unknown", message)
    return constructs[name]


def resolve(kind: str, constructs: Mapping[str, C], name: str) -> C:
    """As `find`, but the domain may be left out. A bundle's then comes before a built-in one."""
    found = [one for full, one in constructs.items() if name in (full, full.rpartition(".")[2])]
    found = [one for one in found if one.origin != "core"] or found
    if len(found) > 1:
        names = ", ".join(one.name for one in found)
        raise Invalid("construct_ambiguous", f"say which {kind} you mean: {names}")
    return found[0] if found else find(kind, constructs, name)
