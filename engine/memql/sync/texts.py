"""Makes text from outside fit to store and to show."""

from collections.abc import Iterable
from typing import Final

from memql.effects.masks import mask_of

MAX_CHARACTERS: Final = 1000
SHORTEST_SECRET: Final = 4
"""Hiding anything shorter would garble messages, and give it away by doing so."""


def printable(text: str, limit: int = MAX_CHARACTERS) -> str:
    """Without what PostgreSQL cannot hold."""
    return text[:limit].encode(errors="replace").decode().replace("\0", "?")


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        self._mask = mask_of(one for one in secrets if len(one.strip()) >= SHORTEST_SECRET)

    def __call__(self, message: object) -> str:
        return printable(self._mask(str(message)))
