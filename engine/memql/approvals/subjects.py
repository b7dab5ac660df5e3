"""What an approval is about, who may decide it, and how it stands."""

import functools
import hashlib
from dataclasses import dataclass
from typing import Final, Literal, Self, TypeAlias

from memql.errors import Forbidden, Invalid, TooLarge
from memql.language.actors import RANKS
from memql.language.validation import storable
from memql.language.values import Payload, text
from memql.workflows.interpreter import Halt

Status: TypeAlias = Literal["pending", "approved", "rejected", "withdrawn"]

MAX_CONTENT_BYTES: Final = 2 << 20
MAX_NAME: Final = 63


class Pending(Halt):
    """Nobody has decided yet. It ends the recipe, which its owner replays at the decision."""


@dataclass(frozen=True)
class Subject:
    kind: str
    """One word, such as `release`. It names the topics `approval.<kind>.*`."""
    id: str
    """What its owner knows it by."""
    content: Payload
    """Everything that the decision is about. The person sees exactly this."""
    summary: str
    requested_by: str
    row: tuple[str, str] | None = None
    """The concept and short id of a row that the content quotes."""
    domains: tuple[str, ...] | None = None
    """Those that the content may come from. With None, no key limited to domains sees it."""
    is_private: bool = False
    """Hides it from owners too, unless they may decide it."""

    @functools.cached_property
    def canonical(self) -> str:
        storable(self.content, "content")
        canonical = text(self.content)
        if len(canonical.encode()) > MAX_CONTENT_BYTES:
            message = f"what a person is asked to approve holds at most {MAX_CONTENT_BYTES} bytes"
            raise TooLarge("approval_too_large", message)
        return canonical

    @property
    def digest(self) -> str:
        return digest_of(self.content)


@dataclass(frozen=True, slots=True)
class Terms:
    role: str
    """The lowest that may decide."""
    users: tuple[str, ...] | None = None
    """If given, only these."""
    allow_requester: bool = False
    name: str = "review"

    @classmethod
    def of(cls, args: Payload, requested_by: str) -> Self:
        """From the arguments of `platform.awaitApproval`."""
        users, name = args.get("users"), args.get("name") or "review"
        allow_requester = bool(args.get("allowRequester"))
        if users is not None and set(users) <= {"", "" if allow_requester else requested_by}:
            message = f"nobody could decide it; name a reviewer other than {requested_by}"
            raise Invalid("argument_invalid", message, field="users")
        if len(name) > MAX_NAME:
            raise Invalid("argument_invalid", f"name holds {MAX_NAME} characters", field="name")
        return cls(args["role"], users and tuple(users), allow_requester, name)

    @property
    def roles(self) -> list[str]:
        return [role for role, rank in RANKS.items() if rank >= RANKS[self.role]]


@dataclass(frozen=True, slots=True)
class Approval:
    id: str
    name: str
    status: Status
    decided_by: str | None
    decided_role: str | None
    note: str | None
    is_closed: bool

    def require(self) -> None:
        """Raises unless it allows its subject now."""
        if self.status == "pending":
            message = f"a person has yet to decide: see `memql approval show {self.id}`"
            raise Pending("approval_pending", message, approval=self.id)
        if self.status == "rejected":
            message = f"{self.decided_by} rejected it" + (f": {self.note}" if self.note else "")
            raise Forbidden("approval_rejected", message, approval=self.id)
        if self.is_closed:
            message = "its approval has been used or withdrawn"
            raise Forbidden("approval_closed", message, approval=self.id)


def digest_of(content: Payload) -> str:
    """Of compact JSON with sorted keys, in UTF-8."""
    return "sha256:" + hashlib.sha256(text(content).encode()).hexdigest()
