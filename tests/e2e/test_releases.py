"""Releases to a real registry and the GitHub double: crashes, lost replies and bad input."""

# ruff: noqa: F811

import json
import re
import shlex
from functools import partial

import pytest
from aiohttp import web

from memql.errors import Conflict, Invalid
from tests.e2e.github.double import TOKEN
from tests.harness import ROOT, eventually
from tests.scenarios.releases import COMMIT, IMPORTS, Releaser, build, ending, recipe
from tests.servers.loopback import serve
from tests.servers.registry import PASSWORD, archives, needs_tools, open_registry  # noqa: F401

pytestmark = needs_tools

EXAMPLE = ROOT / "examples/release"
EVERYWHERE = {"registry": "images", "image": "out/app.tar", "github": "app"}
GITHUB_WRITES = [
    "git/create-ref",
    "repos/create-release",
    "repos/upload-release-asset",
    "repos/update-release",
]
REGISTRY_WRITES = ["/manifests/sha256:", "/manifests/v1.0.0"]
ASSEMBLE = """builtin assembleCandidate(
        version: "v1.0.0",
        images: [{destination: "images", artifactId: run.artifacts.first().id, tags: ["1", "1.0"]}],
        drafts: [{destination: "app", runId: run.id, prerelease: true, assets: [
          {artifactId: run.artifacts.last().id, name: "SHA256SUMS"}]}])
"""
WRITES = {
    "push": 'builtin pushImage(destination: "images")',
    "tag": 'for tag in ["1", "1.0"] { builtin tagImage(destination: "images", tag: tag) }',
    "draft": 'builtin createDraft(destination: "app")',
    "upload": 'builtin uploadAsset(destination: "app", name: "SHA256SUMS")',
    "promote": 'builtin promoteDraft(destination: "app")',
}
BUNDLE = (
    IMPORTS
    + "".join(recipe(f"{name}Unasked", ASSEMBLE + write) for name, write in WRITES.items())
    + recipe(
        "filesFirst",
        ASSEMBLE
        + """builtin awaitApproval(name: "files", role: "owner", allowRequester: true)
        {draft}
        {upload}
        {promote}
        builtin awaitApproval(name: "image", role: "owner", allowRequester: true)
        {push}
        {tag}""".format(**WRITES),
    )
    + recipe(
        "untagged",
        ASSEMBLE.replace(', tags: ["1", "1.0"]', "")
        + """builtin awaitApproval(role: "owner", allowRequester: true)
        builtin checkDestinations()
        {draft}
        {push}""".format(**WRITES),
    )
    + """
    concept alarm { code string }
    mutation alarm raise { args { code string! } insert { id: "last", code: args.code } }

    @trigger(event="release.failed")
    automation alert { args { errorCode string! } mutation raise(code: args.errorCode) }
    """
)


@pytest.fixture
async def registry(stacks, tmp_path):
    return await open_registry(stacks(), tmp_path, "token")


@pytest.fixture
async def app(start, registry, github, archives, monkeypatch):
    destinations = {
        "images": {"registry": registry.settings | {"repository": "acme/app"}},
        "app": {"github": github.access()},
    }
    monkeypatch.setenv("MEMQL_RELEASE_DESTINATIONS", json.dumps(destinations))
    app = await start(BUNDLE, is_local=True)
    await build(app, f"cp {archives.single} app.tar")
    return app


@pytest.fixture
def releaser(app):
    return Releaser(app.client)


@pytest.fixture
def is_untouched(registry, github):
    return lambda: (registry.writes(), github.writes) == ([], [])


async def assert_published_once(release, registry, github):
    assert ending(release) == ("published", None)
    assert github.writes == GITHUB_WRITES
    (public,) = github.releases.values()
    assert (public["draft"], github.tags) == (False, {"v1.0.0": COMMIT})
    assert list(github.contents.values()) == [b"the app\n"]
    assert [registry.proxy.count("PUT", path) for path in REGISTRY_WRITES] == [1, 1]
    assert await registry.pull("acme/app:v1.0.0") == release["manifest"]["images"][0]["digest"]


def upsets(registry, github, verb):
    """Around every write of the default recipe, in its order. Each is set when it is called."""
    push, tag = (lambda m, p=p: getattr(registry.proxy, verb)(m, "PUT", p) for p in REGISTRY_WRITES)
    *filling, promote = (lambda m, w=w: getattr(github, verb)(w, m) for w in GITHUB_WRITES)
    return [
        write(moment) for write in (push, *filling, tag, promote) for moment in ("before", "after")
    ]


async def test_a_crash_on_either_side_of_every_write_repeats_none(
    app, releaser, spawn, db, registry, github
):
    release = await releaser.create(**EVERYWHERE, assets=["out/app.txt"])
    await app.stop()
    moments = upsets(registry, github, "hold")
    engine = await spawn("serve", "--role", "bff")
    await Releaser(engine.client).decide(release)

    async def is_reached(moment):
        if error := await db.pool.fetchval("SELECT error FROM memql.releases"):
            pytest.fail(f"{error} before {moment}")
        return moment.reached.is_set()

    for moment in moments:
        await eventually(partial(is_reached, moment))
        await engine.kill()
        # As if the dead engine's heartbeat, and its attempt, had had the time to run out.
        await db.pool.execute(
            "DELETE FROM memql.runners; UPDATE memql.effects SET deadline = now()"
        )
        engine = await spawn("serve", "--role", "bff")
    await assert_published_once(await Releaser(engine.client).settled(release), registry, github)


async def test_a_lost_request_or_reply_at_every_write_repeats_none(releaser, db, registry, github):
    release = await releaser.create(**EVERYWHERE, assets=["out/app.txt"])
    moments = upsets(registry, github, "lose")
    await releaser.decide(release)

    async def has_ended():
        await db.pool.execute(
            "UPDATE memql.effects SET deadline = now() WHERE status = 'uncertain'"
        )
        return (await releaser.call("show", release))["status"] != "working"

    await eventually(has_ended, timeout=60)
    assert all(moment.reached.is_set() for moment in moments)
    await assert_published_once(await releaser.settled(release), registry, github)


async def test_a_second_recipe_orders_the_same_operations_its_own_way(
    app, releaser, registry, github, archives
):
    await build(app, f"cp {archives.multi} app.tar", sha="2" * 40)
    release = await releaser.approve(await releaser.create("t.filesFirst"))
    assert (release["status"], github.writes, registry.writes()) == ("waiting", GITHUB_WRITES, [])
    await build(app, sha="3" * 40)  # a newer run does not change what the replay finds
    release = await releaser.approve(release)
    assert (release["status"], github.writes) == ("published", GITHUB_WRITES)
    assert [asset["name"] for asset in github.assets.values()] == ["SHA256SUMS"]
    (image,) = release["manifest"]["images"]
    assert sorted(image["platforms"]) == ["linux/amd64", "linux/arm64"]
    assert await registry.pull("acme/app:1.0") == image["digest"]


async def test_no_write_is_made_without_an_approval(releaser, db, registry, github):
    for name in WRITES:
        assert ending(await releaser.create(f"t.{name}Unasked")) == ("failed", "approval_required")
    assert (registry.proxy.forwarded, github.requests) == ([], [])
    assert await db.pool.fetchval("SELECT count(*) FROM memql.effects") == 0


async def test_a_corrupt_or_oversized_archive_makes_no_candidate(
    app, releaser, archives, tmp_path, is_untouched
):
    whole = bytearray(archives.single.read_bytes())
    whole[len(whole) // 2] ^= 1
    (tmp_path / "corrupt.tar").write_bytes(whole)
    crowded = (
        "mkdir ../many && (cd ../many && seq 9000 | xargs touch) && tar cf app.tar -C ../many ."
    )
    cases = [(f"cp {tmp_path}/corrupt.tar app.tar", "invalid"), (crowded, "too_large")]
    for n, (command, fault) in enumerate(cases):
        await build(app, command, sha=str(n) * 40)
        with pytest.raises(Invalid, match=f"oci_archive_{fault}"):
            await releaser.create(**EVERYWHERE)
    assert await app.client.query("platform.releases") == []
    assert is_untouched()


async def test_a_revoked_credential_is_refused_first_and_shown_nowhere(
    releaser, db, registry, github, is_untouched, caplog
):
    release = await releaser.create(**EVERYWHERE, assets=["out/app.txt"])
    registry.tokens.password = "another"
    untagged = await releaser.approve(await releaser.create("t.untagged"))
    assert ending(untagged) == ("failed", "oci_credential_refused")
    del github.tokens[TOKEN]
    assert ending(await releaser.approve(release)) == ("failed", "oci_credential_refused")
    registry.tokens.password = PASSWORD
    assert ending(await releaser.retry(release)) == ("failed", "github_credential_refused")
    assert is_untouched()
    github.tokens[TOKEN] = None
    await assert_published_once(await releaser.retry(release), registry, github)
    tables = await db.pool.fetch("SELECT tablename FROM pg_tables WHERE schemaname = 'memql'")
    everything = str([await db.pool.fetch(f'SELECT t::text FROM memql."{t}" t') for (t,) in tables])
    assert release["id"] in everything
    for secret in (TOKEN, PASSWORD, *registry.tokens.issued):
        assert secret not in everything + caplog.text


async def test_a_moved_tag_is_refused_before_any_write(
    app, releaser, registry, github, archives, is_untouched
):
    release = await releaser.create(**EVERYWHERE)
    github.tags["v1.0.0"] = "9" * 40
    assert ending(await releaser.approve(release)) == ("failed", "release_tag_moved")
    assert is_untouched()

    del github.tags["v1.0.0"]
    await build(app, f"cp {archives.multi} app.tar", sha="2" * 40)
    rival = await releaser.approve(await releaser.create(registry="images", image="out/app.tar"))
    written = registry.writes()
    assert ending(await releaser.retry(release)) == ("failed", "oci_tag_moved")
    assert (registry.writes(), github.writes) == (written, [])
    assert await registry.pull("acme/app:v1.0.0") == rival["manifest"]["images"][0]["digest"]


async def test_an_observation_that_has_expired_allows_no_write(
    releaser, github, is_untouched, monkeypatch
):
    release = await releaser.create("t.filesFirst")
    slow = github.hold("repos/list-releases", "after")
    await releaser.decide(release)
    await slow.reached.wait()
    with monkeypatch.context() as later:
        later.setattr("memql.effects.evidence.LIFETIME_SECONDS", 0)
        slow.released.set()
        assert ending(await releaser.settled(release)) == ("failed", "evidence_expired")
    assert is_untouched()
    assert (await releaser.retry(release))["status"] == "waiting"


async def test_a_credential_does_not_follow_a_redirect(releaser, registry, stacks, is_untouched):
    reached = []
    elsewhere = await serve(stacks(), reached.append)
    registry.proxy.intercept = lambda _: web.Response(status=307, headers={"Location": elsewhere})
    release = await releaser.approve(await releaser.create(**EVERYWHERE))
    assert (release["status"], reached) == ("failed", [])
    assert is_untouched()


async def test_a_selected_draft_is_filled_and_never_overwritten(releaser, github):
    github.tags["v1.0.0"] = COMMIT
    draft = github.add_release("v1.0.0", draft=True, name="By hand")["id"]
    github.add_asset(draft, "sums.txt", b"other sums")
    release = await releaser.create(
        github="app", draftId=draft, assets=["out/app.txt", "out/sums.txt"]
    )
    assert ending(await releaser.approve(release)) == ("failed", "release_asset_conflict")
    assert list(github.contents.values()) == [b"other sums", b"the app\n"]
    assert github.releases[draft]["draft"]


async def test_an_uncertain_write_keeps_the_files_until_it_is_read_back(releaser, db, github):
    release = await releaser.create(github="app", assets=["out/app.txt"])
    creating = github.hold("repos/create-release", "after")
    await releaser.decide(release)
    await creating.reached.wait()
    with pytest.raises(Conflict, match="release_unsettled"):
        await releaser.call("retire", release)
    del github.tokens[TOKEN]
    creating.released.set()
    assert ending(await releaser.settled(release)) == ("failed", "effect_uncertain")
    with pytest.raises(Conflict, match="release_unsettled") as unsettled:
        await releaser.call("retire", release)

    github.tokens[TOKEN] = None
    effect = unsettled.value.details["effect"]
    await releaser.client.builtin("platform.resolveEffect", effectId=effect, happened=True)
    assert (await releaser.retry(release))["status"] == "published"
    assert github.writes == GITHUB_WRITES
    assert (await releaser.call("retire", release))["status"] == "retired"


async def test_a_release_whose_run_is_cancelled_fails_and_can_go_on(releaser, db, github):
    release = await releaser.create(github="app", assets=["out/app.txt"])
    uploading = github.hold("repos/upload-release-asset", "after")
    await releaser.decide(release)
    await uploading.reached.wait()
    (run,) = await releaser.client.builtin("platform.listRuns", status="running")
    await releaser.client.builtin("platform.cancelRun", runId=run["id"])
    assert ending(await releaser.settled(release)) == ("failed", "run_cancelled")
    alarm = partial(db.pool.fetchval, "SELECT payload FROM memql.rows WHERE concept = 'v1:t:alarm'")
    assert await eventually(alarm) == {"code": "run_cancelled"}
    assert (await releaser.retry(release))["status"] == "published"
    assert github.writes == GITHUB_WRITES
    assert await db.pool.fetchval("SELECT count(*) FROM memql.artifact_pins") == 0


async def test_the_example_works_as_written(spawn, registry):
    destinations = json.loads((EXAMPLE / "destinations.json").read_text())
    for destination in destinations.values():
        destination["registry"] |= registry.settings
    dev = await spawn("dev", EXAMPLE, env={"MEMQL_RELEASE_DESTINATIONS": json.dumps(destinations)})

    async def pending():
        return await dev.client.builtin("platform.listApprovals", status="pending")

    async def run(*arguments):
        done = await dev.cli(*arguments)
        assert done.code == 0, done.out + done.err
        return done.out

    for line in re.findall(r"^memql (.*)", (EXAMPLE / "README.md").read_text(), re.MULTILINE):
        if "APPROVAL" in line:
            line = line.replace("APPROVAL", (await eventually(pending))[0]["id"])
        printed = await run(*shlex.split(line, comments=True))
    await run("approval", "approve", printed.split()[-1])
    for release in json.loads(await run("release", "list", "--json")):
        assert "published" in await run("release", "wait", release["id"][:12])
    references = ("staging/hello:v1.0.0", "hello:v1.0.0", "hello:v1.0.1")
    assert {await registry.pull(each) for each in references} == {
        release["manifest"]["images"][0]["digest"]
    }
