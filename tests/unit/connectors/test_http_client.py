import asyncio
import base64
import socket
import time
from email.utils import formatdate

import pytest
from aiohttp import web

from memql.connectors import client
from memql.sync.contract import ConnectorError, Gone, Outage, Ref
from tests.harness import free_port
from tests.unit.connectors.support import ITEM, MIRROR, SECRET, http_spec, listed, reply

DOMAIN = {"list": {"path": "/items"}, "get": {"path": "/items/{id}"}}
BEARER = {"bearer": "token"}
REFS = [Ref(ITEM, str(n)) for n in range(20)]


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


@pytest.mark.parametrize(
    ("auth", "header", "sent"),
    [
        (BEARER, "Authorization", "Bearer pä55"),
        ({"basic": {"username": "user", "password": "token"}}, "Authorization", basic("me:pä55")),
        ({"basic": {"username": "token"}}, "Authorization", basic("pä55:")),
        ({"header": {"name": "X-Key", "value": "token", "prefix": "Key "}}, "X-Key", "Key pä55"),
    ],
)
async def test_static_credentials(connect, auth, header, sent):
    secret = {"user": "me", "token": "pä55\n"}
    settings = {"auth": auth, "headers": {"X-Version": "2"}}
    connector, server = await connect(lambda _: [], MIRROR, DOMAIN, secret, **settings)

    await listed(connector)

    assert (server.seen[0].headers[header], server.seen[0].headers["X-Version"]) == (sent, "2")


@pytest.fixture
def with_oauth(serve, connect):
    async def with_oauth(issue, handler, **settings):
        issuer = await serve(issue)
        oauth = {"tokenUrl": issuer.url, "clientId": "id", "clientSecret": "key", **settings}
        secret = {"id": "app", "key": "a+b:c"}
        connector, _ = await connect(handler, MIRROR, DOMAIN, secret, auth={"oauth": oauth})
        return connector, issuer

    return with_oauth


async def test_one_oauth_token_serves_many_requests_and_is_renewed_once_revoked(with_oauth):
    valid = ["first"]
    connector, issuer = await with_oauth(
        lambda _: {"access_token": valid[0], "expires_in": 3600},
        lambda seen: 404 if seen.headers["Authorization"] == f"Bearer {valid[0]}" else 401,
        params={"scope": "read"},
    )

    before = await asyncio.gather(*(connector.get([ref]) for ref in REFS))
    valid[0] = "second"
    after = await asyncio.gather(*(connector.get([ref]) for ref in REFS))

    assert all(isinstance(result, Gone) for [result] in [*before, *after])
    asked = ({"grant_type": "client_credentials", "scope": "read"}, basic("app:a%2Bb%3Ac"))
    assert [(seen.form, seen.headers["Authorization"]) for seen in issuer.seen] == [asked] * 2


async def test_an_expired_oauth_token_is_not_used(with_oauth):
    connector, issuer = await with_oauth(
        lambda _: {"access_token": "t", "expires_in": 0}, lambda _: [], credentialsIn="body"
    )
    await listed(connector)
    await listed(connector)
    assert [seen.form["client_secret"] for seen in issuer.seen] == ["a+b:c"] * 2


async def test_a_refused_grant_is_an_outage_that_quotes_nothing(with_oauth):
    connector, _ = await with_oauth(lambda seen: reply(dict(seen.headers), 400), lambda _: [])
    with pytest.raises(Outage, match="answered 400; check the token URL") as raised:
        await listed(connector)
    assert "Basic" not in str(raised.value)


@pytest.mark.parametrize("way", ["redirect", "link", "nextUrl", "relative"])
async def test_credentials_never_follow_the_server_to_another_origin(serve, connect, way):
    other = await serve(lambda _: [])
    answers = {
        "redirect": reply([], 307, Location=other.url),
        "relative": reply([], 302, Location=other.url.removeprefix("http:")),
        "link": reply([], Link=f'<{other.url}>; rel="next"'),
        "nextUrl": reply([{"id": other.url}]),
    }
    domain = {"list": {"path": "/"} | ({"nextUrl": "[0].id"} if way == "nextUrl" else {})}
    connector, _ = await connect(lambda _: answers[way], MIRROR, domain, auth=BEARER)

    with pytest.raises(ConnectorError, match="never followed"):
        await listed(connector)
    assert not other.seen


async def test_a_redirect_within_the_origin_is_followed(connect):
    def handler(seen):
        return [{"id": 1}] if seen.path == "/items/" else reply([], 301, Location="/items/")

    connector, server = await connect(handler, MIRROR, DOMAIN, auth=BEARER)

    assert len(await listed(connector)) == 1
    assert server.seen[1].headers["Authorization"] == f"Bearer {SECRET['token']}"


@pytest.mark.parametrize("auth", [BEARER, {"basic": {"username": "token"}}])
async def test_an_echoed_credential_stays_out_of_the_error(connect, auth):
    def echo(seen):
        return reply({"rejected": seen.headers["Authorization"]}, 500)

    connector, _ = await connect(echo, MIRROR, DOMAIN, auth=auth)
    with pytest.raises(ConnectorError, match=r'"rejected":"\w+ <redacted>"'):
        await listed(connector)


async def test_a_credential_with_a_line_break_is_not_sent(connect):
    secret = {"token": "top\r\nX-Other: secret"}
    connector, server = await connect(lambda _: [], MIRROR, DOMAIN, secret, auth=BEARER)
    with pytest.raises(ConnectorError, match=r"check the Secret for line breaks$"):
        await listed(connector)
    assert not server.seen


@pytest.mark.parametrize(
    ("status", "header", "wait"),
    [
        (429, lambda: "7", 7),
        (403, lambda: "7", 7),
        (503, lambda: formatdate(time.time() + 1000, usegmt=True), pytest.approx(1000, abs=60)),
        (429, lambda: "999999999", 3600),
        (429, lambda: "soon", None),
    ],
)
async def test_retry_after(connect, status, header, wait):
    connector, _ = await connect(lambda _: reply({}, status, Retry_After=header()), MIRROR, DOMAIN)
    with pytest.raises(Outage) as raised:
        await listed(connector)
    assert raised.value.retry_after == wait


async def test_a_server_that_hangs_is_an_error_that_counts(connect):
    connector, _ = await connect(lambda _: asyncio.Future(), MIRROR, DOMAIN, timeout="1s")
    with pytest.raises(ConnectorError, match="GET /items got no answer within 1 s") as raised:
        await listed(connector)
    assert not isinstance(raised.value, Outage)


async def test_a_request_that_timed_out_does_not_go_on_arriving():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        http = client.Client(f"http://127.0.0.1:{listener.getsockname()[1]}", {}, [], 0.5)
        with pytest.raises(ConnectorError):
            await http.send("POST", http.url("/prices"), bytes(200_000))
        await http.close()

        with listener.accept()[0] as late, pytest.raises(ConnectionResetError):
            await asyncio.to_thread(late.makefile("rb").read)


async def test_a_server_that_is_down_is_an_outage(bind):
    connector = bind(http_spec(f"http://127.0.0.1:{free_port()}", DOMAIN), MIRROR)
    with pytest.raises(Outage, match="cannot connect"):
        await listed(connector)


async def test_a_reply_is_limited_by_its_unpacked_size(connect, monkeypatch):
    def bomb(_):
        response = web.Response(body=b" " * (2 << 20))
        response.enable_compression()
        return response

    monkeypatch.setattr(client, "MAX_REPLY_BYTES", 1 << 20)
    connector, _ = await connect(bomb, MIRROR, DOMAIN)
    with pytest.raises(ConnectorError, match="over 1 MiB"):
        await listed(connector)
