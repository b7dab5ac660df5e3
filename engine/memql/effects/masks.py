"""Keeps secrets out of what is stored: results, errors and output."""

import base64
import json
import math
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Final, TypeAlias
from urllib.parse import quote, quote_plus

from memql.language.values import Value, text

Mask: TypeAlias = Callable[[Value], Value]

REDACTED: Final = "<redacted>"
SHORTEST_PART: Final = 8
BASE64_LINE: Final = 76
"""As the `base64` program wraps."""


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
    """As an echo may have it: whole, as one line of a key, escaped, or in base64."""
    for part in (secret, *(word for word in secret.split() if len(word) >= SHORTEST_PART)):
        yield from (part, quote(part, safe=""), quote_plus(part), json.dumps(part)[1:-1])
    yield from (
        form for form in _in_base64(secret.encode(errors="replace")) if len(form) >= SHORTEST_PART
    )


def _in_base64(secret: bytes) -> Iterator[str]:
    """By itself, and inside a longer text, where it starts at any of the three bytes of a group."""
    yield (alone := base64.b64encode(secret).decode())
    for shift in range(3):
        padded = bytes(shift) + secret
        # Only the characters that no neighbouring byte has a part in.
        own = slice(math.ceil(shift * 4 / 3), len(padded) * 4 // 3)
        yield base64.b64encode(padded).decode()[own]
    yield from textwrap.wrap(alone[: len(secret) * 4 // 3], BASE64_LINE)
