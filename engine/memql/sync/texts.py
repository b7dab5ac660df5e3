"""Makes text from outside fit to store and to show."""

from collections.abc import Iterable
from typing import Final

MAX_CHARACTERS: Final = 1000
SHORTEST_SECRET: Final = 4
"""Hiding anything shorter would garble messages, and give it away by doing so."""


def printable(text: str, limit: int = MAX_CHARACTERS) -> str:
    """Without what PostgreSQL cannot hold."""
    return text[:limit].encode(errors="replace").decode().replace("\0", "?")


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        stripped = (secret.strip() for secret in secrets)
        self._secrets = sorted((s for s in stripped if len(s) >= SHORTEST_SECRET), key=len)

    def __call__(self, message: object) -> str:
        text = str(message)
        for secret in reversed(self._secrets):
            text = text.replace(secret, "<redacted>")
        return printable(text)
