"""Which concepts a Bundle's `spec.views` opens to SQL, and whether it may.

The lists travel as one more file of the domain, so they are accepted or refused with its source.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Final, TypeAlias

from memql.language.concepts import Concept, RowAuthz
from memql.language.diagnostics import Refusal, suggest
from memql.language.program import Program
from memql.resources.refusals import refusal

Domains: TypeAlias = Mapping[str, Mapping[str, str]]

FILE: Final = "spec.views"
NAME_BYTES: Final = 63
"""PostgreSQL cuts a longer name short."""
RESERVED_SCHEMAS: Final = ("public", "memql", "information_schema")


def with_views(
    files: Mapping[str, str], views: Sequence[str], restricted: Sequence[str]
) -> dict[str, str]:
    source = {name: text for name, text in files.items() if name != FILE}
    lines = {*(f"view {name}" for name in views), *(f"expose {name}" for name in restricted)}
    return source | ({FILE: "\n".join(sorted(lines))} if lines else {})


def viewed(domains: Domains, program: Program) -> list[Concept]:
    """Of a program that has no `view_refusals`."""
    return [
        concept
        for domain, files in domains.items()
        for name in _lists(files)[0]
        for concept in _named(name, domain, program)
    ]


def view_refusals(domains: Domains, program: Program) -> list[Refusal]:
    return [
        refusal(code, message, domain, FILE)
        for domain, files in domains.items()
        if FILE in files
        for code, message in _faults(domain, program, *_lists(files))
    ]


def _lists(files: Mapping[str, str]) -> tuple[list[str], list[str]]:
    lines = [line.partition(" ") for line in files.get(FILE, "").splitlines()]
    views, restricted = ([n for verb, _, n in lines if verb == v] for v in ("view", "expose"))
    return views, restricted


def _named(name: str, domain: str, program: Program) -> list[Concept]:
    """An id tells apart two concepts that have one name, in two namespaces of the domain."""
    return [c for c in program.concepts.values() if c.domain == domain and name in (c.name, c.id)]


def _faults(
    domain: str, program: Program, views: Sequence[str], restricted: Sequence[str]
) -> Iterator[tuple[str, str]]:
    if domain in RESERVED_SCHEMAS or domain.startswith("pg_"):
        yield (
            "view_schema_reserved",
            f"the schema {domain} is not for views; set another spec.domain",
        )
    for name in restricted:
        if name not in views:
            yield "view_unknown", f"spec.exposeRestricted names {name}; add it to spec.views too"
    taken: dict[str, Concept] = {}
    for name in views:
        concepts = _named(name, domain, program)
        if not concepts:
            own = [c.name for c in program.concepts.values() if c.domain == domain]
            yield "view_unknown", f"{domain} has no concept {name}{suggest(name, own)}"
        for concept in concepts:
            if first := taken.get(concept.name):
                both = f"{first.id} and {concept.id} would both be {domain}.{concept.name}"
                yield "view_ambiguous", f"{both}; list one of them, by its id"
            taken[concept.name] = concept
            if concept.authz != RowAuthz() and name not in restricted:
                cause = f"{name} has @rowAuthz, and its view would show every row to every analyst"
                yield "view_restricted", f"{cause}; to allow that, add it to spec.exposeRestricted"
            for word in (domain, concept.name, *concept.schema.fields):
                if len(word.encode()) > NAME_BYTES:
                    yield (
                        "view_name_too_long",
                        f"{word} is over SQL's {NAME_BYTES} bytes; shorten it",
                    )
