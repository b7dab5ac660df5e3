"""What a candidate is made of, and the gates that hold before any destination is reached."""

import json
import os
from pathlib import Path

import pytest
import yaml

from memql.errors import Conflict, Forbidden, Invalid, MemqlError
from memql.releases.destinations import ReleaseSettings
from memql.settings import read_settings
from tests.manual import blocks
from tests.scenarios.releases import COMMIT, IMPORTS, Releaser, build, ending, recipe
from tests.servers.loopback import serve
from tests.unit.pipelines.support import Ci, manifest, stage

TOKEN = "a-token-that-stays-secret"
ASSEMBLE = """builtin assembleCandidate(version: "v1", drafts: [
        {destination: "app", runId: run.id, assets: [{artifactId: run.artifacts.first().id}]}])
"""
ASK = ASSEMBLE + 'builtin awaitApproval(role: "admin", allowRequester: true)\n'
RECIPES = {
    "lenient": ASK + 'builtin createDraft(destination: "app")',
    "elsewhere": ASK + 'builtin createDraft(destination: "other")',
    "unlisted": ASK + 'builtin uploadAsset(destination: "app", name: "sums.txt")',
    "hasty": ASK + 'builtin promoteDraft(destination: "app")',
    "idle": ASK,
    "early": 'builtin createDraft(destination: "app")',
    "foreign": ASSEMBLE.replace("run.artifacts.first().id", '"0123"'),
    "twice": ASSEMBLE.replace(
        "[{artifactId: run.artifacts.first().id}]",
        'run.artifacts.select(a => {artifactId: a.id, name: "a"})',
    ),
    "misspelt": ASSEMBLE.replace("assets", "asets"),
}
BUNDLE = IMPORTS + "".join(recipe(name, body) for name, body in RECIPES.items())


@pytest.fixture
def requests():
    return []


@pytest.fixture
async def declare(stacks, requests, monkeypatch):
    """Every destination is a server that only notes that it was reached."""

    async def note(request):
        requests.append(request)
        request.transport.abort()

    url = await serve(stacks(), note)

    def declare(**changes):
        access = {"repository": "a/b", "apiUrl": url, "allowLoopback": True, "token": TOKEN}
        destinations = {
            "app": {"github": access | changes},
            "other": {"github": access},
            "staging": {"github": access, "approverRole": "developer"},
        }
        monkeypatch.setenv("MEMQL_RELEASE_DESTINATIONS", json.dumps(destinations))

    declare()
    return declare


@pytest.fixture
async def app(start, declare):
    app = await start(BUNDLE, is_local=True)
    await build(app)
    return app


@pytest.fixture
def releaser(app):
    return Releaser(app.client)


async def pins(app):
    return await app.db.pool.fetchval("SELECT count(*) FROM memql.artifact_pins")


async def test_a_candidate_is_the_digest_that_its_approval_binds(app, releaser):
    release = await releaser.create(github="app")
    (approval,) = release["awaiting"]
    shown = await app.client.builtin("platform.showApproval", approvalId=approval)
    assert (shown["digest"], shown["content"]) == (f"sha256:{release['id']}", release["manifest"])
    (draft,) = release["manifest"]["drafts"]
    assert (draft["commit"], [a["name"] for a in draft["assets"]]) == (
        COMMIT,
        ["app.txt", "sums.txt"],
    )
    assert await releaser.create(github="app") == release
    changes = [{"notes": "x"}, {"github": "other"}, {"assets": ["out/app.txt"]}]
    others = [await releaser.create(**{"github": "app", **change}) for change in changes]
    assert len({each["awaiting"][0] for each in (release, *others)}) == 4
    assert TOKEN not in json.dumps(await app.client.query("platform.releases"))


async def test_an_edited_recipe_makes_another_candidate(app, releaser):
    release = await releaser.create("t.lenient")
    await app.apply(BUNDLE.replace('role: "admin"', 'role: "writer"'))
    assert (await releaser.create("t.lenient"))["id"] != release["id"]


async def test_a_bad_choice_is_refused_and_leaves_nothing(app, releaser):
    failed = await build(app, "exit 1", sha="1" * 40)
    partial = await build(app, sha="2" * 40, event="pull_request")
    for choice, complaint in [
        ({"pipeline": None, "runId": failed["runId"]}, "release_run_unsuccessful"),
        ({"pipeline": None, "runId": partial["runId"]}, "release_run_partial"),
        ({"pipeline": None, "runId": "7"}, "is a UUID"),
        ({"pipeline": "q"}, "release_run_missing"),
        ({"version": None}, "give a version"),
        ({"version": "a..b"}, "release_tag_invalid"),
        ({"github": None}, "release_empty"),
        ({"github": None, "assets": ["out/app.txt"]}, "give github too"),
        ({"github": "ap"}, "did you mean"),
        ({"image": "out/app.txt"}, "both registry and image"),
        ({"image": "out/app.txt", "registry": "other"}, "no registry destination"),
        ({"image": "app.tar", "registry": "other"}, "no artifact app.tar"),
        ({"assets": ["out/app.txt", "nope"]}, "no artifact nope"),
    ]:
        with pytest.raises(MemqlError, match=complaint):
            await releaser.create(**{"github": "app", **choice})
    for name, complaint in [
        ("early", "release_unassembled"),
        ("foreign", "release_input_foreign"),
        ("twice", "release_duplicate"),
        ("misspelt", "did you mean assets"),
    ]:
        with pytest.raises(Invalid, match=complaint):
            await releaser.create(f"t.{name}")
    with pytest.raises(Forbidden, match="role_required"):
        await Releaser(await app.client_for("ana")).create(github="app")
    assert (await app.client.query("platform.releases"), await pins(app)) == ([], 0)


async def test_no_recipe_gets_past_the_manifest_or_the_approver_role(app, releaser, requests):
    for name, code in [
        ("elsewhere", "release_step_unknown"),
        ("unlisted", "release_step_unknown"),
        ("hasty", "release_out_of_order"),
        ("idle", "release_incomplete"),
    ]:
        assert ending(await releaser.approve(await releaser.create(f"t.{name}"))) == (
            "failed",
            code,
        )
    admin = Releaser(await app.client_for("ana", "admin"))
    release = await admin.approve(await admin.create("t.lenient"))
    assert ending(release) == ("failed", "approval_required")
    with pytest.raises(Forbidden, match="scope_required"):
        await app.client.builtin("platform.releases.createDraft", destination="app")
    assert requests == []


async def test_only_an_owner_approves_their_own_release(app, releaser):
    developer = Releaser(await app.client_for("ana", "developer"))
    with pytest.raises(Forbidden, match="someone else must"):
        await developer.decide(await developer.create(github="staging"))
    own = await releaser.create(github="staging", version="v2")
    assert (await releaser.decide(own))["status"] == "approved"


async def test_a_destination_that_moved_since_the_approval_gets_nothing(
    app, releaser, start, declare, requests
):
    release = await releaser.create(github="app")
    await app.stop()
    declare(repository="someone/else")
    releaser = Releaser((await start()).client)
    assert ending(await releaser.approve(release)) == ("failed", "destination_changed")
    assert requests == []


async def test_bytes_that_changed_since_the_approval_are_not_sent(releaser, requests):
    release = await releaser.create("t.lenient")
    for file in Path(os.environ["MEMQL_ARTIFACT_DIRECTORY"]).rglob("*"):
        if file.is_file():
            file.write_bytes(file.read_bytes().upper())
    assert ending(await releaser.approve(release)) == ("failed", "artifact_corrupt")
    assert requests == []


async def test_files_are_pinned_while_the_release_could_need_them(app, releaser):
    waiting, rejected = await releaser.create(github="app"), await releaser.create(github="other")
    await releaser.decide(rejected, "reject")
    assert ending(await releaser.settled(rejected)) == ("rejected", "approval_rejected")
    artifact = waiting["manifest"]["drafts"][0]["assets"][0]["file"]["artifactId"]
    with pytest.raises(Conflict, match="artifact_pinned"):
        await app.engine.artifacts.retire(artifact)
    assert (await releaser.call("retire", waiting))["status"] == "retired"
    assert (await releaser.create(github="app"))["status"] == "retired"
    await app.engine.artifacts.retire(artifact)
    for release in (rejected, waiting):
        with pytest.raises(Conflict, match="release_ended"):
            await releaser.retry(release)
    with pytest.raises(Conflict, match="withdrawn"):
        await releaser.decide(waiting)
    assert await pins(app) == 0


@pytest.mark.parametrize(
    ("destination", "complaint"),
    [
        ({}, "either registry or github"),
        (
            {"github": {"repository": "a/b", "apiUrl": "http://git.example", "token": TOKEN}},
            "HTTPS|https",
        ),
        (
            {"registry": {"url": "https://r.example", "repository": "A", "token": TOKEN}},
            "lower case",
        ),
        (
            {"registry": {"url": "https://r.example", "repository": "a", "pasword": TOKEN}},
            "password",
        ),
    ],
)
def test_a_bad_destination_stops_start_up_without_showing_its_credential(
    destination, complaint, monkeypatch
):
    monkeypatch.setenv("MEMQL_RELEASE_DESTINATIONS", json.dumps({"app": destination}))
    with pytest.raises(Invalid, match=complaint) as refused:
        read_settings(ReleaseSettings)
    assert TOKEN not in str(refused.value)


def test_destinations_that_are_not_json_are_named_with_the_place_of_the_fault(monkeypatch):
    monkeypatch.setenv("MEMQL_RELEASE_DESTINATIONS", f'{{"token": "{TOKEN}",\n}}')
    with pytest.raises(Invalid, match=r"MEMQL_RELEASE_DESTINATIONS: .* line 2") as refused:
        read_settings(ReleaseSettings)
    assert TOKEN not in str(refused.value)


def test_the_manuals_secret_declares_its_destinations(monkeypatch):
    secret = yaml.safe_load(*blocks("pipelines/releases.md", "yaml"))
    for name, value in secret["stringData"].items():
        monkeypatch.setenv(name, value)
    destinations = read_settings(ReleaseSettings).destinations
    assert [each.address["url"] for each in destinations.values()] == [
        "https://ghcr.io",
        "https://api.github.com",
    ]


async def test_a_run_that_passed_by_repeating_its_failed_steps_can_be_released(app, releaser):
    ci, built = Ci(app), {"run": "echo the app > app.txt", "artifacts": ["app.txt"]}
    await ci.declare(manifest(stage("build", all=built, flaky="test $MEMQL_ATTEMPT = 2")))
    await ci.rerun(await ci.ended(await ci.start(sha="a" * 40)), failedOnly=True)
    release = await releaser.create("t.idle")
    assert (release.get("errorCode"), len(release["awaiting"])) == (None, 1)
