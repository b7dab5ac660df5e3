"""Damaged cursors and signature headers are refused, and never prove anything new."""

import base64
import hmac
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memql.connectors import signatures
from memql.errors import Invalid
from memql.store.reads.cursors import Cursors, Position
from tests.unit.fuzz.damage import damaged, fuzzing

CURSORS = Cursors(bytes(32))
CURSOR = CURSORS.seal(Position("row", 3, ["key"]), b"subject")

KEY, BODY, NOW, WINDOW = "c2VjcmV0", b'{"id": 1}', str(int(time.time())), 86_400


def mac(prefix="", key=KEY.encode()):  # noqa: B008
    return hmac.digest(key, prefix.encode() + BODY, "sha256")


def b64(data):
    return base64.b64encode(data).decode()


SCHEMES = {
    "github": (signatures.GITHUB, {"x-hub-signature-256": f"sha256={mac().hex()}"}),
    "shopify": (signatures.SHOPIFY, {"x-shopify-hmac-sha256": b64(mac())}),
    "timestamped": (
        signatures.HeaderHmac("signature", bytes.fromhex, timestamp_header="at", window=WINDOW),
        {"signature": mac(f"{NOW}.").hex(), "at": NOW},
    ),
    "stripe": (
        signatures.Stripe(WINDOW),
        {"stripe-signature": f"t={NOW},v1=00,v1={mac(f'{NOW}.').hex()}"},
    ),
    "standard": (
        signatures.StandardWebhooks(WINDOW),
        {
            "webhook-id": "m1",
            "webhook-timestamp": NOW,
            "webhook-signature": f"v1,{b64(mac(f'm1.{NOW}.', base64.b64decode(KEY)))}",
        },
    ),
}


@fuzzing
@given(damaged(CURSOR).filter(lambda cursor: cursor != CURSOR))
def test_a_damaged_cursor_is_refused(cursor):
    with pytest.raises(Invalid, match="cursor_invalid"):
        CURSORS.open(cursor, b"subject", Position)


@pytest.mark.parametrize("scheme", SCHEMES)
@fuzzing
@given(st.data())
def test_damaged_headers_prove_what_was_signed_or_nothing(scheme, data):
    verify, headers = SCHEMES[scheme]
    name = data.draw(st.sampled_from(list(headers)))
    altered = headers | {name: data.draw(damaged(headers[name]))}

    signed = verify(headers, BODY, [KEY])

    assert signed
    assert verify(altered, BODY, [KEY]) in (signed, None)
    assert verify(altered, BODY + b" ", [KEY]) is None
    assert verify(altered, BODY, ["b3RoZXI=", ""]) is None
