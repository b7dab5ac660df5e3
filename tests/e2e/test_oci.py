"""Publication of buildah's images to a real registry, from which skopeo then pulls them."""

import asyncio

import pytest
from aiohttp import web

from memql.effects import evidence
from memql.effects.contract import Uncertain
from memql.effects.ledger import Ledger
from memql.effects.oci.archive import verify
from memql.effects.oci.effects import Push, Tag
from memql.effects.oci.settings import Registry
from memql.errors import Conflict, Forbidden
from memql.language.actors import system_actor
from memql.store.hints import Hints
from tests.servers.loopback import serve
from tests.servers.registry import PASSWORD, archives, needs_tools, open_registry  # noqa: F401

pytestmark = needs_tools
MANIFEST = "/manifests/sha256:"


@pytest.fixture
async def registry(stacks, tmp_path, request):
    return await open_registry(stacks(), tmp_path, getattr(request, "param", "basic"))


@pytest.fixture
def carry_out(db):
    """Each call has a ledger of its own, as another process would."""
    return lambda effect, operation="push": Ledger(db, Hints(db)).carry_out(
        operation, effect, system_actor("test")
    )


@pytest.fixture
def push(registry, archives):  # noqa: F811
    def push(archive="single", **settings):
        path = getattr(archives, archive)
        declared = Registry.model_validate(registry.settings | settings)
        return Push(declared, "team/app", verify(path), path)

    return push


@pytest.fixture
def tag(registry):
    return lambda digest: Tag(Registry.model_validate(registry.settings), "team/app", digest, "v1")


@pytest.fixture
async def elsewhere(stacks, registry):
    """Another host, which serves the registry's blobs and keeps the headers that it is sent."""

    async def handle(request):
        handle.seen.append(request.headers)
        blob = request.path.rpartition(":")[2]
        return web.Response(body=next(registry.data.glob(f"**/blobs/*/*/{blob}/data")).read_bytes())

    handle.seen, handle.url = [], await serve(stacks(), handle)
    return handle


@pytest.mark.parametrize("registry", ["basic", "token"], indirect=True)
async def test_skopeo_pulls_what_was_pushed_by_its_digest(registry, carry_out, push):
    platforms = {"single": 1, "packed": 1, "multi": 2}
    for archive, count in platforms.items():
        receipt = await carry_out(push(archive), archive)
        assert receipt["platforms"] == ["linux/amd64", "linux/arm64"][:count]
        assert await registry.pull(f"team/app@{receipt['digest']}") == receipt["digest"]
    assert not list(registry.data.glob("**/tags"))

    written = registry.writes()
    assert await carry_out(push("multi"), "multi") == receipt
    assert registry.writes() == written


@pytest.mark.parametrize("registry", ["token"], indirect=True)
async def test_a_token_can_be_given_and_one_that_expires_is_renewed(registry, carry_out, push):
    given = {"username": None, "password": None, "token": registry.tokens.issue("team/app")}
    assert await carry_out(push(**given), "given")

    def expire_once(request):
        if request.method == "PUT":
            registry.proxy.intercept = lambda _: None
            challenge = f'Bearer realm="{registry.settings["tokenOrigins"][0]}",service="registry"'
            return web.Response(status=401, headers={"WWW-Authenticate": challenge})
        return None

    registry.proxy.intercept = expire_once
    assert await carry_out(push("multi"))
    assert len(registry.tokens.issued) == 3


@pytest.mark.parametrize("registry", ["basic", "token"], indirect=True)
async def test_a_revoked_credential_is_refused_before_any_write(registry, carry_out, push, db):
    with pytest.raises(Forbidden, match="oci_credential_refused") as refusal:
        await carry_out(push(password="was-revoked"))
    assert "was-revoked" not in str(refusal.value) and "Basic" not in str(refusal.value)
    assert registry.writes() == []
    assert await db.pool.fetchval("SELECT count(*) FROM memql.effects") == 0


@pytest.mark.parametrize("registry", ["token"], indirect=True)
async def test_a_credential_that_may_only_pull_stores_nothing(registry, carry_out, push):
    registry.tokens.actions = ["pull"]
    with pytest.raises(Forbidden, match="right to push"):
        await carry_out(push())
    assert not registry.data.exists()


@pytest.mark.parametrize("registry", ["token"], indirect=True)
async def test_a_push_that_outlasts_its_evidence_looks_again(
    registry, carry_out, push, monkeypatch
):
    held = registry.proxy.hold("after", "PUT", "/blobs/")
    pushing = asyncio.create_task(carry_out(push()))
    await held.reached.wait()
    monkeypatch.setattr(evidence, "LIFETIME_SECONDS", 0)
    registry.tokens.password = "another"  # the token in hand is still good
    held.released.set()
    with pytest.raises(Forbidden, match="oci_credential_refused"):
        await pushing
    assert registry.proxy.count("PUT") == 1


@pytest.mark.parametrize("registry", ["token"], indirect=True)
async def test_the_password_goes_to_no_realm_that_is_not_listed(registry, carry_out, push):
    with pytest.raises(Forbidden, match="oci_realm_refused"):
        await carry_out(push(tokenOrigins=[]))
    assert registry.tokens.issued == []


async def test_no_upload_goes_to_another_host(registry, carry_out, push, elsewhere):
    moved = web.Response(status=202, headers={"Location": f"{elsewhere.url}/upload"})
    registry.proxy.intercept = lambda request: moved if request.method == "POST" else None
    with pytest.raises(Forbidden, match="oci_redirect_refused"):
        await carry_out(push())
    assert elsewhere.seen == []


async def test_a_download_is_redirected_only_to_a_listed_host_and_without_credentials(
    registry, carry_out, push, elsewhere, db
):
    def redirect(request):
        if request.method == "GET" and "/blobs/" in request.path:
            target = f"{elsewhere.url}{request.path}?signature=private"
            return web.Response(status=307, headers={"Location": target})
        return None

    registry.proxy.intercept = redirect
    with pytest.raises(Uncertain, match="download origins") as doubt:
        await carry_out(push())
    assert elsewhere.seen == []
    assert "private" not in str(doubt.value)

    assert await carry_out(push(downloadOrigins=[elsewhere.url]))
    assert elsewhere.seen and not any("Authorization" in headers for headers in elsewhere.seen)
    stored = await db.pool.fetchval("SELECT effects::text FROM memql.effects")
    assert PASSWORD not in stored


async def test_a_proxy_in_the_environment_is_not_used(carry_out, push, elsewhere, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, elsewhere.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert await carry_out(push())
    assert elsewhere.seen == []


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("path", ["/blobs/uploads/", MANIFEST])
async def test_a_lost_reply_ends_in_one_push(registry, carry_out, push, when, path):
    lost = registry.proxy.lose(when, "PUT", path)
    digest = (await carry_out(push()))["digest"]
    assert lost.reached.is_set()
    assert (registry.proxy.count("PUT", "/blobs/"), registry.proxy.count("PUT", MANIFEST)) == (2, 1)
    assert await registry.pull(f"team/app@{digest}") == digest


@pytest.mark.parametrize("when", ["before", "after"])
async def test_another_replica_finishes_a_push_that_was_cut_off(
    registry, carry_out, push, db, when
):
    held = registry.proxy.hold(when, "PUT", MANIFEST)
    first = asyncio.create_task(carry_out(push()))
    await held.reached.wait()
    first.cancel()
    await db.pool.execute("UPDATE memql.effects SET deadline = now()")
    digest = (await carry_out(push()))["digest"]
    assert (registry.proxy.count("PUT", "/blobs/"), registry.proxy.count("PUT", MANIFEST)) == (2, 1)
    assert await registry.pull(f"team/app@{digest}") == digest


async def test_a_registry_that_gives_back_other_bytes_earns_no_receipt(registry, carry_out, push):
    held = registry.proxy.hold("after", "PUT", MANIFEST)
    pushing = asyncio.create_task(carry_out(push()))
    await held.reached.wait()
    layer = max(registry.data.glob("**/data"), key=lambda file: file.stat().st_size)
    layer.write_bytes(layer.read_bytes()[::-1])
    held.released.set()
    with pytest.raises(Uncertain, match=layer.parent.name):
        await pushing


@pytest.mark.parametrize("when", ["before", "after"])
async def test_a_tag_is_set_once_and_never_moved(registry, carry_out, push, tag, when):
    with pytest.raises(Conflict, match="oci_image_missing"):
        await carry_out(tag(f"sha256:{'0' * 64}"), "nothing")
    first = (await carry_out(push("multi"), "first"))["digest"]
    second = (await carry_out(push("single"), "second"))["digest"]
    registry.proxy.lose(when, "PUT", "/manifests/v1")
    assert (await carry_out(tag(first), "tag"))["digest"] == first
    with pytest.raises(Conflict, match="oci_tag_moved"):
        await carry_out(tag(second), "move")
    assert registry.proxy.count("PUT", "/manifests/v1") == 1
    assert await registry.pull("team/app:v1") == first
