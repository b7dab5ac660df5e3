"""The `shopify` block of a Connector: one store."""

import re
from typing import Literal

from pydantic import Field, field_validator

from memql.resources.base import Model
from memql.resources.http_values import Url
from memql.resources.intervals import Interval


class ShopifySpec(Model):
    shop: str = Field(max_length=253)
    """The store's permanent domain, such as acme.myshopify.com."""
    auth: Literal["clientCredentials", "accessToken"] = "clientCredentials"
    """Whether the Secret holds clientId and clientSecret, or a static accessToken."""
    webhook_url: Url | None = None
    """The public URL of /inbound/NAME. With it, the store's subscriptions are kept for you."""
    poll_every: Interval = "5m"
    """How often to ask for what changed."""
    reconcile_every: Interval = "1d"
    """How often to compare every record and price."""
    base_url: Url | None = None
    """Where to reach the store, if through a proxy."""

    @field_validator("shop")
    @classmethod
    def _is_a_store(cls, shop: str) -> str:
        if not re.fullmatch(r"[a-z0-9][-a-z0-9]*\.myshopify\.com", shop):
            raise ValueError("expected the store's permanent domain, such as acme.myshopify.com")
        return shop
