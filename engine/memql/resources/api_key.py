"""The ApiKey: a key whose text is in a Secret, and what it may do."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Final, Literal

from pydantic import Field, field_validator

from memql.language.diagnostics import Refusal
from memql.resources.base import Model, ObjectName, SecretKey
from memql.resources.conditions import ResourceStatus
from memql.resources.refusals import Refused, refusal

SHORTEST: Final = 32
"""A key's digest is neither salted nor slow, so it is only as hard to guess as the key."""
LONGEST: Final = 512
SECRET_MISSING: Final = "secret_missing"

# An OIDC token is told from a key by its shape, which spares it a look-up.
_KEY: Final = re.compile(rf"(?!eyJ[^.]*\.[^.]*\.)[!-~]{{{SHORTEST},{LONGEST}}}")
_USER: Final = re.compile(r"[\w.@+|-]{1,200}")


def could_be_key(text: str) -> bool:
    return _KEY.fullmatch(text) is not None


class Grant(Model):
    """Whom a key acts as, and how far it reaches."""

    user: str
    """The user id that it acts as."""
    role: Literal["owner", "developer", "admin", "writer", "reader"]
    read_only: bool = False
    """Whatever its role, it changes nothing."""
    domains: list[Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$", max_length=253)]] | None = Field(
        default=None, min_length=1, max_length=100
    )
    """The only domains that it reaches. By default, all."""

    @field_validator("user")
    @classmethod
    def _is_a_user_id(cls, user: str) -> str:
        if not _USER.fullmatch(user):
            raise ValueError("use 1 to 200 letters, digits or any of _ . @ + | -")
        return user


class SecretKeyRef(Model):
    name: ObjectName
    key: SecretKey = "key"
    """Which of the Secret's values. By default `key`."""


class ApiKeySpec(Grant):
    """An API key that works for as long as this resource and its Secret say so."""

    secret_ref: SecretKeyRef
    """The Secret in this namespace that holds the key's text, of at least 32 characters."""

    def text_in(self, secret: Mapping[str, str] | None) -> str:
        """Raises `Refused`."""
        name, key = self.secret_ref.name, self.secret_ref.key
        text = (secret or {}).get(key, "").strip()
        if could_be_key(text):
            return text
        fix = "make one with `openssl rand -hex 32`"
        if secret is None:
            code, cause = SECRET_MISSING, f"does not exist; create it with the key {key}"
        elif key not in secret:
            code, cause = "secret_incomplete", f"has no value for {key}; add it"
        elif len(text) < SHORTEST:
            code, cause = "key_too_short", f"holds a key of under {SHORTEST} characters; {fix}"
        else:
            shape = f"at most {LONGEST} ASCII characters with no space, and not a JWT"
            code, cause = "key_invalid", f"must hold {shape}; {fix}"
        raise Refused([refusal(code, f"the Secret {name} {cause}")])


class ApiKeyStatus(ResourceStatus):
    id: str | None = None
    """As `memql key list` shows it. It changes with the key's text and with this spec."""


@dataclass
class Declarations:
    """By the ApiKey's name."""

    keys: dict[str, tuple[Grant, str]] = field(default_factory=dict, repr=False)
    refusals: dict[str, Refusal] = field(default_factory=dict)


def declarations(
    specs: Mapping[str, ApiKeySpec], secret: Callable[[str], Mapping[str, str] | None]
) -> Declarations:
    """Of two that hold the same text, the one that comes first in `specs` keeps it."""
    found = Declarations()
    holders: dict[str, str] = {}
    for name, spec in specs.items():
        try:
            text = spec.text_in(secret(spec.secret_ref.name))
        except Refused as error:
            found.refusals[name] = error.refusals[0]
            continue
        if (holder := holders.setdefault(text, name)) == name:
            found.keys[name] = spec, text
        else:
            message = f"the ApiKey {holder} has the same key; give each its own"
            found.refusals[name] = refusal("key_duplicate", message)
    return found
