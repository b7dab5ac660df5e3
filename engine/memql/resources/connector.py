"""The Connector: one outside system, and how to reach it."""

from typing import Annotated, Any, Final, Self

from pydantic import Field, JsonValue, WithJsonSchema, model_validator

from memql.resources.base import Model, ObjectName, Status
from memql.resources.conditions import ResourceStatus
from memql.resources.http import HttpSpec
from memql.resources.postgres import PostgresSpec
from memql.resources.shopify import ShopifySpec

BLOCKS: Final = ("http", "postgres", "shopify")
"""The types that have a block of their own, which is a field of `ConnectorSpec`."""

Settings = Annotated[
    dict[str, JsonValue],
    WithJsonSchema({"type": "object", "x-kubernetes-preserve-unknown-fields": True}),
]


class SecretRef(Model):
    name: ObjectName


class ConnectorSpec(Model):
    """An outside system that concepts can name in `@origin` and `@mirroredTo`."""

    type: str = Field(min_length=1, max_length=63)
    """Which kind of connector serves it."""
    secret_ref: SecretRef | None = None
    """The Secret in this namespace that holds its credentials."""
    paused: bool = False
    """Stops its work. Writes and webhooks are still accepted, and wait."""
    http: HttpSpec | None = None
    """For the type `http`."""
    postgres: PostgresSpec | None = None
    """For the type `postgres`."""
    shopify: ShopifySpec | None = None
    """For the type `shopify`."""
    settings: Settings | None = None
    """For a type that a plug-in provides."""

    @model_validator(mode="after")
    def _has_only_its_own_block(self) -> Self:
        if self.type in BLOCKS:
            if getattr(self, self.type) is None:
                raise ValueError(f"the type {self.type} needs a block named {self.type}; add it")
            for other in (*BLOCKS, "settings"):
                if other != self.type and getattr(self, other) is not None:
                    raise ValueError(f"the type {self.type} does not read {other}; remove it")
        return self

    def as_json(self) -> dict[str, Any]:
        """As a program stores it. Defaults are left out, so an older engine can read it too."""
        return self.model_dump(mode="json", exclude_unset=True)


class DomainStatus(Status):
    """The health of one concept in one direction. `memql sync status` shows more."""

    concept_id: str
    direction: str
    paused: bool = False
    backfill_status: str | None = None
    last_inbound_at: str | None = None
    last_reconcile_at: str | None = None
    drift_count: int | None = None
    outbox_depth: int | None = None
    dead_letter_count: int | None = None
    last_error: str | None = None


class ConnectorStatus(ResourceStatus):
    domains: list[DomainStatus] = []
    last_handled: dict[str, str] = {}
    """From `backfill` and `reconcile` to the value of that annotation which was last acted on."""
