"""Shapes: the paths of a row, and of the caller, that a result holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

from memql.language import plans
from memql.language.checks.common import subject_concept
from memql.language.concepts import Concept, Field, Type
from memql.language.diagnostics import suggest
from memql.language.expressions.catalog import ENVELOPE
from memql.language.expressions.inference import field_at
from memql.language.expressions.site import INTRINSICS, World
from memql.language.names import Declared
from memql.language.syntax import nodes


@dataclass(frozen=True, slots=True)
class Projected:
    keys: tuple[str, ...]
    """Into the row or, with `of_actor`, into the actor."""
    field: Field
    of_actor: bool = False

    @property
    def source(self) -> plans.Column | plans.Path | plans.Constant:
        if self.of_actor:
            return plans.Constant(ENVELOPE[self.keys[0]])
        if self.keys[0] in INTRINSICS:
            return plans.Column(cast("plans.Intrinsic", self.keys[0]), self.keys[1:])
        return plans.Path(self.keys)


@dataclass(frozen=True, slots=True)
class Shape:
    concept: Concept | None
    keys: Mapping[str, Projected]


def check(world: World, declared: Declared) -> Shape | None:
    concept, paths = subject_concept(world, declared, anywhere=True), declared.node.all(nodes.Path)
    if "row" not in declared.notes and "actor" not in declared.notes:
        declared.refuse(declared.node.at, "annotation_missing", "add `@row` or `@actor` above it")
    elif not paths and not declared.node.subject:
        message = "an empty shape is a concept's default projection: write `shape <concept> <name>`"
        declared.refuse(declared.node.at, "shape_path", message)
    if declared.refused:
        return None
    keys = _default(concept) if concept and not paths else {}
    for path in paths:
        projected = _projected(declared, concept, path.keys)
        if isinstance(projected, str):
            declared.refuse(path.at, "shape_path", projected)
        elif keys.setdefault(path.keys[-1], projected) is not projected:
            message = f"two paths end in `{path.keys[-1]}`, and so would share a key: keep one"
            declared.refuse(path.at, "key_duplicate", message)
    return None if declared.refused else Shape(concept, keys)


def _default(concept: Concept) -> dict[str, Projected]:
    fields = [INTRINSICS["id"], INTRINSICS["createdAt"], *concept.schema.fields.values()]
    return {field.name: Projected((field.name,), field) for field in fields if not field.internal}


def _projected(
    declared: Declared, concept: Concept | None, keys: tuple[str, ...]
) -> Projected | str:
    """What the path holds, or else what is wrong with it."""
    root, rest, written = keys[0], keys[1:], ".".join(keys)
    if root == "actor":
        if "actor" not in declared.notes:
            return f"`{written}` needs `@actor` above the shape"
        if len(rest) != 1 or rest[0] not in ENVELOPE:
            return f"the actor has no `{'.'.join(rest)}`; it has {', '.join(ENVELOPE)}"
        kind = Type("bool" if rest[0].startswith("is") else "string")
        return Projected(rest, Field(rest[0], kind, required=True), of_actor=True)
    if concept is None or "row" not in declared.notes:
        return f"`{written}` needs `@row` and a concept: `@row shape <concept> <name>`"
    known = concept.schema.fields
    if root == "row" and rest and (field := field_at(INTRINSICS, rest)):
        return Projected(rest, field)
    if field := field_at(known, keys):
        return Projected(keys, field)
    if root in ("row", "payload") and rest:
        return f"write a field without `{root}.`; `row.` is for {', '.join(INTRINSICS)}"
    if root == "include":
        return "a shape includes no other: list the paths"
    hint = f": write `row.{root}`" if root in INTRINSICS else suggest(written, known)
    return f"{concept.name} has no field `{written}`{hint}"
