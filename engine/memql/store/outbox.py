"""The outbox entries that a write appends. Delivering them is the business of `memql.sync`."""

from urllib.parse import quote

from memql.language.values import Payload


def topic(target: str) -> str:
    return f"outbox {target}"


def idempotency_key(concept: str, row_id: str, version: int, target: str) -> str:
    """Plain ASCII whatever the id holds, so it can travel in a header."""
    return f"{concept}|{quote(row_id, safe=':/')}|{version}|{target}"


def action(payload: Payload) -> str:
    retired = payload.get("deleted") is True or payload.get("active") is False
    return "retire" if retired else "upsert"
