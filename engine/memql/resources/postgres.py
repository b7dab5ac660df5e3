"""The `postgres` block of a Connector: tables and views of another database."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from memql.resources.base import Model, SecretKey
from memql.resources.http_domain import one_domain_each
from memql.resources.intervals import Interval

Name = Annotated[str, Field(pattern=r"^[^\x00]+$", max_length=63)]


class PostgresDomain(Model):
    """A mirror is read from the table, and an origin is pushed to it. Names are case-sensitive."""

    concept: str = Field(min_length=1, max_length=253)
    """A concept's id, such as v1:shop:product."""
    table: str = Field(pattern=r"^[^.\x00]+(\.[^\x00]+)?$", max_length=127)
    """A table or view, as name or schema.name."""
    key: list[Name] = Field(default=["id"], min_length=1, max_length=8)
    """The columns that make a row's id. To push: one column, with a unique index."""
    fields: dict[str, Name] | None = None
    """From each field to its column. By default, every field by its name."""
    version_field: str | None = None
    """The mapped field that rises with each change at the origin."""
    gone: Name | None = None
    """A column that marks a deleted row by being neither null, false nor 0."""
    changed_at: Name | None = None
    """The column that holds the time of a row's last change."""
    poll_every: Interval | None = None
    """How often to read the rows that changed. Needs changedAt."""
    reconcile_every: Interval = "1h"
    """How often to compare every row."""
    page_size: int = Field(default=1000, ge=1, le=10_000)
    retire: Literal["delete", "update"] = "delete"
    """What pushing a retired row does to the table's row."""

    @model_validator(mode="after")
    def _can_poll(self) -> Self:
        if self.poll_every and not self.changed_at:
            raise ValueError("pollEvery needs changedAt; add it, or use reconcileEvery")
        return self

    def columns(self, declared: Iterable[str]) -> dict[str, str]:
        """From each mapped field to its column, given the concept's fields."""
        return self.fields or {name: name for name in declared}


class PostgresSpec(Model):
    uri: SecretKey = "uri"
    """The key of the Secret that holds the connection URI."""
    timeout: Interval = "10s"
    """For one statement."""
    domains: list[PostgresDomain] = []
    """One for each concept that names this connector."""

    @model_validator(mode="after")
    def _one_domain_each(self) -> Self:
        one_domain_each([domain.concept for domain in self.domains])
        return self
