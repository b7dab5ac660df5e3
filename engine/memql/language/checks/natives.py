"""Builtins, capabilities and actions: the declarations that reach code outside the language."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Final, cast

from memql.language.checks.common import check_undeclared, choice, common, left_out, require
from memql.language.concepts import Schema
from memql.language.constructs import Action, Builtin, Capability
from memql.language.diagnostics import suggest
from memql.language.expressions.compiler import compile_payload
from memql.language.expressions.site import Site, World
from memql.language.names import Declared
from memql.language.syntax import nodes, trees
from memql.language.values import Payload

_FAMILIES: Final = ("fs", "shell", "http", "integration", "mcp")
_CLASSES: Final = {
    "read": re.compile(r"fs\.(read.*|list|stat|exists|glob)|http\.(get|head|options)"),
    "write": re.compile(
        r"fs\.(write.*|append|copy|move|rename|remove|delete|truncate|mkdir|rmdir|chmod)"
        r"|http\.(post|put|patch|delete)"
    ),
    "exec": re.compile(r"(shell|mcp)\..*"),
}
"""The verbs whose name gives their class. A read is repeated freely, so none may pass for one."""
_PROFILES: Final = (
    *("none", "object", "stringOrObject"),
    *("optionalObject", "optionalString", "optionalStringOrObject"),
)


def check_builtins(world: World) -> dict[Declared, Builtin]:
    """An executor exists if a core builtin names it. Core domains come first."""
    builtins: dict[Declared, Builtin] = {}
    native: dict[str, Builtin] = {}
    for declared in world.names.of_kind("builtin"):
        choice(declared, "args", _PROFILES, key="profile")
        builtin = Builtin(**common(world, declared), executor=declared.notes.value("executor", ""))
        if not declared.disabled:
            require(declared, "executor", '"..."')
            if builtin.origin == "core":
                native.setdefault(builtin.executor, builtin)
            elif builtin.executor in native:
                builtin = _no_looser(builtin, native[builtin.executor])
            elif note := declared.notes.get("executor"):
                message = f"there is no executor `{builtin.executor}`"
                declared.refuse(
                    note.at, "executor_unknown", message + suggest(builtin.executor, native)
                )
        builtins[declared] = builtin
    return builtins


def _no_looser(builtin: Builtin, core: Builtin) -> Builtin:
    """A second name for an executor keeps the gates and the arguments that it was written for."""

    def validate(arguments: Payload) -> None:
        builtin.args.validate(arguments)
        core.args.validate(arguments)

    gates = [roles for roles in (builtin.roles, core.roles) if roles is not None]
    roles = frozenset.intersection(*gates) if gates else None
    return replace(builtin, args=Schema(builtin.args.fields, validate), roles=roles)


def check_capabilities(world: World) -> dict[str, Capability]:
    """Where a core domain declares a verb, that is its native class, and the one that stands."""
    capabilities: dict[str, Capability] = {}
    for declared in world.names.of_kind("capability"):
        family, _, verb = declared.name.partition(".")
        if family not in _FAMILIES or not verb:
            message = f"a capability is named `<family>.<verb>`, under {', '.join(_FAMILIES)}"
            declared.refuse(declared.node.at, "name_invalid", message)
        require(declared, "sideEffect", '"write"')
        written = choice(declared, "sideEffect", _CLASSES)
        core = capabilities.get(declared.name)
        by_name = (effect for effect, verbs in _CLASSES.items() if verbs.fullmatch(declared.name))
        native = core.side_effect if core else next(by_name, None)
        if written and native and written != native:
            message = f'its native class is `{native}`: write @sideEffect("{native}")'
            declared.refuse(declared.at("sideEffect"), "side_effect_mismatch", message)
        capability = Capability(
            **common(world, declared), side_effect=cast("Any", written or "exec")
        )
        if not declared.disabled:
            capabilities.setdefault(declared.name, capability)
    return capabilities


def check_action(
    world: World, declared: Declared, capabilities: Mapping[str, Capability]
) -> Action:
    shared, calls = common(world, declared), declared.node.all(nodes.Call)
    if len(calls) != 1:
        at = calls[1].at if calls else declared.node.at
        declared.refuse(at, "action_body", "an action is exactly one `capability name(...)` call")
    entries = calls[0].arguments if calls else ()
    for entry in entries:
        if not _is_plain(entry.value):
            message = "an action passes literals and `args.x`: compute the value in its caller"
            declared.refuse(entry.value.at, "action_body", message)
    return Action(
        **shared,
        capability=_capability(world, declared, calls[0], capabilities) if calls else "",
        arguments=compile_payload(Site.of(world, declared, shared["args"].fields), entries),
    )


def _is_plain(expr: nodes.Expr) -> bool:
    if isinstance(expr, nodes.List | nodes.Map):
        return all(map(_is_plain, trees.children(expr)))
    return isinstance(expr, nodes.Literal) or trees.dotted(expr)[:1] == ("args",)


def _capability(
    world: World, declared: Declared, call: nodes.Call, capabilities: Mapping[str, Capability]
) -> str:
    found = world.names.find(declared.unit, call.name, "capability")
    verb = found.name if found else call.name
    capability = capabilities.get(verb)
    if capability is None or (found and found.disabled):
        why = world.names.why_missing(declared.unit, verb, "capability")
        if world.names.everywhere("capability", verb):
            why = f"capability {verb} is disabled"
        elif full := next((name for name in capabilities if name.endswith(f".{verb}")), None):
            why = f"add `use capabilities.{full.removesuffix(verb)}{{ {verb} }}` at the top"
        if why:
            declared.refuse(call.at, "capability_unknown", why)
        return verb
    # A script or an MCP tool takes what it likes in the edition, so such an action still loads.
    report = declared.warn if verb.startswith(("shell.", "mcp.")) else declared.refuse
    check_undeclared(call, capability, report)
    if missing := left_out(call, capability):
        declared.refuse(call.at, "action_body", f"{verb} also needs: {missing}")
    return verb
