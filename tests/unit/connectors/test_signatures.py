import base64
import hmac
import time
from datetime import UTC, datetime

import pytest
import standardwebhooks

from memql.connectors.http import HttpType
from memql.resources.connector import ConnectorSpec
from tests.unit.connectors.support import http_spec

BODY = '{"name": "a\u2028b",  "n": 1.10}'.encode()
KEY, OLD_KEY = ("whsec_" + base64.b64encode(seed * 24).decode() for seed in (b"n", b"o"))


def verifier(**webhook):
    spec = ConnectorSpec.model_validate(http_spec("http://127.0.0.1", {}, webhook=webhook))
    return HttpType().webhook(spec).verify


def mac(key, signed):
    return hmac.digest(key.encode(), signed, "sha256")


def standard(key, at):
    when = datetime.fromtimestamp(at, UTC)
    signature = standardwebhooks.Webhook(key).sign("msg_1", when, BODY.decode())
    return {"webhook-id": "msg_1", "webhook-timestamp": str(at), "webhook-signature": signature}


def stripe(key, at):
    return {"stripe-signature": f"t={at},v1={mac(key, b'%d.%s' % (at, BODY)).hex()}"}


TIMED = {
    "standard": ({"scheme": "standard-webhooks"}, standard),
    "stripe": ({"scheme": "stripe"}, stripe),
    "timestamped": (
        {"scheme": "hmac-sha256-hex", "signatureHeader": "X-Sig", "timestampHeader": "X-At"},
        lambda key, at: {"x-at": str(at), "x-sig": mac(key, b"%d.%s" % (at, BODY)).hex()},
    ),
}
SCHEMES = TIMED | {
    "hex": (
        {"scheme": "hmac-sha256-hex", "signatureHeader": "X-Sig", "signaturePrefix": "v0="},
        lambda key, at: {"x-sig": "v0=" + mac(key, BODY).hex().upper()},
    ),
    "base64": (
        {"scheme": "hmac-sha256-base64", "signatureHeader": "X-Sig"},
        lambda key, at: {"x-sig": base64.b64encode(mac(key, BODY)).decode()},
    ),
    "shopify": (
        {"scheme": "shopify"},
        lambda key, at: {"x-shopify-hmac-sha256": base64.b64encode(mac(key, BODY)).decode()},
    ),
    "github": (
        {"scheme": "github"},
        lambda key, at: {"x-hub-signature-256": "sha256=" + mac(key, BODY).hex()},
    ),
}


@pytest.mark.parametrize("name", SCHEMES)
def test_either_live_key_proves_the_raw_body_and_nothing_else_does(name):
    settings, sign = SCHEMES[name]
    verify, now = verifier(**settings), int(time.time())

    assert verify(sign(KEY, now), BODY, [KEY, OLD_KEY]).endswith(BODY)
    assert verify(sign(OLD_KEY, now), BODY, [KEY, OLD_KEY])
    assert verify(sign(KEY, now), BODY, [KEY + "\n"]), "as `echo` writes a Secret"
    assert verify(sign(OLD_KEY, now), BODY, [KEY]) is None
    assert verify(sign(KEY, now), BODY + b" ", [KEY]) is None
    assert verify(sign(KEY, now), BODY, []) is None
    assert verify({}, BODY, [KEY]) is None


@pytest.mark.parametrize("name", SCHEMES)
@pytest.mark.parametrize("junk", ["", "é\udc80", "t=,v1=", "v1,", "9" * 5000])
def test_a_malformed_header_is_unproven(name, junk):
    settings, sign = SCHEMES[name]
    headers = sign(KEY, int(time.time()))
    for header in headers:
        assert verifier(**settings)(headers | {header: junk}, BODY, [KEY]) is None


def test_a_blank_key_proves_nothing():
    settings, sign = SCHEMES["github"]
    assert verifier(**settings)(sign("", 0), BODY, ["\n"]) is None


@pytest.mark.parametrize("name", TIMED)
@pytest.mark.parametrize("offset", [-600, 600])
def test_a_timestamp_must_fall_in_the_replay_window(name, offset):
    settings, sign = TIMED[name]
    headers = sign(KEY, int(time.time()) + offset)

    assert verifier(**settings)(headers, BODY, [KEY]) is None
    assert verifier(**settings, replayWindow="1h")(headers, BODY, [KEY])


def test_the_vector_in_githubs_documentation():
    signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    headers, keys = {"x-hub-signature-256": signature}, ["It's a Secret to Everybody"]
    assert verifier(scheme="github")(headers, b"Hello, World!", keys)


def test_a_sender_that_is_rotating_may_offer_two_signatures():
    now = int(time.time())
    old, new = stripe(OLD_KEY, now)["stripe-signature"], stripe(KEY, now)["stripe-signature"]
    both = {"stripe-signature": f"{old},{new.partition(',')[2]}"}
    assert verifier(scheme="stripe")(both, BODY, [KEY])

    both = standard(OLD_KEY, now)
    both["webhook-signature"] += " " + standard(KEY, now)["webhook-signature"]
    assert verifier(scheme="standard-webhooks")(both, BODY, [KEY])
