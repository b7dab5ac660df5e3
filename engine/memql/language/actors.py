"""Who is acting, as authorization and the `actor` root see it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Final

RANKS: Final = {"owner": 400, "developer": 300, "admin": 200, "writer": 100, "reader": 50}

VERBS: Final = ("read", "create", "update", "delete", "execute")
_EVERYONE: Final = frozenset(RANKS)
_WRITERS: Final = _EVERYONE - {"reader"}
_STAFF: Final = frozenset({"developer", "admin"})
_ADMIN: Final = frozenset({"admin"})
GRANTS: Final[Mapping[str, Mapping[str, frozenset[str]]]] = {
    "data": {"read": _EVERYONE, "create": _WRITERS, "update": _WRITERS, "delete": _WRITERS},
    "construct": dict.fromkeys(VERBS, frozenset({"developer"})) | {"read": _STAFF},
    "deployment": {"execute": _STAFF},
    "principal": {"read": _STAFF, "create": _ADMIN, "update": _ADMIN, "delete": _ADMIN},
    "role": {"read": _STAFF, "create": _ADMIN, "update": _ADMIN},
    "agent": {"read": _EVERYONE, "create": _ADMIN},
    "admission": {"create": _STAFF},
    "cluster": {},
}
"""For `@requiresCapability`: who holds each verb on each resource, besides the owner."""


@dataclass(frozen=True, slots=True)
class Actor:
    user_id: str
    role: str
    identity_id: str = ""
    email: str = ""
    internal: bool = False
    """The engine itself is acting. This passes write tiers and `@serverOnly`, never a mirror."""
    connector: str | None = None
    """Set by `connector_actor` alone, and never inferred from `user_id`."""
    read_only: bool = False
    domains: tuple[str, ...] | None = None
    """The only domains that the caller's key reaches. These two hold whatever the role."""

    @property
    def is_cluster_owner(self) -> bool:
        return self.role == "owner"

    @property
    def is_limited(self) -> bool:
        return self.read_only or self.domains is not None

    @property
    def owns_every_domain(self) -> bool:
        return self.is_cluster_owner and self.domains is None

    @property
    def rank(self) -> int:
        return RANKS.get(self.role, 0)

    def holds(self, verb: str, resource: str) -> bool:
        """As `@requiresCapability` would judge it."""
        return self.is_cluster_owner or self.role in GRANTS[resource][verb]


def connector_actor(name: str) -> Actor:
    return Actor(f"connector:{name}", "connector", connector=name)


def system_actor(name: str) -> Actor:
    """The engine doing its own bookkeeping, with every row in reach."""
    return Actor(f"system:{name}", "owner", internal=True)
