"""What an edit changes for the callers and the rows of a domain."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Final, Literal, TypeVar

from memql.language.concepts import Concept, Field, Type
from memql.language.constructs import Construct, Mutation, Query
from memql.language.program import Program

T = TypeVar("T", Concept, Construct)

_LIMITS: Final = {
    "minimum": "minimum",
    "maximum": "maximum",
    "minLength": "min_length",
    "maxLength": "max_length",
    "pattern": "pattern",
}


@dataclass(frozen=True, slots=True)
class Difference:
    kind: str
    """`concept`, or the keyword of a construct."""
    name: str
    change: Literal["added", "removed", "dataState", "retyped", "access", "retention", "edited"]
    detail: str = ""


def differences(old: Program, new: Program, domains: Container[str]) -> Iterator[Difference]:
    for name, before, after in _paired(old.concepts, new.concepts, domains):
        if before and after:
            yield from _of_concept(before, after)
        else:
            detail = _data_state(after) if after else "its rows are kept, and cannot be read"
            yield Difference("concept", name, "added" if after else "removed", detail)
    proposed = new.by_kind
    for kind, constructs in old.by_kind.items():
        for name, was, now in _paired(constructs, proposed[kind], domains):
            if was and now:
                yield from _of_construct(kind, was, now)
            else:
                yield Difference(kind, name, "added" if now else "removed")


def _paired(
    old: Mapping[str, T], new: Mapping[str, T], domains: Container[str]
) -> Iterator[tuple[str, T | None, T | None]]:
    for name in sorted({n for side in (old, new) for n, c in side.items() if c.domain in domains}):
        yield name, old.get(name), new.get(name)


def _of_concept(old: Concept, new: Concept) -> Iterator[Difference]:
    if _data_state(old) != _data_state(new):
        moved = f"was {_data_state(old)}, now {_data_state(new)}"
        yield Difference("concept", new.id, "dataState", moved)
    before, after = (dict(_spelt_out(c.schema.fields, "field ")) for c in (old, new))
    for detail in _compared(before, after):
        yield Difference("concept", new.id, "retyped", detail)
    if _access(old) != _access(new):
        yield Difference("concept", new.id, "access", "who may read or write its rows changes")
    if old.retention != new.retention:
        kept = f"versions expire after {new.retention.ttl}" if new.retention else "nothing expires"
        yield Difference("concept", new.id, "retention", kept)


def _of_construct(kind: str, old: Construct, new: Construct) -> Iterator[Difference]:
    retyped = list(_compared(dict(_signature(old)), dict(_signature(new))))
    for detail in retyped:
        yield Difference(kind, new.name, "retyped", detail)
    if old.disabled != new.disabled:
        yield Difference(kind, new.name, "access", "disabled" if new.disabled else "enabled")
    elif (old.roles, old.server_only) != (new.roles, new.server_only):
        yield Difference(kind, new.name, "access", "who may call it changes")
    elif old.digest != new.digest and not retyped:
        yield Difference(kind, new.name, "edited")


def _data_state(concept: Concept) -> str:
    others = ", ".join(sorted(concept.connectors))
    words = {"mirror": f"mirror of {others}", "origin": f"origin, mirrored to {others}"}
    return words.get(concept.data_state, "native")


def _access(concept: Concept) -> object:
    """A `via` holds compiled code, which cannot be compared."""
    return replace(concept.authz, via=None), concept.authz.via is None, concept.server_written


def _compared(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[str]:
    for name in {**old, **new}:
        if name not in new:
            yield f"{name} is removed"
        elif name not in old:
            yield f"{name} is added, as {new[name]}"
        elif old[name] != new[name]:
            yield f"{name} was {old[name]}, now {new[name]}"


def _signature(construct: Construct) -> Iterator[tuple[str, str]]:
    yield from _spelt_out(construct.args.fields, "argument ")
    if isinstance(construct, Query) and construct.count:
        yield "the result", "a count"
    elif isinstance(construct, Query | Mutation):
        shape = construct.shape if isinstance(construct, Query) else None
        yield "the result", construct.concept + (f" as {', '.join(sorted(shape))}" if shape else "")


def _spelt_out(fields: Mapping[str, Field], prefix: str) -> Iterator[tuple[str, str]]:
    """Each field, at any depth, with its type."""
    for name, field in fields.items():
        declared = field.type
        marks = {"internal": field.internal, "secret": field.secret, "serverSet": field.server_set}
        words = [_type(declared) + "!" * field.required, *_limits(declared)]
        yield prefix + name, " ".join([*words, *(f"@{mark}" for mark in marks if marks[mark])])
        while declared.element:
            declared = declared.element
        yield from _spelt_out(declared.fields or {}, f"{prefix}{name}.")
        for label, variant in declared.variants.items():
            yield from _spelt_out(variant.fields or {}, f"{prefix}{name}({label}).")


def _type(declared: Type) -> str:
    if declared.element:
        return ("[]" if declared.name == "list" else "map[string]") + _type(declared.element)
    if declared.choices:
        return f"enum({', '.join(sorted(declared.choices))})"
    return "block" if declared.fields is not None and not declared.open else declared.name


def _limits(declared: Type) -> list[str]:
    values = {word: getattr(declared, attribute) for word, attribute in _LIMITS.items()}
    own = [f"@{word}({value})" for word, value in values.items() if value is not None]
    return own + (_limits(declared.element) if declared.element else [])
