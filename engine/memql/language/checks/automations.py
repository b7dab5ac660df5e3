"""Logic and automations: what surrounds their statements."""

from dataclasses import dataclass
from posixpath import basename
from typing import Any, Final, Literal, cast

from memql.language.checks import triggers
from memql.language.checks.bindings import refuse_hyphen
from memql.language.checks.bodies import Body
from memql.language.checks.common import common
from memql.language.constructs import (
    Automation,
    EventTrigger,
    Logic,
    Mode,
    Precondition,
    WriteTrigger,
)
from memql.language.expressions.compiler import compile_condition, compile_test, is_row_lambda
from memql.language.expressions.site import Site, World, row_of
from memql.language.names import Declared
from memql.language.syntax import nodes, trees
from memql.language.values import text

MAX_LOOP_DEPTH: Final = 16

_QUEUE_LENGTH: Final = 10
_JOURNAL_CONCEPTS: Final = ("v1:work:run", "v1:work:step")
_OPPOSITES: Final = {"==": "!=", "!=": "=="}


@dataclass(frozen=True, slots=True)
class Workflow:
    """A compiled logic or automation, with what the checks of the whole program need of it."""

    construct: Logic | Automation
    body: Body
    filter: nodes.Lambda | None = None


def check_logic(world: World, declared: Declared) -> Workflow:
    shared = common(world, declared)
    refuse_hyphen(declared, declared.node.at)
    statements = declared.node.all(nodes.Statement)
    if not statements or not isinstance(statements[-1].form, nodes.Return):
        at = statements[-1].form.at if statements else declared.node.at
        declared.refuse(at, "body_logic_return", "a logic ends with a `return`, outside any block")
    body = Body(Site.of(world, declared, shared["args"].fields))
    return Workflow(Logic(**shared, body=body.steps), body)


def check_automation(world: World, declared: Declared) -> Workflow:
    shared, at = common(world, declared), declared.node.at
    refuse_hyphen(declared, at)
    if basename(declared.unit.path) != "automations.memql":
        declared.refuse(at, "construct_misplaced", "move it to automations.memql")
    if not declared.node.all(nodes.Statement):
        declared.refuse(at, "body_empty", "an automation has at least one statement")
    trigger, concept = triggers.read(world, declared)
    note = declared.notes.get("trigger")
    before_write = bool(note and "before" in note.keys)
    site = Site.of(world, declared, shared["args"].fields)
    site.event = True
    body, function = Body(site, before_write, concept), _filter(site, trigger)
    automation = Automation(
        **shared,
        body=body.steps,
        trigger=trigger,
        template="template" in declared.notes,
        filter=compile_test(site.at("filter"), function, row_of(concept)) if function else None,
        preconditions=_preconditions(site.at("body"), before_write),
        mode=_mode(declared),
        max_depth=_loop(site, trigger, function),
        journal=_journal(declared, trigger),
    )
    return Workflow(automation, body, function)


def _filter(site: Site, trigger: triggers.Trigger | None) -> nodes.Lambda | None:
    declared = site.owner
    note = declared.notes.get("trigger")
    written = [*declared.notes.values("filter")]
    written += [note.keys["filter"]] if note and "filter" in note.keys else []
    if not written:
        return None
    function, at = written[0], written[-1].at
    if written[1:]:
        declared.refuse(at, "annotation_repeated", "@filter and `filter=` are one thing: keep one")
    if not isinstance(trigger, EventTrigger | WriteTrigger) and not declared.refused:
        declared.refuse(at, "trigger_invalid", "a filter needs an event, or a write, to look at")
    if not isinstance(function, nodes.Lambda):
        declared.refuse(at, "retired_filter_annotation", "`filter=` takes a lambda: `row => ...`")
        return None
    return function if is_row_lambda(site, function) else None


def _preconditions(site: Site, before_write: bool) -> tuple[Precondition, ...]:
    declared, found = site.owner, dict[str, Precondition]()
    for section in declared.node.all(nodes.Section):
        name, entries = section.at.text, {entry.name: entry.value for entry in section.entries}
        keys_fit = {"check"} <= entries.keys() <= {"check", "literal", "description"}
        if name in found or not keys_fit or len(entries) < len(section.entries):
            message = (
                "a precondition has a name of its own and a `check:`, "
                "and may have one `literal:` and one `description:`"
            )
            declared.refuse(section.at, "precondition_invalid", message)
            continue
        if before_write:
            message = "a before-write body has no preconditions: use @filter"
            declared.refuse(section.at, "precondition_invalid", message)
        check = entries.pop("check")
        labels = {key: _label(value) for key, value in entries.items()}
        found[name] = Precondition(
            name, compile_condition(site, check), trees.spell(check), **labels
        )
    return tuple(found.values())


def _label(expr: nodes.Expr) -> str:
    return text(expr.value) if isinstance(expr, nodes.Literal) else trees.spell(expr)


def _mode(declared: Declared) -> Mode:
    note = declared.notes.get("mode")
    if note is None:
        return Mode()
    names, most = [key for key in note.keys if key != "max"], note.keys.get("max")
    if len(names) != 1:
        problem = "takes exactly one of single, queued, restart and parallel"
    elif most is not None and names[0] in ("single", "restart"):
        problem = f"takes no `max` with `{names[0]}`"
    elif most is not None and not (isinstance(most, int) and most >= 1):
        problem = "takes a whole `max` of at least 1"
    else:
        default = _QUEUE_LENGTH if names == ["queued"] else None
        return Mode(cast("Any", names[0]), int(most) if most else default)
    declared.refuse(note.at, "mode_invalid", f"@mode {problem}")
    return Mode()


def _journal(
    declared: Declared, trigger: triggers.Trigger | None
) -> Literal["required", "onWrite"] | None:
    if "journalRequired" not in declared.notes:
        return "onWrite" if "journalOnWrite" in declared.notes else None
    if "journalOnWrite" in declared.notes:
        problem = "@journalOnWrite"
    elif isinstance(trigger, WriteTrigger):
        problem = "a before-write body, which has no run"
    elif isinstance(trigger, EventTrigger) and trigger.topic.endswith(_JOURNAL_CONCEPTS):
        problem = "a trigger on the journal's own rows"
    else:
        return "required"
    message = f"@journalRequired does not go with {problem}"
    declared.refuse(declared.at("journalRequired"), "journal_conflict", message)
    return None


def _loop(
    site: Site, trigger: triggers.Trigger | None, function: nodes.Lambda | None
) -> int | None:
    declared, note = site.owner, site.owner.notes.get("loop")
    if note is None:
        return None
    if not isinstance(trigger, EventTrigger):
        message = "@loop permits a cycle of events, so it needs an event trigger"
        declared.refuse(note.at, "loop_not_event_triggered", message)
    depth = note.keys.get("maxDepth", 0)
    if not isinstance(depth, int) or not 1 <= depth <= MAX_LOOP_DEPTH:
        message = f"@loop needs a `maxDepth` from 1 to {MAX_LOOP_DEPTH}"
        declared.refuse(note.at, "loop_max_depth_range", message)
    until = note.keys.get("until")
    if not isinstance(until, nodes.Lambda) or len(until.parameters) != 1:
        declared.refuse(note.at, "loop_until_form", "@loop needs `until=row => ...`")
    elif isinstance(trigger, EventTrigger) and is_row_lambda(site, until):
        compile_test(site.at("filter"), until, row_of(None))
        _check_until_stops(declared, until, function)
    return int(depth)


def _check_until_stops(declared: Declared, until: nodes.Lambda, test: nodes.Lambda | None) -> None:
    held = {trees.spell(p, test.parameters[0]) for p in _joined(test.body, "&&")} if test else set()

    def is_negated(expr: nodes.Expr) -> bool:
        return any(trees.spell(form, until.parameters[0]) in held for form in _negations(expr))

    if not is_negated(until.body) and not all(map(is_negated, _joined(until.body, "||"))):
        needed = trees.spell(_negations(until.body)[-1], until.parameters[0])
        message = f"nothing ends the loop: join `{needed}` to its @filter with `&&`"
        declared.refuse(until.at, "loop_until_not_in_filter", message)


def _joined(expr: nodes.Expr, symbol: str) -> list[nodes.Expr]:
    if isinstance(expr, nodes.Infix) and expr.operators[0] == symbol:
        return [part for operand in expr.operands for part in _joined(operand, symbol)]
    return [expr]


def _negations(expr: nodes.Expr) -> list[nodes.Expr]:
    """The ways to write `!expr`, the plainest last."""
    forms: list[nodes.Expr] = [nodes.Prefix(expr.at, "!", expr)]
    if isinstance(expr, nodes.Prefix) and expr.operator == "!":
        forms.append(expr.operand)
    if isinstance(expr, nodes.Infix) and (opposite := _OPPOSITES.get(expr.operators[0])):
        forms += [nodes.Infix(expr.at, [opposite], expr.operands[::way]) for way in (-1, 1)]
    return forms
