"""Lengths of time in a spec, written as Kubernetes users expect: `30s`, `10m`, `1h30m`."""

from datetime import timedelta
from typing import Annotated, overload

from pydantic import AfterValidator

from memql.language.instants import parse_span


@overload
def length(interval: str) -> timedelta: ...
@overload
def length(interval: None) -> None: ...
def length(interval: str | None) -> timedelta | None:
    return None if interval is None else parse_span(interval)


def _is_in_range(interval: str) -> str:
    if (
        not timedelta(milliseconds=1)
        <= (parse_span(interval) or timedelta())
        <= timedelta(days=366)
    ):
        raise ValueError("expected a length of time above zero and up to a year, such as 30s or 1h")
    return interval


Interval = Annotated[str, AfterValidator(_is_in_range)]
