import pytest

from memql.resources.connector import ConnectorSpec
from memql_operator.credentials import credentials
from memql_operator.secrets import KEYS_FILE, Keyring
from tests.unit.operator.objects import secret, snapshot


def signed_connector(secret_name):
    http = {
        "baseUrl": "http://127.0.0.1:1",
        "auth": {"bearer": "token"},
        "webhook": {"scheme": "github"},
    }
    reference = {"secretRef": {"name": secret_name}} if secret_name else {}
    return ConnectorSpec.model_validate({"type": "http", "http": http, **reference})


def test_a_replaced_webhook_key_lasts_for_the_grace_and_no_longer():
    first = Keyring().rotated({"crm": ["old"]}, now=0, grace=60)
    during = first.rotated({"crm": ["new"]}, now=100, grace=60)
    assert during.keys == {"crm": ["new", "old"]}
    assert during.rotated({"crm": ["new"]}, now=159, grace=60) == during
    after = during.rotated({"crm": ["new"]}, now=160, grace=60)
    assert after.keys == {"crm": ["new"]}
    assert len({first.revision, during.revision, after.revision}) == 3


def test_a_deleted_connectors_keys_go_at_once():
    assert Keyring().rotated({"crm": ["key"]}, 0, 60).rotated({}, 1, 60).keys == {}


def test_a_keyring_survives_a_restart_of_the_operator(installation):
    keyring = Keyring().rotated({"crm": ["old"]}, 0, 60).rotated({"crm": ["new"]}, 1, 60)
    stored = snapshot(secrets=[keyring.as_secret(installation)]).secret("acme-webhook-keys")
    assert Keyring.read(stored) == keyring
    assert Keyring.read({KEYS_FILE: "edited by hand"}) == Keyring()


@pytest.mark.parametrize(
    "name", ["acme-owner", "acme-database", "acme-webhook-keys", "more-settings", "registry"]
)
def test_no_connector_gets_a_secret_of_the_installation(installation, name):
    cluster = snapshot(secrets=[secret(name, token="t", webhookSecret="w")])
    found = credentials(installation, cluster, signed_connector(name))
    assert (found.secret, found.webhook_keys, found.lack.reason) == (None, (), "SecretReserved")


@pytest.mark.parametrize(
    ("name", "reason", "words"),
    [
        (None, "SecretMissing", "name one in spec.secretRef"),
        ("absent", "SecretMissing", "the Secret absent does not exist; create it with the keys"),
        ("partial", "SecretIncomplete", "the Secret partial has no value for token"),
    ],
)
def test_lacking_credentials_are_named_with_the_fix(installation, name, reason, words):
    cluster = snapshot(secrets=[secret("partial", webhookSecret="w")])
    lack = credentials(installation, cluster, signed_connector(name)).lack
    assert lack.reason == reason
    assert words in lack.message
