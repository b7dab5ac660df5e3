"""What is stored of a connector's errors."""

import base64
from urllib.parse import quote

import pytest

from memql.sync.texts import MAX_CHARACTERS, Redactor

SECRET = "s3cr3t/with+signs="


@pytest.mark.parametrize(
    "echo", [SECRET, quote(SECRET, safe=""), base64.b64encode(SECRET.encode()).decode()]
)
def test_a_secret_is_hidden_however_the_other_system_echoes_it(echo):
    assert Redactor([f"{SECRET}\n"])(f"bad key {echo}") == "bad key <redacted>"


def test_cutting_a_long_message_leaves_no_start_of_a_secret():
    assert SECRET[:5] not in Redactor([SECRET])("x" * (MAX_CHARACTERS - 5) + SECRET)
