"""Bounds what the requests in flight can hold, by turning the rest away with 503."""

from dataclasses import dataclass, field
from typing import Final, Self

from aiohttp import web

from memql.errors import Unavailable

MAX_REQUESTS: Final = 1024
MAX_BODIES_BYTES: Final = 32 * 1024 * 1024
MAX_REPLIES_BYTES: Final = 256 * 1024 * 1024
SMALL_BYTES: Final = 64 * 1024
"""Bodies and replies up to this size are bounded by their number, so large ones never bar them."""


@dataclass(eq=False, slots=True)
class Budget:
    what: str
    limit: int
    used: int = 0


@dataclass(slots=True)
class Room:
    """What one kind of caller may take up, so that a flood of one kind does not bar another."""

    requests: Budget = field(default_factory=lambda: Budget("requests", MAX_REQUESTS))
    bodies: Budget = field(default_factory=lambda: Budget("large bodies", MAX_BODIES_BYTES))
    replies: Budget = field(default_factory=lambda: Budget("large replies", MAX_REPLIES_BYTES))


class Seat:
    """One request's share of a room, given back when it leaves."""

    __slots__ = ("_held", "room")

    def __init__(self, room: Room) -> None:
        self.room = room
        self._held: dict[Budget, int] = {}

    def hold(self, budget: Budget, amount: int, *, refusable: bool = True) -> None:
        """Raises the share to `amount`. It is refused only once others have spent the budget."""
        others = budget.used - self._held.get(budget, 0)
        if refusable and others >= budget.limit:
            message = f"too many {budget.what} are in flight; try again shortly"
            raise Unavailable("overloaded", message)
        budget.used, self._held[budget] = others + amount, amount

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for budget, amount in self._held.items():
            budget.used -= amount


SEAT: Final = web.RequestKey("seat", Seat)
