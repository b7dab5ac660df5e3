"""The one place that writes status: only what changed, with an Event for each transition."""

import asyncio
import contextlib
import logging
from collections.abc import Iterable, Iterator
from typing import Final, TypeAlias

from memql.resources.conditions import ResourceStatus
from memql_operator.conditions import HEALTHY, Finding, Reason, conditions
from memql_operator.kube import Kind, Kube, Object, Outdated, condition_of, name_of

Report: TypeAlias = tuple[Kind, Object, ResourceStatus]

AT_ONCE: Final = 16
NORMAL: Final = {*HEALTHY, Reason.PAUSED}
log = logging.getLogger(__name__)


def held_up(body: Object, model: type[ResourceStatus], cause: Finding, now: str) -> ResourceStatus:
    """The status as it was, but not ready: for when nothing can be judged."""
    before = model.model_validate(body.get("status", {}))
    kept = [c for c in before.conditions if c.type not in ("Ready", "Stalled")]
    update = {
        "observed_generation": body["metadata"]["generation"],
        "conditions": [*conditions(body, now, {"Ready": cause}, {}), *kept],
    }
    return before.model_copy(update=update)


async def write_statuses(kube: Kube, reports: Iterable[Report], now: str) -> set[Kind]:
    """Returns the kinds that were written to."""
    slots = asyncio.Semaphore(AT_ONCE)

    async def write(kind: Kind, body: Object, status: Object) -> None:
        async with slots:
            with contextlib.suppress(Outdated):  # that change brings another pass
                await kube.replace(kind, {**body, "status": status}, "status")
                for condition in transitions(body, status):
                    log.info("%s %s: %s", body["kind"], name_of(body), condition["message"])
                    await kube.create(Kind.EVENT, _event(body, condition, now))

    rendered = ((k, body, s.model_dump(mode="json", exclude_none=True)) for k, body, s in reports)
    changed = [(kind, body, status) for kind, body, status in rendered if body["status"] != status]
    for outcome in await asyncio.gather(*(write(*one) for one in changed), return_exceptions=True):
        if outcome:
            raise outcome
    return {kind for kind, _, _ in changed}


def transitions(body: Object, status: Object) -> Iterator[Object]:
    """The conditions that have something new to say, each reason once."""
    told = {Reason.PROGRESSING}
    for condition in status["conditions"]:
        before = condition_of(body, condition["type"])
        # A sync error names a row, so in a backlog it would be news at every pass.
        keys = ("reason",) if condition["reason"] == Reason.SYNC_FAILING else ("reason", "message")
        is_news = any(before.get(key) != condition[key] for key in keys)
        if is_news and condition["reason"] not in told:
            yield condition
        told.add(condition["reason"])


def _event(body: Object, condition: Object, now: str) -> Object:
    metadata = body["metadata"]
    return {
        "metadata": {"generateName": f"{metadata['name']}-"},
        "involvedObject": {
            **{key: body[key] for key in ("apiVersion", "kind")},
            **{key: metadata[key] for key in ("namespace", "name", "uid")},
        },
        "type": "Normal" if condition["reason"] in NORMAL else "Warning",
        "reason": condition["reason"],
        "message": condition["message"],
        "source": {"component": "memql-operator"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
