"""What each view may show, which changes with the program and waits for no DDL."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from memql.language.concepts import Concept, Field, Type
from memql.store.database import Connection, Database
from memql.store.sql import statements

SQL = statements(__file__)


@dataclass(frozen=True)
class Problem:
    reason: str
    message: str


@dataclass(frozen=True)
class State:
    concept: str
    domain: str
    tried_for: str | None
    problem: Problem | None


def is_hidden(field: Field) -> bool:
    return field.secret or field.internal


def hidden_paths(declared: Type) -> Iterator[str]:
    for inner in filter(None, (declared.element, *declared.variants.values())):
        yield from hidden_paths(inner)
    for name, field in (declared.fields or {}).items():
        if is_hidden(field):
            yield name
        else:
            yield from (f"{name}.{path}" for path in hidden_paths(field.type))


def passes(concept: Concept) -> dict[str, str]:
    """By field. A column is null unless the gate holds the pass that it was built with."""
    return {
        name: " ".join([name, *sorted(hidden_paths(field.type))])
        for name, field in concept.schema.fields.items()
        if not is_hidden(field)
    }


async def replace(connection: Connection, concepts: Iterable[Concept]) -> None:
    gates = [
        {"concept": c.id, "domain": c.domain, "shown": [*passes(c).values()]} for c in concepts
    ]
    await connection.execute(SQL["replace"], gates)


async def record(db: Database, concept: str, tried_for: str, problem: Problem | None) -> bool:
    """Whether that is news."""
    reason, message = (problem.reason, problem.message) if problem else (None, None)
    return bool(await db.pool.fetchval(SQL["record"], concept, tried_for, reason, message))


async def states(db: Database) -> list[State]:
    return [
        State(concept, domain, tried_for, Problem(reason, message) if reason else None)
        for concept, domain, tried_for, reason, message in await db.pool.fetch(SQL["states"])
    ]
