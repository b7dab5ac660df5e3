"""Takes in a webhook: verifies it, and makes it durable for the connector's drain to apply."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Final

from memql.errors import NotFound, Unauthenticated, Unavailable
from memql.language.values import Payload, Row, current_instant, encode_json
from memql.store import events
from memql.store.sql import statements
from memql.store.store import Store
from memql.sync.contract import Webhook
from memql.sync.texts import printable

SQL = statements(__file__)
CONCEPT: Final = "v1:platform:inboundRequest"
UNROUTED_SECONDS: Final = 1.0
"""The table is the queue: a request that the routing automation misses comes due after this."""
NEVER_KEPT: Final = frozenset({"authorization", "proxy-authorization", "cookie"})


def topic(connector: str) -> str:
    return f"inbound {connector}"


async def stage(
    store: Store,
    connector: str,
    webhook: Webhook,
    headers: Mapping[str, str],
    body: bytes,
    keys: Sequence[str],
) -> str:
    """Gives the request's id, which a redelivery shares."""
    if not keys:
        message = f"{connector} has no webhook key yet; put one in its Secret"
        raise Unavailable("webhook_key_missing", message)
    headers = {name.lower(): value for name, value in headers.items()}
    signed = webhook.verify(headers, body, keys)
    if signed is None:
        raise Unauthenticated("signature_invalid", "the signature is missing, wrong or too old")

    kept = {
        name: printable(headers[name])
        for name in sorted(webhook.headers)
        if name in headers and name not in NEVER_KEPT
    }
    request_id = hashlib.sha256(encode_json([connector, kept]) + signed).hexdigest()[:32]
    text = body.decode(errors="replace")
    is_text = "\0" not in text and text.encode() == body
    content_type = printable(headers.get("content-type", ""), 200)
    payload = {
        "source": connector,
        "medium": "webhook",
        "body": text if is_text else "",
        "contentType": content_type,
        "headersJson": encode_json(kept).decode(),
        "dedupeKey": request_id,
    }
    columns = (request_id, connector, kept, body, is_text, content_type)
    created = events.addressed(store.program, _created(request_id, payload))
    is_new = await store.db.pool.fetchval(SQL["stage"], *columns, UNROUTED_SECONDS, created)
    store.hints.send(events.TOPIC if is_new else topic(connector))
    return request_id


async def route(store: Store, request_id: str) -> str:
    """Hands a request to the connector that its source names, and gives that name."""
    source: str | None = await store.db.pool.fetchval(SQL["route"], request_id, UNROUTED_SECONDS)
    if source is None:
        raise NotFound("request_not_found", f"no inbound request has the id {request_id}")
    store.hints.send(topic(source))
    return source


async def requeue(store: Store, connector: str) -> int:
    """Gives the failed requests a fresh start."""
    requeued = await store.db.pool.fetch(SQL["requeue"], connector)
    store.hints.send(topic(connector))
    return len(requeued)


def _created(request_id: str, payload: Payload) -> Payload:
    now = current_instant()
    payload = {**payload, "signatureVerified": True, "status": "received", "receivedAt": now}
    row = Row(f"{CONCEPT}:{request_id}", CONCEPT, "object", 1, now, "system:datasync", {}, payload)
    return events.row_event("created", row)
