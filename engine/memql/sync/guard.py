"""The version guard: whether news of a record may replace what the mirror holds. It does no I/O.

The origin's versions decide where both sides have one and they differ. Otherwise a read of the
origin wins if it began after the mirror learned what it holds, and a webhook, which may be of any
age, makes us ask the origin. Only where that cannot be done does its delivery time decide.

A row's stamp keeps `at`, when that was learned, and for a tombstone the delete's own `version`,
or `erased`.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Final, Literal, NamedTuple, TypeAlias

from memql.language.instants import nanoseconds
from memql.language.validation import storable
from memql.language.values import Payload, Value, exact, identity, is_number, is_unset
from memql.store.writes import Change, Stored

Outcome: TypeAlias = Literal["applied", "unchanged", "stale", "refetched", "rejected"]

_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
_NUMERAL: Final = re.compile(r"-?\d+(\.\d+)?", re.ASCII)


@dataclass(frozen=True, slots=True)
class Source:
    """How a piece of news reached us."""

    kind: Literal["webhook", "listing", "fetch"]
    at: int
    """When the webhook was received, or the read began, in microseconds by the database's clock."""
    origin_away: bool = False
    force: bool = False
    """An operator says that the origin's versions have gone back, as after a restore."""


class Verdict(NamedTuple):
    outcome: Outcome
    change: Change | None = None
    doubtful: bool = False
    """Only the origin can say what is true now."""


def micros(instant: datetime) -> int:
    return (instant - _EPOCH) // timedelta(microseconds=1)


def compare(left: Value, right: Value) -> int | None:
    """Orders instants as instants, numbers as numbers, and other text as text. None if unlike."""
    (kind, ours), (other_kind, theirs) = _ordinal(left), _ordinal(right)
    if kind is None or kind != other_kind:
        return None
    return int(ours > theirs) - int(ours < theirs)


def judge(
    payload: Payload | None,
    version: Value,
    stored: Stored | None,
    version_field: str | None,
    source: Source,
    can_ask: bool,
) -> Verdict:
    """`payload` is None for news of a delete."""
    is_webhook = source.kind == "webhook"
    if stored is None:
        outcome: Outcome = "unchanged" if payload is None else "applied"
        change = _change(payload, version, {}, source.at)
        return Verdict(outcome, change, is_webhook and is_unset(version))

    if is_erased(stored):
        return _after_erasure(payload, version, learned_at(stored), source, can_ask)
    known_at = learned_at(stored)
    is_later = source.at >= known_at
    order = None if source.force else compare(version, _held_version(stored, version_field))
    if order is not None and order < 0:
        return Verdict("stale")
    if _says_the_same(payload, stored):
        if is_webhook and can_ask and order is None and payload is not None:
            return Verdict("unchanged", doubtful=True)  # a read in flight may say otherwise
        return Verdict("unchanged", _restamp(stored, version, source))

    change = _change(payload, version, stored.payload, max(source.at, known_at))
    # A delete that came with no version may have followed any number of updates that we missed.
    undated_delete = stored.retired and "version" not in (stored.stamp or ())
    if (order == 1 and not undated_delete) or (order == 0 and payload is None):
        return Verdict("applied", change)
    if not is_webhook:
        overtaken = Verdict("stale", doubtful=source.kind == "fetch")
        return Verdict("applied", change) if is_later else overtaken
    if order == 0 and stored.retired:
        return Verdict("stale", doubtful=True)
    # Hiding a deleted record need not wait for the origin to come back.
    if can_ask and not (payload is None and source.origin_away):
        return Verdict("refetched", doubtful=True)
    if undated_delete and not is_unset(version):
        return _after_undated_delete(change, version, order, known_at)
    return Verdict("applied", change, doubtful=True) if is_later else Verdict("stale")


def learned_at(stored: Stored) -> int:
    """A row without a stamp was written while MemQL was its origin."""
    at: int = stored.stamp["at"] if stored.stamp else micros(stored.created_at)
    return at


def erased_stamp(at: int) -> Payload:
    return {"at": at, "erased": True}


def is_erased(stored: Stored | None) -> bool:
    return stored is not None and "erased" in (stored.stamp or ())


def _after_erasure(
    payload: Payload | None, version: Value, at: int, source: Source, can_ask: bool
) -> Verdict:
    """A webhook may be late and a listing cached, so a return needs proof that it is new."""
    if payload is None:
        return Verdict("unchanged")
    kind, ordinal = _ordinal(version)
    is_believed = source.at >= at and (source.kind == "fetch" or source.force)
    if is_believed or (not can_ask and kind == "instant" and ordinal > at * 1000):
        return Verdict("applied", Change(payload, False, {"at": max(source.at, at)}))
    return Verdict("stale", doubtful=True)


def _ordinal(version: Value) -> tuple[str | None, Value]:
    if isinstance(version, str) and version:
        if (instant := nanoseconds(version)) is not None:
            return "instant", instant
        return ("number", Decimal(version)) if _NUMERAL.fullmatch(version) else ("text", version)
    if is_number(version) and Decimal(number := exact(version)).is_finite():
        return "number", number
    return None, None


def _held_version(stored: Stored, version_field: str | None) -> Value:
    if not stored.stamp or version_field is None:
        return None
    return stored.stamp.get("version", stored.payload.get(version_field))


def _says_the_same(payload: Payload | None, stored: Stored) -> bool:
    if payload is None or stored.retired:
        return payload is None and stored.retired
    storable(payload, "")  # which bounds its depth
    return identity(payload) == identity(stored.payload)


def _change(payload: Payload | None, version: Value, last: Payload, at: int) -> Change:
    if payload is not None:
        return Change(payload, False, {"at": at})
    return Change(last, True, {"at": at} if is_unset(version) else {"at": at, "version": version})


def _restamp(stored: Stored, version: Value, source: Source) -> Change | None:
    """Keeps an older read from undoing a confirmation. A listing would rewrite every row for it."""
    if source.kind == "listing" and stored.stamp:
        return None
    stamp = {**(stored.stamp or {}), "at": max(source.at, learned_at(stored))}
    if stored.retired and not is_unset(version):
        stamp["version"] = version
    return Change(stored.payload, stored.retired, stamp, appends=False)


def _after_undated_delete(change: Change, version: Value, order: int | None, at: int) -> Verdict:
    """With no origin to ask, tells a late create from a real return as well as can be done."""
    kind, ordinal = _ordinal(version)
    if kind == "instant":
        return Verdict("applied", change) if ordinal > at * 1000 else Verdict("stale")
    if order == 1:
        return Verdict("applied", change)
    # The first that we hear of the record is taken to be what was deleted.
    return Verdict("stale", Change({}, True, {"at": at, "version": version}, appends=False))
