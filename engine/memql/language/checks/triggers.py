"""`@trigger`: the event, the schedule or the write that starts an automation."""

from datetime import UTC, datetime
from typing import Final, Literal, TypeAlias, cast

import cronsim

from memql.language import ids
from memql.language.annotations import Note
from memql.language.concepts import Concept
from memql.language.constructs import EventTrigger, ScheduleTrigger, WriteTrigger
from memql.language.diagnostics import suggest
from memql.language.expressions.site import World
from memql.language.names import Declared
from memql.language.syntax.tokens import Mistake
from memql.language.topics import UNANNOUNCED, row_topic
from memql.roles import NODE_ROLES

Trigger: TypeAlias = EventTrigger | ScheduleTrigger | WriteTrigger

_ROW_EVENTS: Final = ("created", "updated", "deleted")
_SOURCES: Final = ("event", "on", "schedule", "before")


def read(world: World, declared: Declared) -> tuple[Trigger | None, Concept | None]:
    """The trigger, and the concept whose rows it is about."""
    note = declared.notes.get("trigger")
    if note is None:
        if declared.notes.written.isdisjoint({"trigger", "schedule", "template", "disabled"}):
            message = "nothing starts it: add `@trigger(...)`, or `@template` to run it by name"
            declared.refuse(declared.node.at, "trigger_missing", message)
        return None, None
    if "template" in declared.notes:
        message = "a @template is run by name: remove it, or remove the @trigger"
        declared.refuse(note.at, "trigger_invalid", message)
    try:
        _check_placement(declared, note)
        return _trigger(world, declared, note)
    except Mistake as mistake:
        declared.refuse(mistake.at, mistake.code, mistake.message)
        return None, None


def _trigger(world: World, declared: Declared, note: Note) -> tuple[Trigger, Concept | None]:
    keys = note.keys
    if sum(source in keys for source in _SOURCES) != 1:
        code = "before_write_trigger" if "before" in keys else "trigger_invalid"
        raise Mistake(note.at, code, "a trigger has exactly one of event=, on=, schedule=, before=")
    if "before" in keys:
        return _before_write(world, declared, note)
    name, event = keys.get("concept"), keys.get("event", "").removeprefix("node.")
    is_row_event = keys.get("event") in [f"node.{known}" for known in _ROW_EVENTS]
    if is_row_event != (name is not None):
        message = 'concept= and event="node.created", "node.updated" or "node.deleted" go together'
        raise Mistake(note.at, "trigger_invalid", message)
    if "schedule" in keys:
        return _schedule(declared, note), None
    if "on" in keys:
        name, _, event = keys["on"].rpartition(".")
        if event not in _ROW_EVENTS or not name:
            message = "`on=` takes a concept and created, updated or deleted: `on=book.created`"
            raise Mistake(note.at, "trigger_invalid", message)
    if name is None:
        if not keys["event"].strip():
            raise Mistake(note.at, "trigger_invalid", "event= takes a topic")
        return EventTrigger(keys["event"]), world.by_id.get(keys["event"].rpartition(".")[2])
    concept = _concept(world, declared, note, name)
    _warn_if_unannounced(declared, note, concept, event)
    return EventTrigger(row_topic(event, concept.id if concept else name)), concept


def _concept(world: World, declared: Declared, note: Note, name: str) -> Concept | None:
    """A concept of a bundle that is not here may yet be installed, so naming one only warns."""
    code = "signature_concept_unresolved"
    if not ids.CONCEPT_ID.fullmatch(name):
        found = world.names.require(declared, note.at, name, code, "concept")
        return world.concepts[found] if found else None
    namespace, _, short = name.partition(":")[2].rpartition(":")
    if name not in world.by_id and world.names.why_missing(declared.unit, short, "concept"):
        report = (
            declared.refuse if world.names.namespaces.get(namespace) == "bundle" else declared.warn
        )
        report(note.at, code, f"there is no concept `{name}`{suggest(name, world.by_id)}")
    return world.by_id.get(name)


def _warn_if_unannounced(
    declared: Declared, note: Note, concept: Concept | None, event: str
) -> None:
    if concept and concept.id in UNANNOUNCED and event not in UNANNOUNCED[concept.id]:
        message = f"{concept.id} shows the engine's own records, and nothing fires this trigger: "
        declared.warn(note.at, "trigger_never_fires", message + "query it on a schedule instead")


def _before_write(world: World, declared: Declared, note: Note) -> tuple[WriteTrigger, Concept]:
    before, name = note.keys["before"], note.keys.get("concept")
    concept = _concept(world, declared, note, name) if name else None
    if before not in ("create", "update", "write") or concept is None:
        message = 'before= takes "create", "update" or "write", and a concept= that is declared'
        raise Mistake(note.at, "before_write_trigger", message)
    _warn_if_unannounced(declared, note, concept, before)
    if concept.data_state == "mirror":
        message = (
            f"{concept.name} is a mirror of `{concept.data_origin}`, and stays as that has it: "
            'react with event="node.created" instead'
        )
        raise Mistake(note.at, "before_write_on_mirror", message)
    return WriteTrigger(concept.id, cast("Literal['create', 'update', 'write']", before)), concept


def _check_placement(declared: Declared, note: Note) -> None:
    keys = note.keys
    if "lease" in keys and ("node" not in keys or not keys["lease"].strip()):
        problem = "lease= takes a name, and needs node="
    elif "node" in keys and [source for source in _SOURCES if source in keys] != ["schedule"]:
        problem = "node= places a schedule, so it needs schedule= and no event"
    elif "node" in keys and "template" in declared.notes:
        problem = "node= places a schedule, which a @template does not have"
    elif "node" in keys and keys["node"] not in NODE_ROLES:
        problem = f"node= is one of {', '.join(NODE_ROLES)}{suggest(keys['node'], NODE_ROLES)}"
    else:
        return
    raise Mistake(note.at, "trigger_node_placement", problem)


def _schedule(declared: Declared, note: Note) -> ScheduleTrigger:
    cron = " ".join(note.keys["schedule"].split()).replace("?", "*")
    node = note.keys.get("node")
    try:
        if cron.count(" ") != 5:
            raise cronsim.CronSimError("it must have six fields")
        cronsim.CronSim(cron, datetime(2026, 1, 1, tzinfo=UTC))
    except (cronsim.CronSimError, ValueError) as error:
        message = f'the schedule is not cron with seconds first, like "0 30 2 * * *": {error}'
        raise Mistake(note.at, "trigger_schedule", message) from None
    return ScheduleTrigger(cron, node, node and note.keys.get("lease", f"schedule:{declared.name}"))
