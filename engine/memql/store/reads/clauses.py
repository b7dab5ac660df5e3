"""Conditions that are lowered once, and give their SQL when a call supplies the constants."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from memql.language.actors import Actor
from memql.language.scope import Ambient, Scope
from memql.language.values import Payload


class Call:
    """One execution of a statement. Every value from outside reaches it through `bind`."""

    __slots__ = ("actor", "as_of", "parameters", "scope")

    def __init__(self, args: Payload, actor: Actor, ambient: Ambient) -> None:
        self.actor = actor
        self.scope = Scope(args, actor, ambient)
        self.parameters: list[object] = []
        self.as_of: str | None = None
        """The placeholder of the instant that is read, unless that is the present."""

    def bind(self, value: object, sql_type: str) -> str:
        self.parameters.append(value)
        return f"${len(self.parameters)}::{sql_type}"


Condition: TypeAlias = str | bool
"""SQL, in which NULL counts as false, or the answer where it is the same for every row."""

Clause: TypeAlias = Callable[[Call], Condition]
"""One that gives a bool has bound nothing: PostgreSQL refuses a parameter that is not used."""


def fixed(condition: Condition) -> Clause:
    return lambda _: condition


def every(clauses: Sequence[Clause]) -> Clause:
    return _connect(clauses, " AND ", decisive=False)


def either(clauses: Sequence[Clause]) -> Clause:
    return _connect(clauses, " OR ", decisive=True)


def negated(clause: Clause) -> Clause:
    def lower(call: Call) -> Condition:
        condition = clause(call)
        return not condition if isinstance(condition, bool) else f"({condition}) IS NOT TRUE"

    return lower


def _connect(clauses: Sequence[Clause], connective: str, *, decisive: bool) -> Clause:
    if len(clauses) == 1:
        return clauses[0]

    def lower(call: Call) -> Condition:
        bound, parts = len(call.parameters), []
        for clause in clauses:
            condition = clause(call)
            if isinstance(condition, str):
                parts.append(condition)
            elif condition is decisive:
                del call.parameters[bound:]
                return decisive
        return f"({connective.join(parts)})" if parts else not decisive

    return lower
