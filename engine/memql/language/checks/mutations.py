"""Mutations: what their one write block holds, and how that merges with a stored row."""

from collections.abc import Callable, Iterator, Mapping
from typing import Final, Literal

from memql.errors import Invalid
from memql.language.checks import access
from memql.language.checks.common import common, subject_concept
from memql.language.concepts import RESERVED_FIELDS, Concept
from memql.language.constructs import MergeRule, Mutation
from memql.language.diagnostics import suggest
from memql.language.expressions.compiler import compile_payload, compile_plain
from memql.language.expressions.site import Site, World
from memql.language.names import Declared
from memql.language.scope import Evaluator, Scope
from memql.language.syntax import nodes, trees
from memql.language.values import Payload, is_absent, type_name

_LISTS: Final = ("list", "any")
_MERGE_RULES: Final[Mapping[MergeRule, tuple[str | None, tuple[str, ...]]]] = {
    "createOnly": ("insert", ()),
    "noUnset": (None, ()),
    "mergeFields": ("update", ("object", "map", "any")),
    "appendFields": ("update", _LISTS),
    "addToSet": ("update", _LISTS),
    "removeFromSet": ("update", _LISTS),
}
"""The block that each goes with, and the types that it takes. Either may be unrestricted."""
_NOT_PAYLOAD: Final = ("id", "createdAt", "createdBy", "payload")


def check(world: World, declared: Declared) -> tuple[Mutation, list[nodes.Entry]]:
    """Also gives what is written to each field, for the analysis of automation cycles."""
    concept, shared = subject_concept(world, declared), common(world, declared)
    site = Site.of(world, declared, shared["args"].fields)
    verb, entries = _block(declared)
    values = {entry.name: entry.value for entry in entries}
    written = [entry for entry in entries if entry.name not in _NOT_PAYLOAD]
    special = {key: compile_plain(site, values[key]) for key in _NOT_PAYLOAD if key in values}
    if verb == "update" and "id" not in values:
        declared.refuse(declared.node.at, "write_block", "`update` needs an `id:` entry")
    delta, guarded = compile_payload(site, written), []
    if concept:
        guarded = _guarded_fields(declared, concept)
        _check_fields(declared, concept, written, guarded)
        if verb == "update" and "id" in values:
            access.check_user_scope(declared, concept, values["id"], values.values())
    mutation = Mutation(
        **shared,
        concept=concept.id if concept else "",
        verb=verb,
        delta=_overlay(special["payload"], delta, guarded) if "payload" in special else delta,
        id=special.get("id"),
        created_at=special.get("createdAt"),
        merge=_merge_rules(declared, concept, verb, values) if concept else {},
        scrub_pii="scrubPii" in declared.notes,
    )
    return mutation, written


def _block(declared: Declared) -> tuple[Literal["insert", "update"], list[nodes.Entry]]:
    blocks = declared.node.all(nodes.Write)
    verbs = [block for block in blocks if block.at.text in ("insert", "update")]
    if not blocks or (verbs and len(blocks) > 1):
        message = "a mutation holds exactly one `insert` or `update`, with any `accept` inside it"
        declared.refuse(blocks[1].at if blocks else declared.node.at, "write_block", message)
    parts = verbs[0].entries if verbs else blocks
    loose = [part for part in parts if not isinstance(part, nodes.Write)]
    if loose and len(loose) < len(parts):
        message = "beside `accept` or `stamp` there are no loose entries: move this into `stamp`"
        declared.refuse(loose[0].at, "write_block", message)
    entries: dict[str, nodes.Entry] = {}
    for part in parts:
        for entry in _entries(declared, part):
            if entries.setdefault(entry.name, entry) is not entry:
                declared.refuse(entry.at, "key_duplicate", f"`{entry.name}` is written twice")
    return "update" if verbs and verbs[0].at.text == "update" else "insert", [*entries.values()]


def _entries(
    declared: Declared, part: nodes.Entry | nodes.Path | nodes.Write, block: str = ""
) -> Iterator[nodes.Entry]:
    match part:
        case nodes.Entry() if block != "accept":
            yield part
        case nodes.Path(keys=[name]) if block == "accept":
            yield _from_argument(part, name)
        case nodes.Path(keys=["args", name]) if block != "accept":
            yield _from_argument(part, name)
        case nodes.Write() if not block and part.at.text in ("accept", "stamp"):
            for inner in part.entries:
                yield from _entries(declared, inner, part.at.text)
        case _:
            wanted = "an argument's name" if block == "accept" else "`key: value` or `args.key`"
            declared.refuse(part.at, "write_block", f"expected {wanted} here")


def _from_argument(path: nodes.Path, name: str) -> nodes.Entry:
    return nodes.Entry(
        path.at, name, nodes.Member(path.at, nodes.Name(path.at, "args"), name, False)
    )


def _guarded_fields(declared: Declared, concept: Concept) -> list[str]:
    """Those that a caller may not supply. Where only the engine can call, there are none."""
    if "serverOnly" in declared.notes or concept.server_written:
        return []
    return [name for name, f in concept.schema.fields.items() if f.internal or f.server_set]


def _check_fields(
    declared: Declared, concept: Concept, written: list[nodes.Entry], guarded: list[str]
) -> None:
    for entry in written:
        name, known = entry.name, concept.schema.fields
        if name.lower() in RESERVED_FIELDS:
            declared.refuse(entry.at, "field_reserved", f"`{name}` is the engine's to write")
        elif name not in known:
            message = f"{concept.name} has no field `{name}`, so writing it fails"
            declared.warn(entry.at, "field_unknown", message + suggest(name, known))
        elif name in guarded and _passes_argument(entry.value):
            message = f"`{name}` is @internal or @serverSet, so no argument may supply it"
            declared.refuse(entry.at, "field_not_writable", message)


def _passes_argument(expr: nodes.Expr) -> bool:
    match expr:
        case nodes.Infix(operators=["??", *_]):
            return any(map(_passes_argument, expr.operands))
        case nodes.Ternary():
            return _passes_argument(expr.then) or _passes_argument(expr.otherwise)
    return trees.dotted(expr)[:1] == ("args",)


def _overlay(
    spread: Evaluator, entries: Callable[[Scope], Payload], guarded: list[str]
) -> Callable[[Scope], Payload]:
    def delta(scope: Scope) -> Payload:
        base, own = spread(scope), entries(scope)
        if is_absent(base):
            return own
        if not isinstance(base, dict):
            message = f"the payload must be an object, not {type_name(base)}"
            raise Invalid("field_invalid", message, field="payload")
        for name in () if scope.actor and scope.actor.internal else guarded:
            if name in base and name not in own:
                message = f"field {name} is set by the server: leave it out"
                raise Invalid("field_not_writable", message, field=name)
        return base | own

    return delta


def _merge_rules(
    declared: Declared, concept: Concept, verb: str, values: Mapping[str, nodes.Expr]
) -> dict[MergeRule, tuple[str, ...]]:
    if "scrubPii" in declared.notes and verb != "update":
        declared.refuse(
            declared.at("scrubPii"), "write_annotation_verb", "@scrubPii needs `update`"
        )
    rules = {rule: names for rule in _MERGE_RULES if (names := declared.notes.values(rule))}
    list_verbs: dict[str, str] = {}
    for rule, names in rules.items():
        at, (only, types) = declared.at(rule), _MERGE_RULES[rule]
        if only not in (None, verb):
            declared.refuse(at, "write_annotation_verb", f"@{rule} needs `{only}`, not `{verb}`")
        for name in names:
            field = concept.schema.fields.get(name)
            if field is None:
                hint = suggest(name, concept.schema.fields)
                code, problem = "undeclared_field", f"is no top-level field of {concept.name}{hint}"
            elif types and field.type.name not in types:
                code, problem = "field_type", f"is of type {field.type.name}, not {types[0]}"
            elif name not in values and "payload" not in values:
                code, problem = "unwritten_field", "this mutation never writes"
            elif types is _LISTS and list_verbs.setdefault(name, rule) != rule:
                code, problem = "conflict", f"@{list_verbs[name]} names too"
            else:
                continue
            declared.refuse(
                at, f"write_annotation_{code}", f"@{rule} names `{name}`, which {problem}"
            )
    return {rule: tuple(dict.fromkeys(names)) for rule, names in rules.items()}
