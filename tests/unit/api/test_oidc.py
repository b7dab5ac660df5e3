"""Bearer tokens, against an issuer that publishes its keys as OpenID Connect Discovery says."""

import time

import jwt
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from memql.api import authentication, oidc
from memql.client import Client
from memql.errors import Forbidden, Unauthenticated, Unavailable
from memql.store import users
from memql.workflows import personal

WHO = """
@actor
logic who { return {user: actor.userId, role: actor.role, email: actor.primaryEmail} }
"""
KEYS = {
    "rsa": ("RS256", rsa.generate_private_key(65537, 2048)),
    "ec": ("ES256", ec.generate_private_key(ec.SECP256R1())),
}


class Issuer:
    def __init__(self):
        self.published = ["rsa"]
        app = web.Application()
        app.router.add_get("/.well-known/openid-configuration", self.discover)
        app.router.add_get("/keys", self.keys)
        self.server = TestServer(app)

    async def discover(self, _):
        return web.json_response({"issuer": self.url, "jwks_uri": f"{self.url}/keys"})

    async def keys(self, _):
        def public(kid):
            name, key = KEYS[kid]
            return jwt.get_algorithm_by_name(name).to_jwk(key.public_key(), as_dict=True)

        return web.json_response({"keys": [public(kid) | {"kid": kid} for kid in self.published]})

    def token(self, kid="rsa", signer=None, **claims):
        claims = {"iss": self.url, "aud": "memql", "sub": "kim", "exp": time.time() + 600} | claims
        algorithm, key = signer or KEYS[kid]
        present = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(present, key, algorithm, {"kid": kid})


@pytest.fixture
async def issuer():
    issuer = Issuer()
    async with issuer.server:
        issuer.url = str(issuer.server.make_url(""))
        yield issuer


@pytest.fixture
async def who(start, issuer):
    app = await start(WHO, oidc_issuer=issuer.url, oidc_audience="memql")

    async def who(token):
        async with Client(app.url, token) as client:
            return await client.logic("t.who")

    return who


async def test_a_token_gives_its_subject_its_role_and_a_verified_email(who, issuer):
    assert await who(issuer.token(email="a@example.com")) == {
        "user": "kim",
        "role": "reader",
        "email": "",
    }
    token = issuer.token(
        sub="connector:erp", memql_role=["x", "admin"], email="a@example.com", email_verified=True
    )
    assert await who(token) == {
        "user": "connector%3Aerp",
        "role": "admin",
        "email": "a@example.com",
    }


async def test_tokens_that_prove_nothing_are_refused(who, issuer):
    tokens = [
        issuer.token(aud="another"),
        issuer.token(iss="http://127.0.0.1:1"),
        issuer.token(exp=time.time() - 600),
        issuer.token(exp=None),
        issuer.token(sub=None),
        issuer.token(sub=""),
        issuer.token(signer=("RS256", rsa.generate_private_key(65537, 2048))),
        issuer.token(signer=("HS256", "s" * 32)),
        issuer.token(signer=("none", None)),
        issuer.token("ec"),
        "a.b.c",
    ]
    for token in tokens:
        with pytest.raises(Unauthenticated):
            await who(token)


async def test_a_new_signing_key_is_fetched_and_known_ones_outlast_the_issuer(
    who, issuer, monkeypatch
):
    monkeypatch.setattr(oidc, "REFETCH_SECONDS", 0)
    await who(issuer.token())
    issuer.published.append("ec")
    assert (await who(issuer.token("ec")))["user"] == "kim"

    await issuer.server.close()

    with pytest.raises(Unavailable, match="issuer_unavailable"):
        await who(issuer.token("next", KEYS["rsa"]))
    assert (await who(issuer.token()))["user"] == "kim"


async def test_a_role_that_comes_back_is_the_users_role_again(start, issuer):
    app = await start(WHO, oidc_issuer=issuer.url, oidc_audience="memql")
    for role in ("reader", "admin", "reader"):
        async with Client(app.url, issuer.token(memql_role=role)) as kim:
            await kim.logic("t.who")
        assert (await app.client.get("v1:identity:user", "kim")).payload["role"] == role


async def test_what_a_token_began_lapses_until_its_user_is_seen_again(start, issuer, monkeypatch):
    monkeypatch.setattr(authentication, "REMEMBERED_SECONDS", 0)
    app = await start(WHO, oidc_issuer=issuer.url, oidc_audience="memql")
    source = '@trigger(schedule="0 0 3 * * *") automation mine { return 1 }'
    async with Client(app.url, issuer.token()) as kim:
        await kim.builtin("platform.installAutomation", source=source)
        [installed] = await personal.active(app.db)
        await app.db.pool.execute("UPDATE memql.sign_ins SET until = until - interval '7 days'")

        assert await personal.active(app.db) == []
        assert not (await app.client.builtin("platform.listAutomations"))[0]["active"]
        with pytest.raises(Forbidden, match="key_revoked"):
            await users.as_of_now(app.db, installed.actor)

        await kim.logic("t.who")
        assert await personal.active(app.db) == [installed]
