"""Tools and prompts: what a model is offered, and what it is asked."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Final

from memql.errors import Invalid
from memql.language import templates
from memql.language.annotations import Note
from memql.language.checks import access
from memql.language.checks.common import choice, common, one_of, require, template
from memql.language.concepts import Field
from memql.language.diagnostics import suggest
from memql.language.expressions.compiler import compile_payload, compile_value
from memql.language.expressions.site import Site, World
from memql.language.models import LEVELS, CallHandler, Prompt, Tool, WebhookHandler
from memql.language.names import Declared
from memql.language.scope import Scope
from memql.language.syntax import nodes
from memql.language.syntax.parser import parse_expression
from memql.language.values import Payload

_NEEDS: Final = {"function": "name", "query": "query", "webhook": "url", "delegate": "type"}
_CALLABLE: Final = ("builtin", "query", "mutation", "logic", "automation")
_METHODS: Final = ("GET", "POST", "PUT", "PATCH", "DELETE")
_AGENT_ROLES: Final = ("assistant", "specialist")
_QUOTE_TWICE: Final = '; a fixed address is quoted twice, as in "\\"https://...\\""'
_ACTION: Final = re.compile(r"\{\{((?:(?!\{\{).)*?)\}\}", re.DOTALL)
_QUOTED: Final = re.compile(r'"(?:[^"\\]|\\.)*"|`[^`]*`|/\*.*\*/', re.DOTALL)
_VARIABLE: Final = re.compile(r"(?<![\w).$])(\$?)\.([^\W\d]\w*)")


def check_tool(world: World, declared: Declared) -> Tool:
    shared, notes = common(world, declared), declared.notes
    require(declared, "handler", 'type="function", name="..."')
    agent_roles = notes.values("requiresAgentRole")
    for role in agent_roles:
        one_of(declared, declared.at("requiresAgentRole"), "an agent's role", role, _AGENT_ROLES)
    if allowed := notes.get("allowedRoles"):
        message = "replace @allowedRoles with @requiresAgentRole or @requiresRank"
        declared.warn(allowed.at, "deprecated_allowed_roles", message)
        agent_roles += tuple(role for role in allowed.values if role in _AGENT_ROLES)
        people = [role for role in allowed.values if role not in _AGENT_ROLES]
        if known := frozenset(r for r in people if access.is_role(declared, allowed.at, r)):
            shared["roles"] = known if shared["roles"] is None else known & shared["roles"]
    note = notes.get("handler")
    return Tool(
        **shared,
        handler=_handler(world, declared, note, shared["args"].fields) if note else None,
        agent_roles=agent_roles,
        execution_time=notes.value("executionTime"),
        destructive="destructive" in notes,
        requires_confirmation="requiresConfirmation" in notes,
    )


def _handler(
    world: World, declared: Declared, note: Note, fields: Mapping[str, Field]
) -> CallHandler | WebhookHandler | None:
    kind = note.keys.get("type", "")
    if not one_of(declared, note.at, "`type` of @handler", kind, _NEEDS) or kind == "delegate":
        return None
    source = note.keys.get(_NEEDS[kind], "")
    if not source.strip():
        declared.refuse(note.at, "tool_handler", f"a {kind} handler needs `{_NEEDS[kind]}=`")
        return None
    if kind == "function":
        target = world.names.require(
            declared, note.at, source, "tool_handler", *_CALLABLE, anywhere=True
        )
        return _calling(target, lambda scope: dict(scope.args))

    def refuse(_: object, code: str, message: str) -> None:
        declared.refuse(note.at, code, f"in `{_NEEDS[kind]}=`, {message}")

    expr, site = parse_expression(source), Site(world, declared, refuse, args=fields)
    if isinstance(expr, list):
        refuse(note.at, expr[0].code, expr[0].message + (_QUOTE_TWICE if kind == "webhook" else ""))
        return None
    if kind == "query":
        return _call_handler(site, note, expr)
    method = note.keys.get("method", "POST").upper()
    one_of(declared, note.at, "`method` of @handler", method, _METHODS)
    return WebhookHandler(compile_value(site, expr), method)


def _calling(target: Declared | None, arguments: Callable[[Scope], Payload]) -> CallHandler | None:
    return CallHandler(target.kind, target.qualified, arguments) if target else None


def _call_handler(site: Site, note: Note, expr: nodes.Expr) -> CallHandler | None:
    match expr:
        case nodes.Function(name="paginate", arguments=[nodes.Call() as call, size]):
            handler = _call_handler(site, note, call)
            return handler and replace(handler, page_size=compile_value(site, size))
        case nodes.Call(at=kind) if kind.text in _CALLABLE:
            names = site.world.names
            target = names.require(
                site.owner, note.at, expr.name, "tool_handler", kind.text, anywhere=True
            )
            return _calling(target, compile_payload(site, expr.arguments))
    site.refuse(note.at, "tool_handler", "write one call, such as `query books(tag: args.tag)`")
    return None


def check_prompt(world: World, declared: Declared) -> Prompt:
    shared, text = common(world, declared), template(declared) or ""
    require(declared, "level", '"fast"', code="prompt_level_missing")
    fields = shared["args"].fields
    for name in _root_variables(text):
        if name not in fields:
            message = f"its template reads `.{name}`, which is not a field{suggest(name, fields)}"
            declared.refuse(declared.at("templateFile"), "field_unknown", message)
    try:
        templates.parse(text)
    except Invalid as error:  # Go's templates allow more, so the edition loads it
        declared.warn(declared.at("templateFile"), error.code, f"it cannot run: {error.message}")
    provider = declared.notes.value("defaultProvider")
    if provider is not None and not world.names.everywhere("provider", provider):
        why = world.names.why_missing(declared.unit, provider, "provider")
        if why:
            declared.refuse(declared.at("defaultProvider"), "provider_unknown", why)
    level = choice(declared, "level", LEVELS) or ""
    return Prompt(**shared, level=level, template=text, default_provider=provider)


def _root_variables(text: str) -> Iterator[str]:
    """What a Go template reads from its data. In `range` and `with`, the dot is not the data."""
    moved_dot = [False]
    for action in _ACTION.finditer(text):
        code = _QUOTED.sub("", action[1]).strip("- \t\n")
        word = code.split(maxsplit=1)[0] if code else ""
        if word in ("end", "else") and len(moved_dot) > 1:
            moved_dot.pop()
        yield from (name for root, name in _VARIABLE.findall(code) if root or not moved_dot[-1])
        if word in ("range", "with", "define", "block", "if", "else"):
            moved_dot.append(moved_dot[-1] or word not in ("if", "else"))
