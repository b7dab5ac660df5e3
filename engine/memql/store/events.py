"""Which automations a write or a topic concerns, and the events that are stored for them."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import Final

from memql.language.constructs import Automation, EventTrigger, WriteTrigger
from memql.language.program import Program, per_program
from memql.language.topics import row_topic, topic_matches
from memql.language.values import Payload, Row, Value, current_instant
from memql.store.database import Connection
from memql.store.writes import Stored, Write

TOPIC: Final = "events"


class Subscriptions:
    def __init__(self, program: Program) -> None:
        self._patterns: list[tuple[str, str]] = []
        self.before_create: defaultdict[str, list[Automation]] = defaultdict(list)
        self.before_update: defaultdict[str, list[Automation]] = defaultdict(list)
        self.subscribers = functools.lru_cache(maxsize=4096)(self._subscribers)
        for automation in sorted(program.automations.values(), key=_own_name):
            trigger = None if automation.disabled else automation.trigger
            if isinstance(trigger, EventTrigger):
                self._patterns.append((trigger.topic, automation.name))
            elif isinstance(trigger, WriteTrigger):
                if trigger.before != "update":
                    self.before_create[trigger.concept].append(automation)
                if trigger.before != "create":
                    self.before_update[trigger.concept].append(automation)

    def _subscribers(self, topic: str) -> tuple[str, ...]:
        return tuple(name for pattern, name in self._patterns if topic_matches(pattern, topic))

    def watch_new_rows(self, concept: str) -> bool:
        return concept in self.before_create or bool(
            self.subscribers(row_topic("created", concept))
        )

    def fired(
        self, write: Write, row: Row, before: Stored | None, retired: bool
    ) -> Iterator[tuple[str, Payload]]:
        """Each subscribed automation with its event."""
        if retired:
            kinds: tuple[str, ...] = ("deleted",) if before and not before.retired else ()
        else:
            kinds = ("created", "updated") if write.is_update else ("created",)
        for kind in kinds:
            if automations := self.subscribers(row_topic(kind, row.concept)):
                event = row_event(kind, row, before)
                for automation in automations:
                    yield automation, event


@per_program
def subscriptions(program: Program) -> Subscriptions:
    return Subscriptions(program)


def event(kind: str, topic: str, payload: Payload, actor_id: str, timestamp: str) -> Payload:
    """What an automation sees as `event`."""
    return {
        "topic": topic,
        "kind": kind,
        "payload": payload,
        "actor": {"id": actor_id},
        "timestamp": timestamp,
    }


def row_event(kind: str, row: Row, before: Stored | None = None) -> Payload:
    topic, payload = row_topic(kind, row.concept), _payload(kind, row, before)
    return event(f"node.{kind}", topic, payload, row.created_by, row.created_at)


def is_about_row(event: Payload) -> bool:
    return bool(event["kind"].startswith("node."))


def addressed(program: Program, event: Payload, cause: Value = None) -> list[Payload]:
    """A copy for each subscriber, as `memql.append_events(jsonb)` takes them.

    Call that function in the statement or transaction that causes the event, and hint `TOPIC`
    after the commit.
    """
    automations = subscriptions(program).subscribers(event["topic"])
    return [{"automation": name, "event": event, "cause": cause} for name in automations]


async def append(connection: Connection, events: list[Payload]) -> None:
    await connection.execute("SELECT memql.append_events($1)", events)


async def announce(
    connection: Connection, program: Program, topic: str, payload: Payload, actor_id: str
) -> None:
    """Publishes for native code, in its transaction. Hint `TOPIC` after the commit."""
    now = current_instant()
    if copies := addressed(program, event("message", topic, payload, actor_id, now)):
        await append(connection, copies)


def _own_name(automation: Automation) -> tuple[str, str]:
    return automation.name.rpartition(".")[2], automation.name


def _payload(kind: str, row: Row, before: Stored | None) -> Payload:
    payload = {
        **row.payload,
        "id": row.id,
        "nodeId": row.id,
        "concept": row.concept,
        "nodeType": row.type,
        "actor": row.created_by,
        "provenance": row.provenance,
        "payload": row.payload,
    }
    if kind == "created":
        payload["createdAt"] = row.created_at[:19] + "Z"
        payload["firstVersion"] = before is None
    elif kind == "updated" and before:
        status = before.payload.get("status")
        if status and isinstance(status, str):
            payload["oldStatus"] = status
    return payload
