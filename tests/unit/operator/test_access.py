"""What the operator does for declared keys and for analysts."""

import base64

import pytest

from memql.store.views import reader
from memql.store.views.gates import Problem, State
from memql_operator.api_keys import api_key_status, declared_keys
from memql_operator.records import Records
from memql_operator.sql_views import SqlViews, Views
from tests.unit.operator.objects import resource, secret, snapshot


def api_key(name, secret_name, created="2026", user="kim"):
    spec = {"user": user, "role": "owner", "secretRef": {"name": secret_name}}
    return resource(name, spec, created=created)


def test_a_key_that_cannot_be_declared_says_why_and_disturbs_no_other(installation):
    bodies = [
        api_key("web", "web"),
        api_key("a-later-copy", "web", created="2027"),
        api_key("borrowed", "acme-owner"),
        api_key("early", "absent"),
        api_key("odd", "web", user="system:seed"),
    ]
    secrets = [secret("web", key="w" * 32), secret("acme-owner", key="o" * 32)]

    found = declared_keys(installation, snapshot(api_keys=bodies, secrets=secrets))

    assert list(found.keys) == ["web"]
    outcomes = [(body, found.refusals.get(body["metadata"]["name"], "id")) for body in bodies]
    reasons = [api_key_status(*outcome, "now").conditions[0].reason for outcome in outcomes]
    assert reasons == ["Serving", "Refused", "SecretReserved", "SecretMissing", "Refused"]


@pytest.mark.parametrize(
    ("tried_for", "problem", "reason"),
    [
        ("older", None, "Progressing"),
        ("this", None, "Serving"),
        ("this", Problem("ReaderRoleMissing", "it may not create roles"), "ReaderRoleMissing"),
    ],
)
def test_a_bundle_hears_of_its_own_views_at_this_source(tried_for, problem, reason):
    views = Views([State("v1:lib:book", "lib", tried_for, problem)])
    assert views.finding("lib", "this").reason == reason
    assert views.finding("other", "this") is None


async def no_steps(runs):
    pass


async def test_the_readers_password_follows_its_secret(installation, db, stacks):
    class Kube(list):
        async def create(self, _, body):
            self.append(body)

    async def verifier(*secrets):
        await sql_views.serve(snapshot(secrets=secrets), "postgresql://app:pw@pg/db?password=pw")
        return await db.pool.fetchval("SELECT rolpassword FROM pg_authid WHERE oid = $1", role.oid)

    created, records, role = Kube(), Records(lambda: None, no_steps), await reader.ensure(db)
    stacks().push_async_callback(records.close)
    await records.use(db.url)
    sql_views = SqlViews(created, installation, records)

    first = await verifier()
    data = {key: base64.b64decode(text).decode() for key, text in created[0]["data"].items()}
    assert data["uri"] == f"postgresql://{role.name}:{data['password']}@pg/db"
    assert first == await verifier(*created)
    assert await verifier() not in (first, None)
    assert await verifier(secret("acme-reader", password="")) is None
