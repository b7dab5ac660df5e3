"""RFC 3339 instants and ISO 8601 durations."""

import calendar
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Final

from memql.language.values import Value, format_instant

_INSTANT: Final = re.compile(
    r"\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d:[0-5]\d)", re.ASCII
)
_DATE: Final = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_DURATION: Final = re.compile(
    r"(-?)P(?=.)(?:(\d+)Y)?(?:(\d+)M)?(?:(\d+)W)?(?:(\d+)D)?"
    r"(?:T(?=.)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?",
    re.ASCII,
)
_SPAN_PART: Final = re.compile(r"([0-9]{1,10}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)")
_SPAN_SECONDS: Final = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
_SECOND: Final = timedelta(seconds=1)
_NANOS: Final = 10**9
NANOS_PER_DAY: Final = 86_400 * _NANOS


def parse_instant(value: Value) -> datetime | None:
    """An RFC 3339 string in UTC, cut to microseconds. None for anything else."""
    if not isinstance(value, str) or not _INSTANT.fullmatch(value):
        return None
    try:
        return datetime.fromisoformat(value.upper()).astimezone(UTC)
    except (ValueError, OverflowError):
        return None


def parse_span(text: str) -> timedelta | None:
    """A length of time such as "90s", "1h30m" or "30d". None for anything else."""
    if not text or _SPAN_PART.sub("", text):
        return None
    seconds = sum(float(count) * _SPAN_SECONDS[unit] for count, unit in _SPAN_PART.findall(text))
    return timedelta(seconds=seconds) if seconds < timedelta.max.total_seconds() else None


def nanoseconds(value: Value) -> int | None:
    """From 1970 to an RFC 3339 instant, or to the start of a date in UTC."""
    if isinstance(value, str) and _DATE.fullmatch(value):
        value += "T00:00:00Z"
    instant = parse_instant(value)
    written = instant and _INSTANT.fullmatch(value)
    if not instant or not written:
        return None
    fraction = (written[1] or "")[1:10].ljust(9, "0")
    return (instant - _EPOCH) // _SECOND * _NANOS + int(fraction)


def add_duration(start: int, duration: Value) -> str | None:
    """The instant `duration` after `start` nanoseconds. None if malformed, or past year 9999.

    Years and months follow the calendar, and a day past a shorter month's end becomes its last.
    """
    parts = _DURATION.fullmatch(duration) if isinstance(duration, str) else None
    if not parts or len(duration) > 100:
        return None
    sign = -1 if parts[1] else 1
    years, months, weeks, days, hours, minutes = (int(part or 0) for part in parts.groups()[1:7])
    seconds = (((weeks * 7 + days) * 24 + hours) * 60 + minutes) * 60 + Decimal(parts[8] or 0)
    whole, fraction = divmod(start, _NANOS)
    carry, fraction = divmod(fraction + sign * int(seconds * _NANOS), _NANOS)
    try:
        end = _add_months(_EPOCH + whole * _SECOND, sign * (years * 12 + months)) + carry * _SECOND
    except (ValueError, OverflowError):
        return None
    return format_nanoseconds((end - _EPOCH) // _SECOND * _NANOS + fraction)


def format_nanoseconds(instant: int) -> str:
    """As `format_instant`, with up to nine digits of fraction."""
    whole, fraction = divmod(instant, _NANOS)
    seconds = format_instant(_EPOCH + whole * _SECOND).removesuffix("Z")
    return seconds + f".{fraction:09}".rstrip("0").removesuffix(".") + "Z"


def _add_months(instant: datetime, months: int) -> datetime:
    year, month = divmod(instant.year * 12 + instant.month - 1 + months, 12)
    last_day = calendar.monthrange(year, month + 1)[1]
    return instant.replace(year=year, month=month + 1, day=min(instant.day, last_day))
