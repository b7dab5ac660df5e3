"""Field declarations: those of a concept, and the arguments of anything that is called."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Final, cast

from memql.errors import Invalid
from memql.language import annotations, validation
from memql.language.annotations import Notes
from memql.language.concepts import RESERVED_FIELDS, Field, Schema, Type, TypeName
from memql.language.diagnostics import suggest
from memql.language.names import Declared
from memql.language.syntax import nodes
from memql.language.values import MISSING, Value, parse_json, text

_NAMED_TYPES: Final = ("string", "bool", "int", "float", "datetime", "any", "object")
_SYNONYMS: Final = {"boolean": "bool", "integer": "int", "number": "float"}
_RESERVED_ARGUMENTS: Final = ("now", "actor", "partition", "config", "trace")
_TEXTUAL: Final = ("string", "enum", "datetime", "any")
_NUMERIC: Final = ("int", "float", "any")
_CONSTRAINTS: Final = {
    "minimum": ("minimum", _NUMERIC),
    "maximum": ("maximum", _NUMERIC),
    "minLength": ("min_length", _TEXTUAL),
    "maxLength": ("max_length", _TEXTUAL),
    "pattern": ("pattern", _TEXTUAL),
}
"""From each annotation to the attribute that it sets and the types that can carry it."""


def concept_schema(declared: Declared, written: Sequence[nodes.Field]) -> Schema:
    for node in written:
        if node.at.text.lower() in RESERVED_FIELDS:
            message = f"`{node.at.text}` is reserved for the engine: give the field another name"
            declared.refuse(node.at, "field_reserved", message)
    fields = _Reader(declared, "concept field").block(written)
    return validation.schema(declared.name, fields, "field")


def arguments(declared: Declared, secret_names: Collection[str]) -> Schema:
    """Those of the `args` block or, for a builtin, a prompt or a tool, of the body."""
    blocks = declared.node.all(nodes.Args)
    for extra in blocks[1:]:
        code = "query_clause_duplicate" if declared.kind == "query" else "syntax_error"
        declared.refuse(extra.at, code, "there is more than one `args` block: join them")
    written = [node for block in blocks for node in block.fields]
    for node in written:
        if node.at.text in _RESERVED_ARGUMENTS:
            message = f"`{node.at.text}` is a root of every expression: rename the argument"
            declared.refuse(node.at, "argument_reserved", message)
    place = "args field" if blocks else f"{declared.kind} field"
    fields = _Reader(declared, place).block(written or declared.node.all(nodes.Field))
    for name in fields:
        if name in secret_names:
            fields[name] = replace(fields[name], secret=True)
    return validation.schema(declared.name, fields, "argument")


@dataclass(frozen=True, slots=True)
class _Reader:
    declared: Declared
    place: str
    nested: bool = False

    @property
    def stored(self) -> bool:
        return self.place == "concept field"

    def block(self, written: Sequence[nodes.Field]) -> dict[str, Field]:
        fields: dict[str, Field] = {}
        for node in written:
            if node.at.text in fields:
                message = f"`{node.at.text}` is declared twice: keep one"
                self.declared.refuse(node.at, "field_duplicate", message)
            fields[node.at.text] = self._field(node)
        for node in written:
            self._check_discriminator(node, fields)
        return fields

    def _field(self, node: nodes.Field) -> Field:
        notes = annotations.read(self.place, node.annotations, self.declared.refuse)
        if self.nested and (guard := notes.get("internal") or notes.get("serverSet")):
            message = f"{guard.at.text} guards a whole top-level field: move it there"
            self.declared.refuse(guard.at, "unsupported", message)
        field = Field(
            node.at.text,
            self._type(node, node.type, notes, depth=0),
            required=node.required or "required" in notes,
            description=node.at.doc or notes.value("description", ""),
            internal="internal" in notes,
            server_set="serverSet" in notes,
            pii="pii" in notes,
            secret="secret" in notes,
            injected="autoInjected" in notes,
        )
        return replace(field, default=self._default(field, notes)) if "default" in notes else field

    def _type(self, node: nodes.Field, written: nodes.Type, notes: Notes, depth: int) -> Type:
        """The field's annotations and block describe its innermost element."""
        if written.element is None:
            innermost = self._with_block(node, self._named(written), notes)
            return self._constrained(innermost, notes, depth) if notes.by_name else innermost
        if written.name == "array":
            self.declared.warn(written.at, "deprecated_array_type", "write `[]T` for `array(T)`")
        element = self._type(node, written.element, notes, depth + 1)
        return Type("map" if written.name == "map" else "list", element)

    def _named(self, written: nodes.Type) -> Type:
        name = written.name
        if name in _NAMED_TYPES or written.choices:
            return Type(cast("TypeName", name), choices=written.choices)
        if name == "array":
            return Type("list")
        if name in _SYNONYMS and not self.stored:
            return Type(cast("TypeName", _SYNONYMS[name]))
        hint = suggest(_SYNONYMS.get(name, name), _NAMED_TYPES)
        hint = hint or f"; the types are {', '.join(_NAMED_TYPES)}, enum(...), []T and map[string]T"
        self.declared.refuse(written.at, "type_unknown", f"`{name}` is not a type here{hint}")
        return Type("any")

    def _with_block(self, node: nodes.Field, declared: Type, notes: Notes) -> Type:
        variant = notes.get("variant")
        if node.fields is None and not variant and "open" not in notes:
            return declared
        if declared.name != "object" or self.place not in ("concept field", "tool field"):
            message = "a block of fields, @open and @variant are for a concept's `object` fields"
            self.declared.refuse(node.at, "field_block", message)
            return declared
        inner = replace(self, nested=True)
        if not variant:
            fields = None if node.fields is None else inner.block(node.fields)
            return Type("object", fields=fields, open="open" in notes)
        if not node.fields or any(branch.fields is None for branch in node.fields):
            message = "@variant is followed by a block for each value, as in `{ card { ... } }`"
            self.declared.refuse(variant.at, "field_block", message)
        variants = {name: field.type for name, field in inner.block(node.fields or ()).items()}
        return Type("object", discriminator=variant.keys["discriminator"], variants=variants)

    def _check_discriminator(self, node: nodes.Field, siblings: dict[str, Field]) -> None:
        key = siblings[node.at.text].type.discriminator
        if key is not None and key not in siblings:
            message = f"no field beside it is named `{key}`, so its value must hold that key"
            self.declared.warn(node.at, "variant_discriminator", message + suggest(key, siblings))

    def _constrained(self, declared: Type, notes: Notes, depth: int) -> Type:
        changes: dict[str, Any] = {}
        for name, (attribute, carriers) in _CONSTRAINTS.items():
            if note := notes.get(name):
                if self.stored and (declared.name not in carriers or depth > 1):
                    message = (
                        f"@{name} needs a field, or a flat list or map, of {'/'.join(carriers)}"
                    )
                    self.declared.refuse(note.at, "field_constraint", message)
                elif self._is_sound(name, note):
                    changes[attribute] = note.values[0]
        if (variant := notes.get("variant")) and depth > 1:
            message = "@variant needs an object, or a flat list or map of them"
            self.declared.refuse(variant.at, "field_constraint", message)
        for low, high in (("minimum", "maximum"), ("minLength", "maxLength")):
            if (least := notes.get(low)) and least.values[0] > notes.value(high, least.values[0]):
                self.declared.refuse(least.at, "field_constraint", f"@{low} is above @{high}")
        if choices := notes.values("enum"):
            changes["choices"] = choices
            changes["name"] = "enum" if declared.name == "string" else declared.name
        return replace(declared, **changes)

    def _is_sound(self, name: str, note: annotations.Note) -> bool:
        [value] = note.values
        if name == "pattern":
            try:
                validation.compile_pattern(value)
            except ValueError as error:
                self.declared.refuse(note.at, "pattern_invalid", f"not an RE2 pattern: {error}")
                return False
        elif name.endswith("Length") and (not isinstance(value, int) or value < 0):
            message = f"@{name} takes a whole number, zero or more"
            self.declared.refuse(note.at, "field_constraint", message)
            return False
        return True

    def _default(self, field: Field, notes: Notes) -> Value:
        note = notes.get("default")
        if note is None:
            return MISSING
        written = text(note.values[0])
        try:
            value = written if field.type.name in _TEXTUAL else parse_json(written)
            required = {field.name: replace(field, required=True)}
            validation.schema("@default", required, "argument").validate({field.name: value})
        except Invalid:
            message = f"the default of `{field.name}` does not fit its type, {field.type.name}"
            self.declared.refuse(note.at, f"{self.declared.kind}_default_type", message)
            return MISSING
        return value
