"""How alike two statements are, by their words alone, so that reuse needs no model."""

import re
import unicodedata
from typing import Final

# A sign, a decimal point or a comparison is no mere punctuation.
_WORD: Final = re.compile(
    r"(?<!\w)[-.]?\d+(?:[.,:/]\d+)*(?!\w)|!=|\w+(?:'t)?|[^\w\s.,;:!?'\"()\-\u2010-\u2027\u3001\u3002]"
)
_FILLER: Final = frozenset({"a", "an", "the", "please", "me", "of", "that", "which", "are", "is"})
_DECISIVE: Final = re.compile(
    r".*\d.*|.*'t|\W+|no|not|non|never|none|without|except|unless|only|more|less|fewer|above|below"
    r"|over|under|before|after"
)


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


def similarity(one: str, other: str) -> float:
    """The share of words in common. It is 0 if a number, a negation or a comparison differs."""
    decisive = [[w for w in signature(s).split() if _DECISIVE.fullmatch(w)] for s in (one, other)]
    ours, theirs = gist(one), gist(other)
    shared = set(ours) & set(theirs)
    in_order = [[word for word in dict.fromkeys(s) if word in shared] for s in (ours, theirs)]
    # "from Leeds to York" has all the words of "from York to Leeds".
    if not shared or decisive[0] != decisive[1] or in_order[0] != in_order[1]:
        return 0
    return round(len(shared) / len({*ours, *theirs}), 3)
