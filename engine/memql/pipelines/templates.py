"""The installed templates that make a run's decisions, each pinned as the program had it."""

import hashlib
from collections.abc import Collection, Mapping
from typing import Final

from memql.errors import Invalid, MemqlError
from memql.language.actors import Actor
from memql.language.diagnostics import suggest
from memql.language.program import Program
from memql.language.scope import Ambient
from memql.language.values import Payload, Value, as_plain
from memql.resources.pipeline import Templates
from memql.workflows.ports import Executor
from memql.workflows.scoped import Recipe

EXECUTE: Final = "integration.pipelines.executeStep"
REPORT: Final = "integration.pipelines.reportProgress"
FACTS: Final = "pipelineWorkflowFacts"
SKIP: Final = "pipelineSkipStep"

ACTOR: Final = Actor("system:pipelines", "reader")
"""Whoever opened the run, so that a manifest gains nothing by the template that it names."""
WAITING_CALLS: Final = 4096
"""A call that waits for a step costs next to nothing. The host caps the steps that run."""


class Template:
    """One that only computes."""

    def __init__(self, program: Program, name: str, operations: Collection[str] = ()) -> None:
        try:
            self.name = _qualified(program, name)
            self._recipe = Recipe(program, self.name, operations)
        except MemqlError as error:
            raise Invalid("pipeline_workflow_invalid", error.message) from None
        self._args = program.automations[self.name].args
        self.fingerprint = self._recipe.fingerprint

    def require_only(self, given: Collection[str]) -> None:
        """Refuses one that needs an argument which it will not get."""
        for name, field in self._args.fields.items():
            if field.required and name not in given:
                message = f"{self.name} needs {name}, and is given only {', '.join(given)}"
                raise Invalid("pipeline_workflow_invalid", message)

    async def run(
        self, args: Payload, ambient: Ambient, operations: Mapping[str, Executor] | None = None
    ) -> Value:
        """It is given only the arguments that it declares."""
        given = self._args.pick(args)
        try:
            return as_plain(
                await self._recipe.run(given, ACTOR, ambient, operations or {}, WAITING_CALLS)
            )
        except MemqlError as error:
            raise Invalid("pipeline_executor_error", f"{self.name} failed: {error}") from None


class Workflow(Template):
    def __init__(self, program: Program, name: str) -> None:
        super().__init__(program, name, (EXECUTE, REPORT, FACTS, SKIP))
        self.require_only(["stages"])


class Pinned:
    """All that can still decide something once a run is planned, and no more of the program."""

    def __init__(self, program: Program, workflow: str, names: Templates, notifies: bool) -> None:
        self.workflow = Workflow(program, workflow)
        self.outcome = Template(program, names.notification_outcome)
        self.copy = Template(program, names.notification_copy)
        used = (self.workflow, self.outcome, self.copy) if notifies else (self.workflow,)
        self.fingerprint = hashlib.sha256(
            "".join(template.fingerprint for template in used).encode()
        ).hexdigest()


def _qualified(program: Program, name: str) -> str:
    """A name needs no domain if it is a shipped template's, or if only one bundle has it."""
    for exact in (name, f"pipelines.{name}"):
        if exact in program.automations:
            return exact
    found = [known for known in program.automations if known.rpartition(".")[2] == name]
    if len(found) > 1:
        raise Invalid("recipe_unknown", f"{name} could be {' or '.join(found)}; say which")
    if not found:
        known = [known for known, one in program.automations.items() if one.template]
        fix = suggest(name, [*known, *(each.rpartition(".")[2] for each in known)])
        message = f"no installed template is named {name}{fix or '; apply its Bundle'}"
        raise Invalid("recipe_unknown", message)
    return found[0]
