"""A provider as something to call: its address, its key and its prices."""

import os
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Final, Self

from pydantic import BaseModel, ConfigDict, Field, HttpUrl, ValidationError, field_validator
from pydantic.alias_generators import to_camel

from memql.effects.settings import Credential
from memql.errors import Conflict
from memql.language.models import VENDOR, Environment, Provider

NOT_CONFIGURED: Final = "model_not_configured"
_READABLE: Final = re.compile(r"MEMQL_AI_\w+|\w+_API_KEY")
"""A bundle chooses where a key is sent, so it must not name the database's URL, say."""


class Endpoint(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True)

    name: str
    model: str = Field(min_length=1)
    base_url: HttpUrl
    api_key: Credential | None = None
    max_completion_tokens: int = Field(default=4096, ge=1)
    max_tokens: int | None = Field(default=None, ge=1)
    """The older name, which some servers need instead."""
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    reasoning_effort: str | None = None
    input_cost_per_million: Decimal | None = Field(default=None, ge=0)
    output_cost_per_million: Decimal | None = Field(default=None, ge=0)

    @field_validator("base_url")
    @classmethod
    def _holds_no_secret(cls, url: HttpUrl) -> HttpUrl:
        if url.username or url.password or url.query:
            raise ValueError("give only a scheme, a host and a path; a key goes in apiKey")
        return url

    @classmethod
    def of(cls, provider: Provider, secrets: Mapping[str, str]) -> Self:
        """Raises `Conflict`, saying what the provider lacks."""
        if not VENDOR.fullmatch(provider.vendor):
            raise _unusable(provider, f"the vendor {provider.vendor} is not served")
        auth = {key: _revealed(provider, value, secrets) for key, value in provider.auth.items()}
        given = provider.params | auth | {"name": provider.name, "model": provider.model}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
            setting = "@model" if first["loc"] == ("model",) else first["loc"][0]
            is_absent = first["type"] in ("missing", "string_too_short")
            cause = f"it has no {setting}" if is_absent else f"{setting}: {first['msg']}"
            raise _unusable(provider, cause) from None

    @property
    def longest_reply(self) -> int:
        return self.max_tokens or self.max_completion_tokens

    @property
    def is_priced(self) -> bool:
        return None not in (self.input_cost_per_million, self.output_cost_per_million)

    def cost(self, input_tokens: int, output_tokens: int) -> Decimal:
        read = input_tokens * (self.input_cost_per_million or 0)
        return Decimal(read + output_tokens * (self.output_cost_per_million or 0)) / 1_000_000


def _revealed(provider: Provider, value: str | Environment, secrets: Mapping[str, str]) -> str:
    if isinstance(value, str):
        return value
    name = value.name
    if name not in secrets and not _READABLE.fullmatch(name):
        cause = f"env() reads MEMQL_AI_*, *_API_KEY and the keys of MEMQL_SECRETS, not {name}"
        raise _unusable(provider, cause)
    if found := (secrets.get(name) or os.environ.get(name, "")).strip():
        return found
    raise _unusable(provider, f"{name} is not set; put it in a Secret that `envSecrets` names")


def _unusable(provider: Provider, cause: str) -> Conflict:
    return Conflict(NOT_CONFIGURED, f"provider {provider.name} cannot be used: {cause}")
