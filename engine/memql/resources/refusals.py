"""The error that carries refusals, whether of a resource or of the source in it."""

from collections.abc import Sequence

from memql.errors import Invalid
from memql.language.diagnostics import Refusal


class Refused(Invalid):
    def __init__(self, refusals: Sequence[Refusal]) -> None:
        super().__init__(refusals[0].code, summarize(refusals))
        self.refusals = tuple(refusals)


def refusal(code: str, message: str, domain: str = "", file: str = "") -> Refusal:
    """One that no single line is to blame for."""
    return Refusal(code, message, domain, file, line=0, column=0)


def summarize(refusals: Sequence[Refusal]) -> str:
    first, more = refusals[0], len(refusals) - 1
    text = f"{first.place}: {first.message}" if first.place else first.message
    return f"{text} (and {more} more)" if more else text
