"""Compiles a name, and the members read from it, checking both against what is in reach."""

from collections.abc import Mapping
from typing import Final

from memql.language.concepts import Type
from memql.language.diagnostics import suggest
from memql.language.expressions import catalog
from memql.language.expressions.inference import field_of
from memql.language.expressions.operators import member
from memql.language.expressions.site import ROOTS, Parameter, Site
from memql.language.scope import CONFIG, Condition, Evaluator, Scope
from memql.language.syntax import nodes
from memql.language.values import MISSING, Disclosed, Row, Value

PARTITION: Final = "default"
_EVENT_KEYS: Final = ("topic", "kind", "timestamp", "actor")


def nothing(_: Scope) -> Value:
    """Stands for an expression that was refused, and so never runs."""
    return MISSING


def through(start: Evaluator, keys: tuple[str, ...]) -> Evaluator:
    if not keys:
        return start
    if keys[-1] == "payload":
        return _payload_of(through(start, keys[:-1]))

    def read(scope: Scope) -> Value:
        value = start(scope)
        for key in keys:
            value = member(value, key)
        return value

    return read


def _payload_of(holder: Evaluator) -> Evaluator:
    """Once it is apart from its row, nothing could tell which of its fields to hide."""

    def read(scope: Scope) -> Value:
        row = holder(scope)
        payload, concept = member(row, "payload"), member(row, "concept")
        hidden = isinstance(concept, str) and scope.ambient.hidden_fields(concept)
        return Disclosed(payload, hidden) if hidden and isinstance(payload, dict) else payload

    return read


def passes_row(start: Evaluator, keys: tuple[str, ...]) -> Condition:
    """Whether the way from `start` through `keys` leads into a row."""

    def passes(scope: Scope) -> bool:
        value = start(scope) if keys else None
        for key in keys:
            if isinstance(value, Row):
                return True
            value = member(value, key)
        return False

    return passes


def check_hyphens(site: Site, *parts: nodes.Name | nodes.Member) -> bool:
    for part in parts:
        if "-" in part.name:
            message = f"`{part.name}` reads as one name: to subtract, put spaces around `-`"
            site.refuse(part.at, "name_hyphenated", message)
            return False
    return True


def check_fields(site: Site, holder: Type | None, members: list[nodes.Member]) -> None:
    for hop in members:
        if holder is None:
            return
        found = field_of(holder, hop.name)
        if found is None:
            message = f"there is no field `{hop.name}` here{suggest(hop.name, holder.fields or ())}"
            report = site.refuse if site.position in ("sql", "refine") else site.owner.warn
            report(hop.at, "lower_unknown_field", message)
            return
        enters = hop is not members[-1] and found.type.name in ("object", "map")
        if site.position == "sql" and enters and not found.required and not hop.optional:
            message = f"`{hop.name}` is optional, so step into it with `.?{hop.name}`"
            site.refuse(hop.at, "lower_optional_hop", message)
        holder = found.type


def read(
    site: Site, parameters: Mapping[str, Parameter], root: nodes.Name, members: list[nodes.Member]
) -> Evaluator:
    name, keys = root.name, tuple(hop.name for hop in members)
    if not check_hyphens(site, root, *members):
        return nothing
    if parameter := parameters.get(name):
        check_fields(site, parameter.type, members)
        return through(lambda scope: scope.parameters[parameter], parameter.keys(members))
    if name == "args":
        return _argument(site, root, members, keys)
    if name == "actor":
        return _actor(site, root, members, keys)
    if name == "config":
        if keys and keys[0] not in CONFIG:
            message = f"there is no `config.{keys[0]}`; the keys are {', '.join(CONFIG)}"
            site.refuse(members[0].at, "body_config_unknown", message)
        return through(lambda scope: dict(scope.ambient.config), keys)
    if name in ("now", "partition"):
        return through(catalog.now if name == "now" else lambda _: PARTITION, keys)
    if name == "event" and site.event:
        if keys and keys[0] not in _EVENT_KEYS:
            message = "declare the payload's fields in `args`, and read them as `args.<name>`"
            site.refuse(members[0].at, "body_event_field_retired", message)
        return through(lambda scope: scope.event, keys)
    if site.binding(root):
        return through(lambda scope: scope.names.get(name, MISSING), keys)
    _refuse_unknown(site, parameters, root)
    return nothing


def _argument(
    site: Site, root: nodes.Name, members: list[nodes.Member], keys: tuple[str, ...]
) -> Evaluator:
    if site.args is None and site.position != "alone":
        site.refuse(root.at, "lower_unknown_name", "a spec or a trait cannot read `args`")
    if not keys:
        return lambda scope: dict(scope.args)
    name = keys[0]
    if site.args is not None and name not in site.args:
        hint = suggest(name, site.args) or ": add it to the `args` block"
        site.refuse(members[0].at, "args_undeclared", f"`args.{name}` is not declared{hint}")
    listed = [field.removeprefix("payload.") for field in site.owner.notes.values("eventField")]
    if listed and keys[:2] == ("event", "payload") and keys[2:] and keys[2] not in listed:
        message = f"`{keys[2]}` is read from the event's payload: list it in @eventField"
        site.refuse(members[2].at, "event_field_undeclared", message)
    return through(lambda scope: scope.args.get(name, MISSING), keys[1:])


def _actor(
    site: Site, root: nodes.Name, members: list[nodes.Member], keys: tuple[str, ...]
) -> Evaluator:
    if site.actor == "forbidden":
        message = "a predicate over rows cannot read `actor`: compare with it in the query's filter"
        site.refuse(root.at, "lower_actor_in_row_predicate", message)
    elif site.actor == "undeclared":
        site.refuse(root.at, "actor_undeclared", "this reads `actor`: add `@actor` above it")
    if not keys:
        return catalog.envelope
    if keys[0] not in catalog.ENVELOPE:
        hint = suggest(keys[0], catalog.ENVELOPE) or f"; it has {', '.join(catalog.ENVELOPE)}"
        site.refuse(members[0].at, "actor_field_unknown", f"the actor has no `{keys[0]}`{hint}")
        return nothing
    return through(catalog.ENVELOPE[keys[0]], keys[1:])


def _refuse_unknown(site: Site, parameters: Mapping[str, Parameter], root: nodes.Name) -> None:
    name = root.name
    if name == "steps":
        message = "`steps.x` is retired: read the binding `x` by its name"
        site.refuse(root.at, "body_steps_reference_retired", message)
        return
    holders = [key for key, p in parameters.items() if p.type and name in (p.type.fields or ())]
    if holders:
        hint = f": write `{holders[0]}.{name}`"
    elif name in (site.args or ()):
        hint = f": write `args.{name}`"
    elif name == "event":
        hint = ": only an automation has one, and it can pass it on as `event: event`"
    elif name == "trace":
        hint = ": it is reserved"
    else:
        hint = suggest(name, [*parameters, *site.bound, *ROOTS])
    site.refuse(root.at, site.code("body_unknown_name"), f"`{name}` names nothing here{hint}")
