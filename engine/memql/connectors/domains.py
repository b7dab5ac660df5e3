"""Checks a Connector's domains against the concepts that name it."""

import difflib
import hashlib
import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from memql.language.concepts import Concept, Type
from memql.language.diagnostics import suggest
from memql.resources.http_domain import HttpDomain
from memql.resources.postgres import PostgresDomain

Declared = TypeVar("Declared", HttpDomain, PostgresDomain)


def domain_problems(
    block: str,
    domains: Sequence[Declared],
    concepts: Mapping[str, Concept],
    check: Callable[[Declared, Concept], Iterable[str]],
) -> list[str]:
    """A domain may come before its Bundle, so an unknown concept is a fault only as a near miss."""
    served = {domain.concept for domain in domains}
    unserved = {each.name: each.id for each in concepts.values() if each.id not in served}
    problems: list[str] = []
    for index, domain in enumerate(domains):
        if domain.concept in concepts:
            found = check(domain, concepts[domain.concept])
        else:
            close = difflib.get_close_matches(domain.concept.rpartition(":")[2], unserved, 1, 0.8)
            said = f"no concept {domain.concept} names this connector"
            found = [f"{said}; did you mean {unserved[name]}?" for name in close]
        problems += [f"{block}.domains[{index}]: {problem}" for problem in found]
    return problems


def mapping_digest(concept: Concept, *settings: object) -> str:
    """Changes with the settings that shape a record, and with the types that it is fitted to."""
    shape = [(name, field.type, field.required) for name, field in concept.schema.fields.items()]
    return hashlib.sha256(json.dumps([repr(shape), settings], sort_keys=True).encode()).hexdigest()[
        :16
    ]


def unknown_fields(concept: Concept, names: Collection[str]) -> Iterator[str]:
    """A problem for each name, or dotted path, that the concept does not declare."""
    for name in names:
        holder = Type("object", fields=concept.schema.fields)
        for key in name.split("."):
            fields = holder.fields or {}
            if key in fields:
                holder = fields[key].type
            elif holder.open or (holder.fields is None and holder.name in ("object", "map", "any")):
                break
            else:
                fix = suggest(key, fields) or "; declare it, or fix the name"
                yield f"{concept.id} has no field {name}{fix}"
                break


def mirror_problems(
    concept: Concept, mapped: Collection[str], version_field: str | None
) -> Iterator[str]:
    yield from unknown_fields(concept, mapped)
    filled = {name.partition(".")[0] for name in mapped}
    for name, field in concept.schema.fields.items():
        if field.required and name not in filled:
            yield f"{concept.id} requires the field {name}; map it under fields"
    if version_field and version_field not in filled:
        yield f"the versionField {version_field} of {concept.id} is not mapped; name a mapped field"
