"""Lengths of time, written as Kubernetes users expect: `30s`, `10m`, `1h30m`."""

import re
from datetime import timedelta
from typing import Annotated, Final, overload

from pydantic import AfterValidator

_UNITS: Final = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_PART: Final = re.compile(r"([0-9]{1,6})(ms|s|m|h|d)")


@overload
def length(interval: str) -> timedelta: ...
@overload
def length(interval: None) -> None: ...
def length(interval: str | None) -> timedelta | None:
    if interval is None:
        return None
    return timedelta(seconds=sum(int(n) * _UNITS[unit] for n, unit in _PART.findall(interval)))


def _is_positive(interval: str) -> str:
    if len(interval) > 32 or _PART.sub("", interval) or not length(interval):
        raise ValueError("expected a length of time above zero, such as 30s, 10m or 1h30m")
    return interval


Interval = Annotated[str, AfterValidator(_is_positive)]
