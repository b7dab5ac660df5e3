"""`@relationship` and `@belongsTo`: how one concept's rows point at another's."""

from collections.abc import Sequence
from typing import Final

from memql.language import annotations, graphs, ids
from memql.language.checks.common import one_of
from memql.language.concepts import Concept, Relationship
from memql.language.diagnostics import suggest
from memql.language.expressions.inference import field_at
from memql.language.expressions.site import World
from memql.language.names import Declared
from memql.language.syntax import nodes

_CHOICES: Final = {
    "type": ("parent", "owns", "createdBy", "alias", "equals", "contains", "references"),
    "direction": ("outgoing", "incoming"),
    "fieldSource": ("payload", "table"),
}
_COLUMNS: Final = ("id", "createdBy")
_HIERARCHIES: Final = ("parent", "owns", "contains")
_NEEDED_BY_TYPE: Final = {"collection": ("contains",), "reference": ("alias", "equals")}


def read(
    world: World, declared: Declared, written: Sequence[nodes.Annotation]
) -> tuple[Relationship, ...]:
    notes = annotations.read("concept body", written, declared.refuse).all("relationship")
    needed = _NEEDED_BY_TYPE.get(world.concepts[declared].type)
    if needed and not any(note.keys.get("type") in needed for note in notes):
        message = f"this @type needs a @relationship of type {' or '.join(needed)}"
        declared.refuse(declared.at("type"), "relationship_invalid", message)
    return tuple(link for note in notes if (link := _relationship(world, declared, note)))


def _relationship(world: World, declared: Declared, note: annotations.Note) -> Relationship | None:
    keys, at = note.keys, note.at
    if missing := [key for key in ("type", "field", "target", "direction") if key not in keys]:
        declared.refuse(at, "relationship_invalid", f"@relationship needs {'=, '.join(missing)}=")
        return None
    for key, allowed in _CHOICES.items():
        if key in keys and not one_of(declared, at, f"`{key}`", keys[key], allowed):
            return None
    if not ids.CONCEPT_NAME.fullmatch(keys.get("as", "label")):
        declared.refuse(at, "relationship_invalid", '`as` is a lowerCamel label, as in "soldBy"')
    code = "signature_concept_unresolved"
    found = world.names.require(declared, at, keys["target"], code, "concept")
    if found is None:
        return None
    target, outgoing = world.concepts[found], keys["direction"] == "outgoing"
    holder, field = world.concepts[declared] if outgoing else target, keys["field"]
    path = tuple(field.split("."))
    if field not in _COLUMNS and not field_at(holder.schema.fields, path):
        message = f"{holder.name} has no field `{field}`{suggest(field, holder.schema.fields)}"
        (declared.refuse if outgoing else declared.warn)(at, "field_unknown", message)
    return Relationship(keys["type"], path, target.id, outgoing, keys.get("as"))


def check_together(world: World) -> None:
    """What can be judged only once every concept has its relationships."""
    follows: dict[str, list[str]] = {}
    for declared, concept in world.concepts.items():
        for link in concept.relationships:
            for end in {concept.id, link.target}:
                world.links.setdefault(end, []).append((concept, link))
            _refuse_mutual(declared, concept, link, world.by_id[link.target])
        follows[concept.id] = _account_source(declared, concept)
    first = {concept.id: declared for declared, concept in world.concepts.items()}
    for cycle in graphs.cycles(follows):
        declared = first[min(cycle)]
        names = ", ".join(sorted(world.by_id[member].name for member in cycle))
        message = f"`via=` goes round in a circle ({names}): let one hold its own account"
        declared.refuse(declared.at("belongsTo"), "belongs_to_via_cycle", message)


def _refuse_mutual(
    declared: Declared, concept: Concept, link: Relationship, target: Concept
) -> None:
    if link.type not in _HIERARCHIES or not link.outgoing or concept.id >= target.id:
        return
    if any(
        (r.type, r.target, r.outgoing) == (link.type, concept.id, True)
        for r in target.relationships
    ):
        message = f"it and {target.name} each point at the other as `{link.type}`: keep one way"
        declared.refuse(declared.node.at, "relationship_invalid", message)


def _account_source(declared: Declared, concept: Concept) -> list[str]:
    """The concepts whose rows give this one's their account."""
    note = declared.notes.get("belongsTo")
    if note is None:
        return []
    if set(note.keys) not in ({"account"}, {"account", "via"}, {"cluster"}):
        message = '@belongsTo takes `account`, `account, via="<field>"` or `cluster`'
        declared.refuse(note.at, "belongs_to_conflict", message)
        return []
    account = concept.schema.fields.get("accountId")
    if "account" in note.keys and (account is None or account.type.name != "string"):
        message = "@belongsTo(account) keeps the account in a field: declare `accountId string`"
        declared.refuse(note.at, "belongs_to_field", message)
    via = note.keys.get("via")
    sources = [r.target for r in concept.relationships if r.outgoing and ".".join(r.keys) == via]
    if via is not None and not sources:
        message = f"`via=` names the field of an outgoing @relationship, and `{via}` is not one"
        declared.refuse(note.at, "belongs_to_field", message)
    return sources
