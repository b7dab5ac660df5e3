"""How alike two statements are, by their words alone, so that reuse needs no model."""

import difflib
import re
import unicodedata
from typing import Final

# A sign, a decimal point or a comparison is no mere punctuation.
_WORD: Final = re.compile(
    r"(?<!\w)[-.]?\d+(?:[.,:/]\d+)*(?!\w)|!=|\w+(?:'t)?|[^\w\s.,;:!?'\"()\-\u2010-\u2027\u3001\u3002]"
)
_FILLER: Final = frozenset({"a", "an", "the", "please", "me", "of", "that", "which", "are", "is"})


def signature(statement: str) -> str:
    """The same for statements that differ only in case, spacing and punctuation."""
    folded = unicodedata.normalize("NFKC", statement).casefold().replace("\u2019", "'")
    return " ".join(_WORD.findall(folded.replace("\ufeff", "")))


def gist(statement: str) -> list[str]:
    return [
        word.removesuffix("s") or word
        for word in signature(statement).split()
        if word not in _FILLER
    ]


def compared(one: str, other: str) -> tuple[float, list[str]]:
    """The share of words that both have in the same order, and the words that are left over."""
    ours, theirs = gist(one), gist(other)
    matcher = difflib.SequenceMatcher(None, ours, theirs)
    differences = [
        word
        for tag, start, end, their_start, their_end in matcher.get_opcodes()
        if tag != "equal"
        for word in (*ours[start:end], *theirs[their_start:their_end])
    ]
    return round(matcher.ratio(), 3), differences
