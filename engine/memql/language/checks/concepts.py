"""Concepts: their ids, fields, origin, retention and hints."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Final

from memql.language import ids
from memql.language.checks import access, fields, relationships
from memql.language.checks.common import choice
from memql.language.concepts import MEMQL, Concept, Field, Retention
from memql.language.diagnostics import suggest
from memql.language.expressions.site import INTRINSICS, World
from memql.language.instants import parse_span
from memql.language.names import Declared
from memql.language.syntax import nodes
from memql.language.values import Payload

_VERSION: Final = re.compile(r"([1-9][0-9]{0,8})(\.(0|[1-9][0-9]*)){2}")
_LONGEST_TTL: Final = timedelta(days=36_500)


def check(world: World, connectors: Collection[str]) -> None:
    """Fills in the world's concepts, all but the `via=` of `@rowAuthz`, which needs their specs."""
    written: dict[Declared, list[nodes.Annotation]] = {}
    for declared in world.names.of_kind("concept"):
        written[declared] = declared.node.all(nodes.Annotation)
        own = _without_relationships(declared.node.all(nodes.Field), written[declared])
        concept = _concept(declared, own, connectors)
        world.concepts[declared] = concept
        world.secret_names.update(n for n, field in concept.schema.fields.items() if field.secret)
    for declared, annotations in written.items():
        links = relationships.read(world, declared, annotations)
        world.add(declared, replace(world.concepts[declared], relationships=links))
    relationships.check_together(world)


def _without_relationships(
    written: Iterable[nodes.Field], moved: list[nodes.Annotation]
) -> list[nodes.Field]:
    """A `@relationship` after a field belongs to the concept."""
    kept = []
    for node in written:
        if node.annotations or node.fields:
            moved += [a for a in node.annotations if a.name == "relationship"]
            own = [a for a in node.annotations if a.name != "relationship"]
            inner = node.fields and _without_relationships(node.fields, moved)
            node = nodes.Field(node.at, node.type, node.required, own, inner)
        kept.append(node)
    return kept


def _concept(declared: Declared, own: list[nodes.Field], connectors: Collection[str]) -> Concept:
    schema = fields.concept_schema(declared, own)
    data_origin, mirrored_to = _origin(declared, connectors)
    return Concept(
        id=_id(declared),
        namespace=declared.unit.namespace,
        name=declared.name,
        domain=declared.unit.domain,
        origin=declared.unit.origin,
        schema=schema,
        description=declared.description,
        type=choice(declared, "type", ("object", "collection", "reference")) or "object",
        data_origin=data_origin,
        mirrored_to=mirrored_to,
        authz=access.row_authz(declared, schema.fields),
        server_written="serverWritten" in declared.notes,
        retention=_retention(declared),
        hints=_hints(declared, schema.fields),
    )


def _id(declared: Declared) -> str:
    namespace, at = declared.unit.namespace, declared.node.at
    if not ids.CONCEPT_NAME.fullmatch(declared.name):
        message = "a concept's name is a lower-case letter, then letters and digits"
        declared.refuse(at, "name_invalid", message)
    if not ids.NAMESPACE.fullmatch(namespace):
        message = (
            f"`{namespace}` cannot be a concept's namespace, which is lower-case letters, digits "
            "and `_`: name one in a namespace.pin beside this file"
        )
        declared.refuse(at, "namespace_invalid", message)
    version = _VERSION.fullmatch(declared.notes.value("version", "1.0.0"))
    if not version:
        message = '@version has three numbers, the first at least 1, as in "1.0.0"'
        declared.refuse(declared.at("version"), "annotation_value", message)
    return f"v{version[1] if version else 1}:{namespace}:{declared.name}"


def _origin(declared: Declared, connectors: Collection[str]) -> tuple[str, tuple[str, ...]]:
    origin = declared.notes.value("origin", MEMQL)
    targets = tuple(dict.fromkeys(declared.notes.values("mirroredTo")))
    if origin != MEMQL and targets:
        message = (
            f"a mirror of `{origin}` cannot also be mirrored, as a concept has one origin: "
            'remove @mirroredTo, or write @origin("memql")'
        )
        declared.refuse(declared.at("mirroredTo"), "mirror_republished", message)
    named = [("mirroredTo", name) for name in targets] if origin == MEMQL else [("origin", origin)]
    for annotation, name in named:
        if name not in connectors:
            served = ", ".join(sorted(connectors)) or "none"
            hint = suggest(name, connectors) or f"; declared so far: {served}"
            fix = "apply a Connector of that name, or offline give its YAML too"
            message = f"no connector is named `{name}`: {fix}{hint}"
            declared.refuse(declared.at(annotation), "connector_not_served", message)
    return origin, targets


def _retention(declared: Declared) -> Retention | None:
    note = declared.notes.get("retention")
    if note is None:
        return None
    ttl = parse_span(note.keys.get("ttl", ""))
    archive = choice(declared, "retention", ("required", "none"), key="archive")
    if ttl is None or not timedelta(seconds=1) <= ttl <= _LONGEST_TTL:
        message = '@retention needs a `ttl` from 1 second to 36500 days, such as "24h" or "30d"'
        declared.refuse(note.at, "annotation_value", message)
        return None
    return Retention(ttl, note.keys.get("keepLatest", True), archive != "none")


def _hints(declared: Declared, known: Mapping[str, Field]) -> Payload:
    hinted = ("displayCard", "composable", "belongsTo")
    hints = {name: dict(note.keys) for name in hinted if (note := declared.notes.get(name))}
    card, composable = hints.get("displayCard"), hints.get("composable", {})
    if card is not None and "primary" not in card:
        message = '@displayCard needs `primary="<field>"`'
        declared.refuse(declared.at("displayCard"), "annotation_value", message)
    if "fields" in composable:
        composable["fields"] = composable["fields"].replace(",", " ").split()
    named = [("displayCard", name) for name in (card or {}).values()]
    for annotation, name in named + [("composable", name) for name in composable.get("fields", ())]:
        if name not in known and name not in INTRINSICS:
            message = f"@{annotation} names `{name}`, which is not a field{suggest(name, known)}"
            declared.refuse(declared.at(annotation), "field_unknown", message)
    return hints
