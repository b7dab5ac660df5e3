"""A Spine as it was when its goal was admitted. A planner needs nothing else to run it."""

import asyncio
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Final

import msgspec

from memql.core import core_domains
from memql.errors import Conflict, Invalid, TooLarge
from memql.language.actors import Actor
from memql.language.checker import check
from memql.language.constructs import Action, Automation, Logic
from memql.language.diagnostics import suggest
from memql.language.program import Program, resolve
from memql.language.scope import Ambient
from memql.language.values import Payload, Value, text
from memql.store import limits
from memql.store.authorization import admit_call
from memql.store.programs import Loaded
from memql.workflows.ports import Executor
from memql.workflows.scoped import Recipe

CONTRACT: Final = "work.spine/1"
DOMAIN: Final = "planner"
MAX_CONSTRUCTS: Final = 64

NOTE: Final = "integration.spine.note"
PLAN: Final = "plan"
"""The part that the entry template has."""
DRAFT: Final = "workSpineDraftProgram"
FALLBACK: Final = "workSpineToolFallback"
RECOVERY: Final = "workSpineRecovery"
OPERATIONS: Final[Mapping[str, tuple[str, ...]]] = {
    PLAN: (
        *(NOTE, "spineContext", "spineLimit", "spineCandidates", "spineUseCandidate"),
        *("spineClassify", "spineDraft", "spineRefuse"),
        *("spineDesign", "spineEmit", "spineValidate", "spineRepair", "spinePersist"),
    ),
    DRAFT: (NOTE, "spineDraftFacts", "spineDraftOutline", "spineDraftAppend"),
    FALLBACK: (),
    RECOVERY: (),
}
"""What each part may call."""
HOOKS: Final = (DRAFT, FALLBACK, RECOVERY)


class Snapshot(msgspec.Struct, frozen=True):
    contract: str
    templates: dict[str, str]
    """By the part that each has."""
    program: str
    """The digest under which the database keeps the bundles' source, for good."""
    core: dict[str, str]
    """The files of the built-in recipes and prompts, which the next engine may word otherwise."""
    constructs: dict[str, str]
    """The digest of each automation, logic and action that a template can reach."""

    def shown(self) -> Payload:
        frozen = text(msgspec.to_builtins(self)).encode()
        return {
            "entry": self.templates[PLAN],
            "phases": {hook: self.templates[hook] for hook in HOOKS},
            "contract": self.contract,
            "program": self.program,
            "sha256": hashlib.sha256(frozen).hexdigest(),
        }


@dataclass(frozen=True)
class Recipes:
    program: Program
    templates: Mapping[str, str]
    asker: Actor
    ambient: Ambient

    def recipe(self, part: str) -> Recipe:
        return Recipe(self.program, self.templates[part], OPERATIONS.get(part, ()))

    async def run(self, part: str, facts: Payload, operations: Mapping[str, Executor]) -> Value:
        """A template is given those of the facts that it declares as arguments."""
        args = self.program.automations[self.templates[part]].args.pick(facts)
        # A recipe can only call its operations, and they hold to the limits of the asker's key.
        reader = replace(self.asker, read_only=False, domains=None)
        return await self.recipe(part).run(args, reader, self.ambient, operations)

    def digests(self) -> dict[str, str]:
        return {
            f"{type(construct).__name__.lower()} {construct.name}": construct.digest
            for part in self.templates
            for construct in self.recipe(part).constructs
            if isinstance(construct, Automation | Logic | Action)
        }


async def freeze(loaded: Loaded, name: str, asker: Actor, ambient: Ambient) -> Snapshot:
    """Checks every branch of the Spine and of its phases, and runs none of them."""
    program = loaded.program
    entry = resolve("template", program.automations, name)
    if required := [field.name for field in entry.args.fields.values() if field.required]:
        message = f"a Spine takes no arguments, and {entry.name} needs {', '.join(required)}"
        raise Invalid("spine_invalid", message)
    templates = {PLAN: entry.name, **{hook: f"{DOMAIN}.{hook}" for hook in HOOKS}}
    if (phases := f"{entry.name}Phases") in program.automations:
        chosen = await Recipes(program, {"phases": phases}, asker, ambient).run("phases", {}, {})
        templates |= _replacements(program, phases, chosen)
    recipes = Recipes(program, templates, asker, ambient)
    for part in templates:
        for construct in recipes.recipe(part).constructs:
            admit_call(construct, replace(asker, read_only=False, domains=None))
            if construct.origin != "core":
                limits.admit_domain(construct.domain, construct.name, asker)
    if len(digests := recipes.digests()) > MAX_CONSTRUCTS:
        message = f"{entry.name} and its phases reach more than {MAX_CONSTRUCTS} constructs"
        raise TooLarge("spine_too_large", message)
    return Snapshot(CONTRACT, templates, loaded.digest, core_domains()[DOMAIN], digests)


async def thaw(snapshot: Snapshot, loaded: Loaded, asker: Actor, ambient: Ambient) -> Recipes:
    """`loaded` is the program that the snapshot names, as this engine compiles it."""
    program: Program | None = loaded.program
    if snapshot.core != core_domains()[DOMAIN]:
        connectors = {name for c in loaded.program.concepts.values() for name in c.connectors}
        core = {**core_domains(), DOMAIN: snapshot.core}
        checked = await asyncio.to_thread(
            check, loaded.source.domains, core=core, connectors=connectors
        )
        program = checked.program
    if program and snapshot.contract == CONTRACT:
        recipes = Recipes(program, snapshot.templates, asker, ambient)
        if recipes.digests() == snapshot.constructs:
            return recipes
    message = "this engine cannot run the Spine as it was frozen; ask for the goal again"
    raise Conflict("definition_changed", message)


def _replacements(program: Program, phases: str, chosen: Value) -> dict[str, str]:
    if not isinstance(chosen, dict) or not all(isinstance(name, str) for name in chosen.values()):
        raise Invalid("spine_invalid", f"{phases} must return a map from a hook to a template")
    for hook in chosen.keys() - HOOKS:
        hint = suggest(hook, HOOKS) or f"; there are {', '.join(HOOKS)}"
        raise Invalid("spine_invalid", f"{phases} names `{hook}`, which is no hook{hint}")
    namespace, templates = phases.rpartition(".")[0], program.automations
    return {
        hook: (templates.get(f"{namespace}.{name}") or resolve("template", templates, name)).name
        for hook, name in chosen.items()
    }
