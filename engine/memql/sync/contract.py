"""What a connector is to the sync runtime.

A `ConnectorType` is the declared half: it needs no credentials, so any process may ask it things.
Its `bind` gives the `Connector` that does the work, in that connector's drain alone. A connector
makes one try at each thing and writes nothing: retries, order and the version guard are ours.
"""

import abc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal, TypeAlias

from memql.language.concepts import Concept
from memql.language.program import Program
from memql.language.values import Payload, Value
from memql.resources.connector import ConnectorSpec


class ConnectorError(Exception):
    """A failure worth another try. Its text is shown to operators, so it holds no secret."""


class NotServed(ConnectorError):
    """The connector does not implement this, or is not configured for it. Work is parked."""


class Permanent(ConnectorError):
    """Trying again will not help."""


class Outage(ConnectorError):
    """The other system is unreachable or throttling. It spends no attempt, and all work waits."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@dataclass(frozen=True, slots=True)
class Domain:
    """How a connector serves one concept. The concept's data state gives the direction."""

    concept: str
    version_field: str | None = None
    """The mirror's field that holds the origin's own version. Without one, time decides."""
    mapping: str = ""
    """Changes when the same record would map differently, which starts a new backfill."""
    reconcile_every: timedelta | None = None
    poll_every: timedelta | None = None
    """How often to `list` with `since`, between full sweeps."""


@dataclass(frozen=True, slots=True)
class Record:
    """A record as the other system has it now: the whole payload, with no nulls at the top."""

    concept: str
    id: str
    payload: Payload


@dataclass(frozen=True, slots=True)
class Gone:
    concept: str
    id: str
    version: Value = None
    known: Payload = field(default_factory=dict)
    """Whatever mapped fields came with the news."""
    erase: bool = False
    """From `apply`: the origin demands that the record be erased, history and all."""


@dataclass(frozen=True, slots=True)
class Ref:
    """Names a record to `get`. From `apply`, it says that the record changed, but not how."""

    concept: str
    id: str
    known: Payload = field(default_factory=dict)
    """The fields last seen, for a system that needs more than an id to find a record."""
    remote_id: str | None = None


@dataclass(frozen=True, slots=True)
class Rejected:
    """A record that could not be mapped. It is set aside, and the rest go on."""

    concept: str
    id: str | None
    message: str
    field: str | None = None


@dataclass(frozen=True, slots=True)
class Page:
    records: Sequence[Record | Gone | Rejected]
    cursor: str | None
    """Opaque, and good across restarts. None only when the listing is known to be complete."""


@dataclass(frozen=True, slots=True)
class Delivery:
    """A verified webhook."""

    id: str
    headers: Mapping[str, str]
    """In lower case, and only those that its `Webhook` keeps."""
    body: bytes
    received_at: datetime


@dataclass(slots=True)
class Entry:
    """One version of a row that MemQL owns, on its way out."""

    key: str
    concept: str
    row_id: str
    version: int
    action: Literal["upsert", "retire"]
    payload_json: bytes
    """As a client would see it. It is left encoded, since most connectors only pass it on."""
    remote_id: str | None = None
    """The last one that a `Pushed` gave for this row and target."""
    uncertain: bool = False
    """An earlier try for this row may have arrived."""


@dataclass(frozen=True, slots=True)
class Pushed:
    remote_id: str | None = None


Change: TypeAlias = Record | Gone | Ref | Rejected


class Connector:
    """A batch method answers each item in order. What it raises is the answer to all of them.

    A batch holds one concept, and no row twice. Size it to what one request can carry: the runtime
    makes the calls side by side, so that a slow one holds up no other.
    """

    timeout: float = 10
    """The seconds allowed for one call. After a crash, a row that was in flight waits as long."""
    concurrency: int = 8
    """The most calls of `push` at a time, and likewise of `get`."""

    def push_batch(self, concept: str) -> int:
        return 1

    def get_batch(self, concept: str) -> int:
        return 1

    async def apply(self, delivery: Delivery) -> Sequence[Change]:
        """Maps a webhook, without calling out. Nothing means that no domain wanted it."""
        raise NotServed("this connector takes no webhooks")

    async def list(self, concept: str, cursor: str | None, since: datetime | None) -> Page:
        """Every record, or with `since` at least those changed from then on."""
        raise NotServed(f"this connector cannot list {concept}")

    def can_get(self, concept: str) -> bool:
        return False

    async def get(self, refs: Sequence[Ref]) -> Sequence[Change | ConnectorError]:
        """`Gone` is proof of absence. The `Ref` itself means "cannot tell", and changes nothing.

        For a pushed concept, a `Record` has the fields that can be read, None for a cleared one.
        """
        raise NotServed("this connector cannot fetch a record")

    async def push(self, entries: Sequence[Entry]) -> Sequence[Pushed | ConnectorError]:
        raise NotServed("this connector cannot push")

    async def ensure_subscriptions(self) -> None:
        """Called once bound, and again from time to time."""

    async def close(self) -> None:
        """Releases its connections."""


@dataclass(frozen=True, slots=True)
class Webhook:
    verify: Callable[[Mapping[str, str], bytes, Sequence[str]], bytes | None]
    """From headers, raw body and live keys to the bytes that were signed, or None if unproven."""
    headers: tuple[str, ...] = ()
    """Those to stage, in lower case. They are part of what makes a delivery a duplicate."""


class ConnectorType(abc.ABC):
    """Found by name in the entry point group `memql.connectors`."""

    @abc.abstractmethod
    def domains(self, spec: ConnectorSpec, concepts: Mapping[str, Concept]) -> Sequence[Domain]:
        """`concepts` are those that name this connector."""

    def problems(self, spec: ConnectorSpec, concepts: Mapping[str, Concept]) -> Sequence[str]:
        """Where the spec does not fit those concepts, each with its fix."""
        return ()

    def secret_keys(self, spec: ConnectorSpec) -> Sequence[str]:
        """The keys that its Secret must have."""
        return ()

    def webhook(self, spec: ConnectorSpec) -> Webhook | None:
        return None

    def webhook_keys(self, spec: ConnectorSpec, secret: Mapping[str, str]) -> Sequence[str]:
        """The live signing keys: two, during a rotation."""
        return [
            secret[key] for key in ("webhookSecret", "previousWebhookSecret") if secret.get(key)
        ]

    @abc.abstractmethod
    def bind(
        self,
        name: str,
        spec: ConnectorSpec,
        secret: Mapping[str, str],
        concepts: Mapping[str, Concept],
    ) -> Connector:
        """Called on the event loop, and does no I/O."""


def concepts_naming(connector: str, program: Program) -> dict[str, Concept]:
    return {key: one for key, one in program.concepts.items() if connector in one.connectors}
