"""Webhook signature schemes. Each proves the raw body with HMAC-SHA256, under any live key."""

import base64
import hmac
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Final, TypeAlias

Headers: TypeAlias = Mapping[str, str]
Decoder: TypeAlias = Callable[[str], bytes]

_EPOCH_SECONDS: Final = re.compile(r"[0-9]{1,12}")


def from_base64(text: str) -> bytes:
    return base64.b64decode(text + "==")


@dataclass(frozen=True, slots=True)
class HeaderHmac:
    """One header holds the signature of the body or, with a timestamp, of `timestamp.body`."""

    header: str
    decode: Decoder
    prefix: str = ""
    timestamp_header: str | None = None
    window: float = 0

    def __call__(self, headers: Headers, body: bytes, keys: Sequence[str]) -> bytes | None:
        if self.timestamp_header:
            timestamp = headers.get(self.timestamp_header, "")
            if not _is_recent(timestamp, self.window):
                return None
            body = f"{timestamp}.".encode() + body
        signature = headers.get(self.header, "").removeprefix(self.prefix)
        return _proven(body, _decoded(self.decode, [signature]), _decoded(str.encode, keys))


GITHUB: Final = HeaderHmac("x-hub-signature-256", bytes.fromhex, prefix="sha256=")
SHOPIFY: Final = HeaderHmac("x-shopify-hmac-sha256", from_base64)


@dataclass(frozen=True, slots=True)
class Stripe:
    """`Stripe-Signature: t=...,v1=...`, with one `v1` for each of the sender's live secrets."""

    window: float

    def __call__(self, headers: Headers, body: bytes, keys: Sequence[str]) -> bytes | None:
        elements = headers.get("stripe-signature", "").split(",")
        timestamp = next(iter(_tagged("t=", elements)), "")
        if not _is_recent(timestamp, self.window):
            return None
        signatures = _decoded(bytes.fromhex, _tagged("v1=", elements))
        return _proven(f"{timestamp}.".encode() + body, signatures, _decoded(str.encode, keys))


@dataclass(frozen=True, slots=True)
class StandardWebhooks:
    """Signs `id.timestamp.body`. A key is base64, after an optional `whsec_`."""

    window: float

    def __call__(self, headers: Headers, body: bytes, keys: Sequence[str]) -> bytes | None:
        message, timestamp = headers.get("webhook-id", ""), headers.get("webhook-timestamp", "")
        if not message or not _is_recent(timestamp, self.window):
            return None
        offered = _tagged("v1,", headers.get("webhook-signature", "").split())
        return _proven(
            f"{message}.{timestamp}.".encode(errors="surrogateescape") + body,
            _decoded(from_base64, offered),
            _decoded(from_base64, [key.strip().removeprefix("whsec_") for key in keys]),
        )


def _is_recent(timestamp: str, window: float) -> bool:
    return bool(_EPOCH_SECONDS.fullmatch(timestamp)) and abs(time.time() - int(timestamp)) <= window


def _tagged(tag: str, elements: Iterable[str]) -> list[str]:
    return [item.removeprefix(tag) for item in map(str.strip, elements) if item.startswith(tag)]


def _decoded(decode: Decoder, texts: Iterable[str]) -> list[bytes]:
    """Those that are well formed and not empty: anyone can sign with an empty key."""
    found = []
    for text in texts:
        try:
            found.append(decode(text.strip()))
        except ValueError:
            continue
    return [item for item in found if item]


def _proven(signed: bytes, signatures: Sequence[bytes], keys: Sequence[bytes]) -> bytes | None:
    for key in keys:
        expected = hmac.digest(key, signed, "sha256")
        if any(hmac.compare_digest(expected, signature) for signature in signatures):
            return signed
    return None
