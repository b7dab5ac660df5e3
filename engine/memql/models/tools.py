"""The tools that a model is offered on someone's behalf, and the call that each one stands for."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Final, cast
from urllib.parse import parse_qsl, unquote

from memql.effects.settings import Destination
from memql.errors import Forbidden, MemqlError
from memql.language import steps
from memql.language.actors import Actor
from memql.language.constructs import Action, Automation, Builtin, Construct, Logic, Mutation, Query
from memql.language.models import CallHandler, Tool, WebhookHandler
from memql.language.program import Program
from memql.language.schemas import object_schema
from memql.language.scope import Scope
from memql.language.values import MISSING, Payload, is_number, text
from memql.models.prompts import with_defaults
from memql.models.routing import AGENT_ROLE
from memql.models.service import AI
from memql.store import limits
from memql.store.authorization import admit_call
from memql.workflows.call_graph import call_graph, statements
from memql.workflows.ports import admit_by_hand
from memql.workflows.runs import own_name

LONGEST_NAME: Final = 64


@dataclass(frozen=True, slots=True)
class Call:
    kind: steps.CallKind
    target: str
    args: Payload
    page_size: int | None
    """The most items that it gives, however many there are."""


def offered(program: Program, actor: Actor, reads_only: bool) -> dict[str, Tool]:
    """By the name that the model is given. A tool opens nothing that the actor could not call."""
    tools = [tool for tool in program.tools.values() if _is_open(program, tool, actor, reads_only)]
    uses = Counter(own_name(tool.name) for tool in tools)
    names = (own_name(t.name) if uses[own_name(t.name)] == 1 else t.name for t in tools)
    return {
        re.sub(r"[^-A-Za-z0-9_]", "_", name)[-LONGEST_NAME:]: tool
        for name, tool in sorted(zip(names, tools, strict=True), key=lambda pair: pair[0])
    }


def described(name: str, tool: Tool) -> Payload:
    fields = {key: field for key, field in tool.args.fields.items() if not field.injected}
    parameters = object_schema(fields)
    for key, field in fields.items():
        if field.default is not MISSING:
            parameters["properties"][key]["default"] = field.default
            parameters["required"] = [other for other in parameters["required"] if other != key]
    function = {"name": name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}


def arguments(tool: Tool, written: Payload, injected: Payload) -> Payload:
    """What the model wrote for an `@autoInjected` field is dropped."""
    own = {key: injected.get(key) for key, field in tool.args.fields.items() if field.injected}
    args = with_defaults(tool.args, written | own)
    tool.args.validate(args)
    return args


def call_of(program: Program, handler: CallHandler, scope: Scope) -> Call:
    target = program.by_kind[handler.kind][handler.target]
    sizes = [target.page_size if isinstance(target, Query) else None]
    sizes.append(handler.page_size(scope) if handler.page_size else None)
    size = min((max(1, int(one)) for one in sizes if one and is_number(one)), default=None)
    return Call(cast(steps.CallKind, handler.kind), handler.target, handler.arguments(scope), size)


def request_of(
    handler: WebhookHandler, scope: Scope, destinations: Mapping[str, Destination]
) -> tuple[str, Payload]:
    """The capability and its arguments. A model's words may be in the URL, so it is confined."""
    address, _, query = text(handler.url(scope)).partition("?")
    for name, destination in sorted(destinations.items(), key=lambda d: -len(str(d[1].url))):
        base = str(destination.url).rstrip("/")
        if f"{address}/".startswith(f"{base}/"):
            path, given = unquote(address.removeprefix(base)), dict(parse_qsl(query))
            request = {"destination": name, "path": path, "query": given}
            if handler.method == "GET":
                return "http.get", request | {"query": {**scope.args, **given}}
            return "http.request", request | {"method": handler.method, "body": dict(scope.args)}
    message = "a webhook tool's url must be under a destination of MEMQL_EFFECT_DESTINATIONS"
    raise Forbidden("destination_unknown", message)


def target_of(program: Program, tool: Tool) -> Construct | None:
    if isinstance(tool.handler, CallHandler):
        return program.by_kind[tool.handler.kind][tool.handler.target]
    return None


def is_guarded(tool: Tool) -> bool:
    return tool.destructive or tool.requires_confirmation


def admit_direct(construct: Construct, actor: Actor) -> None:
    """Raises unless the actor could call it over HTTP."""
    admit_call(construct, actor)
    if isinstance(construct, Automation):
        admit_by_hand(construct, actor)


def changes_anything(program: Program, construct: Construct) -> bool:
    """On any branch, at any depth."""
    if isinstance(construct, Tool):
        if isinstance(construct.handler, WebhookHandler):
            return construct.handler.method != "GET"
        construct = target_of(program, construct) or construct
    return any(_changes(program, one) for one in call_graph(program, construct))


def _changes(program: Program, construct: Construct) -> bool:
    match construct:
        case Builtin(executor=executor):
            return executor != AI and executor not in limits.READING
        case Action(capability=capability):
            return program.capabilities[capability].side_effect != "read"
        case Automation() | Logic():
            return any(isinstance(step, steps.Publish) for step in statements(construct.body))
    return isinstance(construct, Mutation)


def _is_open(program: Program, tool: Tool, actor: Actor, reads_only: bool) -> bool:
    if tool.handler is None or AGENT_ROLE not in (tool.agent_roles or (AGENT_ROLE,)):
        return False
    if (reads_only or actor.read_only) and changes_anything(program, tool):
        return False
    try:
        admit_call(tool, replace(actor, read_only=False))
        if target := target_of(program, tool):
            admit_direct(target, actor)
    except MemqlError:
        return False
    return True
