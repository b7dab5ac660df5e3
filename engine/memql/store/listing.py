"""What the builtins that list and show records share."""

from collections.abc import Mapping
from datetime import datetime
from uuid import UUID

import asyncpg

from memql.errors import MemqlError
from memql.language.values import Payload, Value, format_instant


def limit_of(args: Payload, default: int = 50, most: int = 1000) -> int:
    return min(max(int(args.get("limit") or default), 1), most)


def uuid_of(text: str, otherwise: MemqlError) -> UUID:
    try:
        return UUID(text)
    except ValueError:
        raise otherwise from None


def present(record: Mapping[str, Value] | asyncpg.Record) -> Payload:
    """As a client sees it: with its times as text, and no empty field."""
    return {
        name: format_instant(value) if isinstance(value, datetime) else value
        for name, value in record.items()
        if value is not None
    }
