"""The connector types that this build serves. Each is imported only when it is first needed."""

import functools
from collections.abc import Mapping, Sequence
from importlib.metadata import EntryPoint, entry_points
from typing import Final

from memql.errors import Invalid
from memql.language.program import Program
from memql.resources.connector import ConnectorSpec
from memql.sync.contract import ConnectorType, concepts_naming

GROUP: Final = "memql.connectors"
PROTOCOLS: Final = frozenset({"http", "postgres"})
"""These stand for no one system, so only a Connector gives them a name."""


@functools.cache
def served_types() -> Mapping[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=GROUP)}


def declared_by_build() -> frozenset[str]:
    """The names that a concept may use before any Connector exists."""
    return frozenset(served_types()) - PROTOCOLS


@functools.cache
def connector_type(name: str) -> ConnectorType:
    entry = served_types().get(name)
    if entry is None:
        served = ", ".join(sorted(served_types()))
        raise Invalid(
            "connector_not_served", f"this build serves no type {name}; use one of {served}"
        )
    try:
        loaded = entry.load()()
    except Exception as error:
        message = f"cannot load the type {name} from {entry.value} ({error}); reinstall its package"
        raise Invalid("connector_not_served", message) from error
    if not isinstance(loaded, ConnectorType):
        message = f"{entry.value}, the entry point of {name}, must be a ConnectorType subclass"
        raise Invalid("connector_not_served", message)
    return loaded


def problems(name: str, spec: ConnectorSpec, program: Program) -> Sequence[str]:
    """Why this Connector cannot serve the concepts that name it, each with its fix."""
    try:
        return connector_type(spec.type).problems(spec, concepts_naming(name, program))
    except Invalid as error:
        return [error.message]
