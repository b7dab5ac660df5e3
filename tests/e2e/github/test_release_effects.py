"""The client and the release effects, on the real ledger, against the double."""

import asyncio
import hashlib
import time
from dataclasses import replace
from datetime import timedelta

import pytest
from pydantic import ValidationError

from memql.effects import evidence
from memql.effects.github import (
    Access,
    CreateDraft,
    File,
    GitHub,
    Notes,
    PromoteDraft,
    Tag,
    UploadAsset,
)
from memql.effects.ledger import Ledger
from memql.errors import MemqlError
from memql.store.hints import Hints
from memql.store.keys import OWNER
from tests.e2e.github.double import TOKEN, UPLOAD
from tests.harness import eventually
from tests.unit.effects.support import everything_stored, raises

COMMIT, OTHER = "c0" * 20, "d1" * 20
TAG, NOTES = Tag("v1.0", COMMIT), Notes("Shop 1.0", "Now with kettles.")
CONTENT = b"a wheel" * 1000
CREATE, PUBLISH = "repos/create-release", "repos/update-release"


def file(content=CONTENT, name="shop.whl", sent=None):
    async def chunks():
        for start in range(0, len(sent or content), 1024):
            yield (sent or content)[start : start + 1024]

    return File(name, len(content), hashlib.sha256(content).hexdigest(), chunks)


class Publisher:
    """Each call has a client and a ledger of its own, so nothing is remembered between them."""

    def __init__(self, db, github):
        self.db, self.github, self.options = db, github, {}

    def client(self):
        return GitHub(Access.model_validate(self.github.access(**self.options)))

    def _carry_out(self, operation, effect):
        return Ledger(self.db, Hints(self.db)).carry_out(operation, effect, OWNER)

    async def draft(self, operation="draft"):
        made = await self._carry_out(operation, CreateDraft(self.client(), TAG, NOTES, "intent"))
        return made["releaseId"]

    async def upload(self, release, given=None):
        given = given or file()
        return await self._carry_out(given.name, UploadAsset(self.client(), release, TAG, given))

    async def promote(self, release, *assets):
        effect = PromoteDraft(self.client(), release, TAG, NOTES, assets)
        return await self._carry_out("promote", effect)

    async def release(self):
        release = await self.draft()
        return await self.promote(release, await self.upload(release))


@pytest.fixture
def publisher(db, github):
    return Publisher(db, github)


def assert_released_once(github):
    assert github.writes == ["git/create-ref", CREATE, UPLOAD, PUBLISH]
    (release,) = github.releases.values()
    assert (release["draft"], release["tag_name"], release["name"]) == (False, "v1.0", "Shop 1.0")
    assert release["body"].startswith("Now with kettles.")
    assert (list(github.contents.values()), github.tags) == ([CONTENT], {"v1.0": COMMIT})


async def test_a_release_is_made_once_however_often_it_is_asked_for(publisher, github):
    first, second = await asyncio.gather(publisher.release(), publisher.release())
    assert first == second == await publisher.release()
    assert await publisher.draft("after the ledger was pruned") == first["releaseId"]
    assert_released_once(github)


@pytest.mark.parametrize("write", ["git/create-ref", CREATE, UPLOAD, PUBLISH])
async def test_a_reply_lost_after_a_write_is_made_good_by_reading_back(publisher, github, write):
    github.lose(write, "after")
    await publisher.release()
    assert_released_once(github)


@pytest.mark.parametrize("write", [CREATE, UPLOAD, PUBLISH])
@pytest.mark.parametrize("moment", ["before", "after"])
async def test_a_successor_finishes_what_was_cut_off(publisher, github, write, moment):
    publisher.options = {"seconds": 1.5}
    held = github.hold(write, moment)
    first = asyncio.create_task(publisher.release())
    await held.reached.wait()
    first.cancel()
    await publisher.release()
    assert_released_once(github)


async def test_a_gateway_error_after_the_draft_was_made_makes_no_second(publisher, github):
    github.refuse(CREATE, 502, moment="after")
    await publisher.release()
    assert_released_once(github)


async def test_a_moved_tag_is_refused_before_any_write(publisher, github):
    github.tags["v1.0"] = OTHER
    with raises("release_tag_moved", OTHER[:12]):
        await publisher.draft()
    assert github.writes == []

    github.annotated = {"a1" * 20: "a2" * 20, "a2" * 20: COMMIT}
    github.tags["v1.0"] = "a1" * 20
    release = await publisher.draft()
    github.annotated["a2" * 20] = OTHER
    for effect in (publisher.upload, publisher.promote):
        with raises("release_tag_moved"):
            await effect(release)
    assert github.writes == [CREATE]


async def test_only_the_selected_draft_of_that_tag_takes_an_asset(publisher, github):
    draft = github.add_release("v1.0", draft=True)["id"]
    with raises("release_tag_missing"):
        await publisher.upload(draft)
    github.tags["v1.0"] = COMMIT
    for code, release in {
        "release_not_found": 1,
        "release_not_draft": github.add_release("v1.0")["id"],
        "release_tag_mismatch": github.add_release("v2.0", draft=True)["id"],
    }.items():
        with raises(code):
            await publisher.upload(release)
    github.page_size = 1
    with raises("release_exists"):
        await publisher.draft()
    assert github.writes == []
    assert (await publisher.upload(draft))["releaseId"] == draft


@pytest.mark.parametrize(
    ("content", "state"), [(CONTENT[::-1], "uploaded"), (b"short", "uploaded"), (CONTENT, "open")]
)
async def test_other_or_half_uploaded_bytes_are_never_overwritten(
    publisher, github, content, state
):
    release = await publisher.draft()
    github.page_size = 1
    github.add_asset(release, "first.txt", b"on the first page")
    theirs = github.add_asset(release, "shop.whl", content, state)
    with raises("release_asset_conflict"):
        await publisher.upload(release)
    assert UPLOAD not in github.requests and github.contents[theirs["id"]] == content


async def test_the_same_bytes_are_adopted_even_if_they_come_as_we_send(publisher, github):
    release, held = await publisher.draft(), github.hold(UPLOAD, "before")
    upload = asyncio.create_task(publisher.upload(release))
    await held.reached.wait()
    theirs = github.add_asset(release, "shop.whl", CONTENT)
    held.released.set()
    assert (await upload)["assetId"] == theirs["id"]


async def test_bytes_that_come_back_changed_get_no_receipt(publisher, github):
    release, held = await publisher.draft(), github.hold(UPLOAD, "after")
    upload = asyncio.create_task(publisher.upload(release))
    await held.reached.wait()
    github.contents = dict.fromkeys(github.contents, CONTENT[::-1])
    held.released.set()
    with raises("release_asset_conflict"):
        await upload


@pytest.mark.parametrize("sent", [CONTENT[::-1], CONTENT[:-1], CONTENT + b"!"], ids=range(3))
async def test_bytes_that_are_not_the_approved_ones_never_land(publisher, github, sent):
    with raises("release_asset_corrupt"):
        await publisher.upload(await publisher.draft(), file(sent=sent))
    assert github.assets == {}


async def test_an_asset_is_sent_as_it_is_read(publisher, github):
    async def chunks():
        yield CONTENT[:1000]
        yield CONTENT[1000:2000]
        await eventually(lambda: UPLOAD in github.requests)
        yield CONTENT[2000:]

    await publisher.upload(await publisher.draft(), replace(file(), chunks=chunks))
    assert list(github.contents.values()) == [CONTENT]


async def test_only_what_was_reviewed_is_published(publisher, github):
    release = await publisher.draft()
    asset, draft = await publisher.upload(release), github.releases[release]
    reviewed = dict(draft)
    for edit in ({"name": "Shop 2"}, {"body": "Run this script."}, {"prerelease": True}):
        github.releases[release] = reviewed | edit
        with raises("release_changed"):
            await publisher.promote(release, asset)
    github.releases[release] = reviewed | {"body": reviewed["body"].replace("\n", "\r\n")}

    extra = github.add_asset(release, "shop.whl", CONTENT[::-1])
    with raises("release_changed", "assets"):
        await publisher.promote(release, asset)
    ours = github.assets.pop(asset["assetId"])
    with raises("release_changed", "assets"):
        await publisher.promote(release, asset)
    assert PUBLISH not in github.requests

    del github.assets[extra["id"]]
    github.assets[ours["id"]] = ours
    await publisher.promote(release, asset)
    assert not github.releases[release]["draft"]


async def test_an_observation_that_has_expired_allows_no_write(publisher, github, monkeypatch):
    held = github.hold("git/create-ref", "after")
    draft = asyncio.create_task(publisher.draft())
    await held.reached.wait()
    monkeypatch.setattr(evidence, "LIFETIME_SECONDS", 0)
    held.released.set()
    with raises("evidence_expired"):
        await draft
    assert CREATE not in github.requests


async def test_a_revoked_credential_is_refused_and_not_repeated(publisher, github, db):
    release = await publisher.draft()
    github.refuse(UPLOAD, 401, f"Bad credentials: {TOKEN}")
    with raises("github_credential_refused"):
        await publisher.upload(release)
    github.tokens.clear()
    with raises("github_credential_refused") as caught:
        await publisher.upload(release)
    assert TOKEN not in f"{caught.value} {await everything_stored(db)}"
    assert github.assets == {}


async def test_no_host_is_spoken_to_unless_it_is_configured(publisher, github):
    release = await publisher.draft()
    publisher.options = {"uploadOrigin": None}
    with raises("github_origin_refused", "uploadOrigin"):
        await publisher.upload(release)
    assert UPLOAD not in github.requests

    github.add_asset(release, "shop.whl", CONTENT)
    publisher.options = {"downloadOrigins": []}
    with raises("github_redirect_refused") as caught:
        await publisher.upload(release)
    assert "signature" not in str(caught.value)

    github.refuse("repos/get-release", 403)
    with raises("github_forbidden"):
        await publisher.upload(release)


@pytest.mark.parametrize(
    ("status", "message", "headers", "seconds"),
    [
        (403, "No", lambda: {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": in_500_s()}, 500),
        (429, "No", lambda: {"Retry-After": "7"}, 7),
        (403, "You have exceeded a secondary rate limit", dict, 60),
    ],
)
async def test_nothing_is_sent_until_a_rate_limit_has_passed(
    publisher, github, status, message, headers, seconds
):
    client = publisher.client()
    github.refuse("pulls/list", status, message, headers())
    for _ in range(2):
        with raises("github_rate_limited") as caught:
            await client.get(list, "pulls")
        assert caught.value.seconds == pytest.approx(seconds, rel=0.5)
    assert github.requests == ["pulls/list"]


def in_500_s():
    return str(int(time.time()) + 500)


async def test_an_app_keeps_its_token_until_it_nears_its_end_or_is_refused(publisher, github):
    publisher.options = {"app": True}
    client = publisher.client()

    async def tokens_after_asking():
        await client.get(list, "pulls")
        return len(github.tokens)

    assert [await tokens_after_asking() for _ in range(2)] == [2, 2]
    github.tokens.clear()
    github.token_lifetime = timedelta(minutes=1)
    with raises("github_credential_refused"):
        await tokens_after_asking()
    assert [await tokens_after_asking() for _ in range(2)] == [1, 2]
    narrow = {"repositories": ["shop"], "permissions": {"contents": "read"}}
    assert github.tokens[await client.installation_token(only_to_clone=True)] == narrow

    publisher.options = {"app": True, "privateKey": "not a key"}
    with raises("github_key_invalid"):
        await publisher.draft()


@pytest.mark.parametrize(
    "options",
    [
        {"allowLoopback": False},
        {"apiUrl": "http://github.invalid"},
        {"apiUrl": "https://me:secret@github.invalid"},
        {"downloadOrigins": ["ftp://github.invalid"]},
        {"repository": "acme/.."},
        {"appId": "1"},
    ],
)
async def test_unsafe_access_is_refused(github, options):
    with pytest.raises(ValidationError):
        Access.model_validate(github.access(**options))


def test_names_that_github_would_change_are_refused():
    for name in ("v1/../../x", "v1.lock", "-v1", "v 1", "v1.", "v1\n", ""):
        with raises("release_tag_invalid"):
            Tag(name, COMMIT)
    for name in ("my file.zip", ".hidden", "a..b", "café.zip"):
        with raises("release_asset_invalid"):
            file(name=name)


async def test_the_double_fails_a_request_that_github_does_not_describe(publisher, github):
    client = publisher.client()
    for body in ({"name": "no tag"}, {"tag_name": 1}, {"tag_name": "v1", "drafted": True}):
        with pytest.raises(MemqlError):
            await client.write(dict, "POST", "releases", body)
        assert "releases" in github.breaches.pop()
    github.add_release("v1", draft="perhaps")
    with pytest.raises(MemqlError):
        await client.get(list, "releases")
    assert "the reply 200" in github.breaches.pop()
