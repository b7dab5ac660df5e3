"""What the checker has to say about a source, and where."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Final

SHOWN_COLUMNS: Final = 160
_MOST_KNOWN: Final = 5000
_MOST_COMPARED: Final = 500


@dataclass(frozen=True, slots=True)
class Refusal:
    code: str
    message: str
    domain: str
    file: str
    """Relative to the domain."""
    line: int
    column: int
    source_line: str = ""

    @property
    def place(self) -> str:
        """As much of the domain, the file and the position as there is."""
        path = "/".join(filter(None, (self.domain, self.file)))
        return f"{path}:{self.line}:{self.column}" if self.line > 0 else path

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.place, f"{self.message} [{self.code}]")))


def render(refusal: Refusal) -> str:
    """The position and the message, then the source line with a caret under the place."""
    if not refusal.source_line.strip():
        return str(refusal)
    start = max(0, refusal.column - 1 - SHOWN_COLUMNS // 2)
    if len(refusal.source_line) <= SHOWN_COLUMNS:
        start = 0
    shown = refusal.source_line[start : start + SHOWN_COLUMNS]
    lead = shown[: refusal.column - 1 - start].expandtabs(4)
    gutter = " " * len(str(refusal.line))
    return f"{refusal}\n {refusal.line} | {shown.expandtabs(4)}\n {gutter} | {' ' * len(lead)}^"


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about a misspelt name, or "" where nothing known is close."""
    alike = (word for word in islice(known, _MOST_KNOWN) if abs(len(word) - len(name)) <= 4)
    by_folded = {word.casefold(): word for word in islice(alike, _MOST_COMPARED)}
    close = difflib.get_close_matches(name[:100].casefold(), by_folded, n=1, cutoff=0.66)
    return f"; did you mean `{by_folded[close[0]]}`?" if close else ""
