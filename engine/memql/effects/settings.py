"""What the operator has opened to automations. Everything is closed until it is named here."""

from pathlib import Path
from typing import Annotated, Final

from pydantic import AfterValidator, Field, HttpUrl, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from memql.effects.evidence import LIFETIME_SECONDS
from memql.resources.base import Model

MAX_RESULT_BYTES: Final = 1 << 20
"""Of a reply, a file, a script's output or a worker's result."""


def _header_value(value: str) -> str:
    if not value.strip().isprintable():
        raise ValueError("a header's value must be one line of text")
    return value.strip()


Seconds = Annotated[float, Field(gt=0, le=3600)]
HeaderName = Annotated[str, Field(pattern=r"^[-\w]+$")]
HeaderValue = Annotated[str, AfterValidator(_header_value)]
Credential = Annotated[
    SecretStr, AfterValidator(lambda secret: SecretStr(_header_value(secret.get_secret_value())))
]
VariableName = Annotated[str, Field(pattern=r"^\w+$")]


class Destination(Model):
    url: HttpUrl
    """Every request stays under it."""
    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)
    credentials: dict[HeaderName, Credential] = Field(default_factory=dict)
    """Headers whose values are masked wherever a reply repeats them."""
    allow_headers: tuple[HeaderName, ...] = ()
    """Those that an action may set, besides the harmless ones."""
    idempotent: bool = False
    """Whether it acts once for each Idempotency-Key, however often that is sent."""
    bounded: bool = False
    """Whether it finishes or drops every request within `seconds`, so that none can land later."""
    seconds: Seconds = 30
    concurrency: int = Field(default=16, ge=1)

    @field_validator("url")
    @classmethod
    def _is_a_plain_prefix(cls, url: HttpUrl) -> HttpUrl:
        if url.username or url.password or url.query or url.fragment:
            raise ValueError("give only a scheme, a host and a path; a key goes in credentials")
        return url


class Script(Model):
    path: Path
    env: dict[VariableName, str] = Field(default_factory=dict)
    secrets: dict[VariableName, SecretStr] = Field(default_factory=dict)
    """Variables whose values are masked in what the script prints."""
    seconds: Seconds = 60
    concurrency: int = Field(default=4, ge=1)


class EffectSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MEMQL_EFFECT_", env_ignore_empty=True)

    destinations: dict[str, Destination] = {}
    scripts: dict[str, Script] = {}
    files: Path | None = None
    """The folder that `fs.readFile` reads."""
    user_grants: dict[str, list[str]] = {}
    """What each user's own automations may use, as in `{"ana": ["http.get:billing"]}`."""
    history_days: float = Field(default=30, gt=0, le=36500)
    """How long a settled effect is kept. An uncertain one is kept until it is resolved."""

    worker_address: str | None = Field(default=None, pattern=r"^\S+:\d+$")
    """Where a `bff` listens for workers."""
    worker_seconds: Seconds = 300
    worker_deadlines: dict[str, Seconds] = {}
    """Takes the place of `worker_seconds` for a capability."""
    worker_wait_seconds: float = Field(default=30, gt=0, le=LIFETIME_SECONDS)
    """How long a call waits for a worker to take it."""
