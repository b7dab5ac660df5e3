"""What the checks of several kinds of construct share."""

from collections.abc import Collection
from posixpath import dirname, join, normpath
from typing import TypedDict

from memql.language.annotations import Refuse
from memql.language.checks import access, fields
from memql.language.concepts import Concept, Schema, SourceOrigin
from memql.language.constructs import Construct
from memql.language.diagnostics import suggest
from memql.language.expressions.site import World
from memql.language.names import Declared
from memql.language.syntax import nodes
from memql.language.syntax.parser import clean
from memql.language.syntax.tokens import Token


class Common(TypedDict):
    name: str
    domain: str
    origin: SourceOrigin
    digest: str
    args: Schema
    description: str
    disabled: bool
    server_only: bool
    roles: frozenset[str] | None


def common(world: World, declared: Declared) -> Common:
    """The fields of `Construct`."""
    return Common(
        name=declared.qualified,
        domain=declared.unit.domain,
        origin=declared.unit.origin,
        digest=declared.node.digest,
        args=fields.arguments(declared, world.secret_names),
        description=declared.description,
        disabled=declared.disabled,
        server_only="serverOnly" in declared.notes,
        roles=access.admitted_roles(declared),
    )


def subject_concept(world: World, declared: Declared, anywhere: bool = False) -> Concept | None:
    at = declared.node.subject
    code = "signature_concept_unresolved"
    found = at and world.names.require(declared, at, at.text, code, "concept", anywhere=anywhere)
    return world.concepts[found] if found else None


def check_undeclared(call: nodes.Call, target: Construct, report: Refuse) -> None:
    known = target.args.fields
    for entry in call.arguments:
        if entry.name not in known:
            message = f"{call.name} takes no `{entry.name}`, so this call fails"
            report(entry.at, "call_arguments", message + suggest(entry.name, known))


def left_out(call: nodes.Call, target: Construct) -> str:
    """The required arguments that the call does not give, listed for a message."""
    given = {entry.name for entry in call.arguments}
    required = [field.name for field in target.args.fields.values() if field.required]
    return ", ".join(name for name in required if name not in given)


def one_of(declared: Declared, at: Token, what: str, value: str, allowed: Collection[str]) -> bool:
    if value not in allowed:
        message = f"{what} is one of {', '.join(allowed)}, not `{value}`{suggest(value, allowed)}"
        declared.refuse(at, "annotation_value", message)
    return value in allowed


def choice(
    declared: Declared, annotation: str, allowed: Collection[str], key: str = ""
) -> str | None:
    """The annotation's string, or that of its `key`, if it is there and is one of `allowed`."""
    note = declared.notes.get(annotation)
    value: str | None = None if note is None else note.keys.get(key) if key else note.values[0]
    if note is None or value is None:
        return None
    what = f"`{key}` of @{annotation}" if key else f"@{annotation}"
    return value if one_of(declared, note.at, what, value, allowed) else None


def require(
    declared: Declared, annotation: str, example: str, code: str = "annotation_missing"
) -> None:
    if annotation not in declared.notes:
        declared.refuse(declared.node.at, code, f"add `@{annotation}({example})` above it")


def template(declared: Declared) -> str | None:
    """The text of the file that `@templateFile` names, beside the declaration's own."""
    name, files = declared.notes.value("templateFile"), declared.unit.siblings
    if name is None:
        return None
    for path in (join(dirname(declared.unit.path), name), name):
        if normpath(path) in files:
            return clean(files[normpath(path)])
    message = f"the domain has no file `{name}`{suggest(name, files)}"
    declared.refuse(declared.at("templateFile"), "template_missing", message)
    return None
