"""Strategies that damage well-formed input. Random text would never get past the first check."""

import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 0))
fuzzing = settings(
    max_examples=EXAMPLES or 100,
    derandomize=not EXAMPLES,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
any_text = st.text(st.characters(exclude_categories=()), max_size=8)
"""Lone surrogates included, which is how aiohttp hands on a header that is not UTF-8."""


@st.composite
def damaged(draw, pieces, spares=any_text):
    """The pieces joined, after some were dropped, repeated, moved, replaced or cut off."""
    pieces = list(pieces)
    chance = draw(st.randoms(use_true_random=False))
    for _ in range(chance.choice([1, 1, 2, 4])):
        at, other = chance.randint(0, len(pieces)), chance.randint(0, len(pieces))
        match chance.choice(["drop", "repeat", "copy", "copy", "replace", "replace", "add", "cut"]):
            case "drop":
                del pieces[at : at + chance.randint(1, 3)]
            case "repeat":
                pieces[at : at + 2] = pieces[at : at + 2] * chance.choice([2, 3, 400])
            case "copy":
                pieces[at : at + 1] = pieces[other : other + 1]
            case "replace":
                pieces[at : at + 1] = [draw(spares)]
            case "add":
                pieces.insert(at, draw(spares))
            case "cut":
                del pieces[at:]
    return "".join(pieces)
