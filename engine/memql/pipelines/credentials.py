"""How the driver and the step runners read Secrets."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from memql.errors import NotFound

SecretLookup: TypeAlias = Callable[[str], Mapping[str, str] | None]
"""From a Secret's name to its values, as they are now."""


def secret_named(lookup: SecretLookup, name: str) -> Mapping[str, str]:
    secret = lookup(name)
    if secret is None:
        raise NotFound("pipeline_secret_missing", f"the Secret {name} does not exist; create it")
    return secret


def secret_value(lookup: SecretLookup, name: str, key: str) -> str:
    secret = secret_named(lookup, name)
    if key not in secret:
        message = f"the Secret {name} has no value for {key}; add it"
        raise NotFound("pipeline_secret_missing", message)
    return secret[key]
