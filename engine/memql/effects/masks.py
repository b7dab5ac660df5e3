"""Keeps secrets out of what is stored: results, errors and output."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Final, TypeAlias
from urllib.parse import quote, quote_plus

from memql.language.values import Value, text

Mask: TypeAlias = Callable[[Value], Value]

REDACTED: Final = "<redacted>"
SHORTEST_PART: Final = 8


def mask_of(secrets: Iterable[str]) -> Mask:
    """Also replaces NUL, which PostgreSQL cannot hold."""
    hidden = {form: REDACTED for secret in secrets for form in forms(secret.strip()) if form}
    return replacing({**hidden, "\0": "\N{REPLACEMENT CHARACTER}"})


def secrets_in(value: Value, secrets: Mapping[str, str]) -> dict[str, str]:
    """Those that occur in the value. Masking the others could only spoil an innocent result."""
    whole = text(value)
    return {name: one for name, one in secrets.items() if one and text([one])[2:-2] in whole}


def replacing(replacements: Mapping[str, str]) -> Mask:
    """Replaces in every string of a value, in one pass, the longest match first."""
    if not replacements:
        return lambda value: value
    pattern = re.compile("|".join(map(re.escape, sorted(replacements, key=len, reverse=True))))

    def replaced(value: Value) -> Value:
        if isinstance(value, str):
            return pattern.sub(lambda match: replacements[match[0]], value)
        if isinstance(value, dict):
            return {replaced(key): replaced(item) for key, item in value.items()}
        return [replaced(item) for item in value] if isinstance(value, list) else value

    return replaced


def forms(secret: str) -> Iterator[str]:
    """As an echo may have it: whole, as one line of a key, or escaped."""
    for part in (secret, *(word for word in secret.split() if len(word) >= SHORTEST_PART)):
        yield from (part, quote(part, safe=""), quote_plus(part), json.dumps(part)[1:-1])
