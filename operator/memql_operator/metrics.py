"""What only the operator knows: its verdict on each resource, and that it is still at work."""

from collections.abc import Iterable
from typing import Final

import prometheus_client
from aiohttp import web

from memql_operator.kube import Kind, name_of
from memql_operator.status_writer import Report

READY: Final = prometheus_client.Gauge(
    "memql_resource_ready",
    "Whether a resource's Ready condition is true.",
    ["kind", "name", "reason"],
)
RECONCILED: Final = prometheus_client.Gauge(
    "memql_operator_reconciled_timestamp_seconds",
    "When this replica last finished a pass over the namespace, or 0 if it has never led.",
)


def record(reports: Iterable[Report]) -> None:
    forget()
    for kind, body, status in reports:
        if kind is Kind.PIPELINE_RUN:  # one that failed is a result, not a fault to be mended
            continue
        ready = next(condition for condition in status.conditions if condition.type == "Ready")
        READY.labels(body["kind"], name_of(body), ready.reason).set(ready.status == "True")
    RECONCILED.set_to_current_time()


def forget() -> None:
    """A replica that stops leading must not go on showing its last verdicts."""
    READY.clear()


async def scrape(_: web.Request) -> web.Response:
    headers = {"Content-Type": prometheus_client.CONTENT_TYPE_LATEST}
    return web.Response(body=prometheus_client.generate_latest(), headers=headers)
