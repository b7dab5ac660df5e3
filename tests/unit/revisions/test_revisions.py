"""A revision writes one version, of approved text, with its proposer's authority."""

import asyncio

import pytest

from memql.client import Client
from memql.errors import Conflict, Forbidden, MemqlError, MirrorWriteRefused, NotFound
from tests.scenarios.wiki import BUNDLE, PAGE, Wiki, decide, settled

BEFORE, AFTER = "Returns take 14 days.", "Returns take 30 days."


@pytest.fixture
async def app(start):
    return await start(BUNDLE)


@pytest.fixture
async def wiki(app):
    return await Wiki.open(app)


async def test_an_approved_revision_is_the_next_version_and_sending_it_again_adds_none(wiki):
    first, second = await asyncio.gather(wiki.propose(), wiki.propose())
    assert first == second
    with pytest.raises(Forbidden, match="someone else must"):
        await decide(wiki.ana, first)
    content = (await decide(wiki.bo, first))["content"]
    assert (content["before"], content["after"], content["expectedVersion"]) == (BEFORE, AFTER, 1)
    applied = await settled(wiki.ana, first)
    assert (applied["status"], applied["writtenVersion"]) == ("applied", 2)
    assert await wiki.propose() == applied
    assert await wiki.bodies() == [BEFORE, AFTER]
    row = await wiki.bo.get(PAGE, "p")
    assert (row.created_by, row.payload["editor"]) == ("ana", "bo")


async def test_of_two_revisions_of_one_version_the_second_is_a_conflict(wiki):
    revisions = [await wiki.propose(text) for text in ("one", "two")]
    await asyncio.gather(*(decide(wiki.bo, revision) for revision in revisions))
    endings = [(await settled(wiki.ana, revision))["status"] for revision in revisions]
    assert sorted(endings) == ["applied", "conflict"]
    assert await wiki.bodies() == [BEFORE, ("one", "two")[endings.index("applied")]]


@pytest.mark.parametrize(
    ("recipe", "verb", "ending"),
    [
        ("t.switched", "approve", ("failed", "revision_drafted")),
        ("t.deaf", "reject", ("rejected", "approval_rejected")),
        ("t.twoUnderOneName", "approve", ("failed", "approval_name_reused")),
    ],
)
async def test_a_recipe_cannot_write_what_was_not_approved(wiki, recipe, verb, ending):
    revision = await wiki.propose(recipe=recipe)
    await decide(wiki.bo, revision, verb)
    ended = await settled(wiki.ana, revision)
    assert (ended["status"], ended["errorCode"]) == ending
    assert await wiki.bodies() == [BEFORE]


@pytest.mark.parametrize("reviewers", [[], [""], ["ana"]])
async def test_a_review_that_nobody_could_give_is_not_waited_for(wiki, reviewers):
    revision = await wiki.propose(reviewers=reviewers)
    assert revision["status"] == "failed"
    assert "nobody could decide" in revision["error"]


async def test_the_command_keeps_a_documents_line_ends(app, wiki, tmp_path):
    await wiki.ana.put(PAGE, "p", {"body": "From a\r\nweb form\r\n"})
    (file := tmp_path / "page.md").write_bytes(b"From the\r\nweb form\r\n")
    place = PAGE, "p", "body", "--expected-version", 2
    revision = (await app.cli("revision", "propose", *place, "--file", file, "--json")).json
    await decide(wiki.bo, revision)
    await settled(app.client, revision)
    assert "From the\r\nweb form\r\n" in await wiki.bodies()


async def test_a_cancelled_revision_withdraws_its_approval_and_may_be_proposed_anew(wiki):
    revision = await wiki.propose()
    with pytest.raises(NotFound):
        await wiki.bo.builtin("platform.cancelRevision", revisionId=revision["id"])
    await wiki.ana.builtin("platform.cancelRevision", revisionId=revision["id"])
    with pytest.raises(Conflict, match="withdrawn"):
        await decide(wiki.bo, revision)
    assert (await wiki.propose())["awaiting"] not in ([], revision["awaiting"])


async def test_a_fault_in_the_engine_ends_a_revision(wiki, monkeypatch):
    revision = await wiki.propose()
    monkeypatch.delattr("memql.revisions.documents.Document.write")
    await decide(wiki.bo, revision)
    assert (await settled(wiki.ana, revision))["errorCode"] == "internal_error"


async def test_authority_is_checked_again_when_the_text_is_written(app, wiki):
    revision = await wiki.propose()
    keys = (await app.client.request("GET", ("v1", "keys"))).result
    (key,) = (key["id"] for key in keys if key["user"] == "ana")
    await app.client.request("DELETE", ("v1", "keys", key))
    await decide(wiki.bo, revision)
    assert (await settled(app.client, revision))["errorCode"] == "key_revoked"
    assert await wiki.bodies() == [BEFORE]


async def test_the_row_rules_in_force_apply_and_the_recipe_as_it_was(app, wiki):
    kept, guarded = await wiki.propose(recipe="t.deaf"), await wiki.propose(field="title", text="x")
    await app.apply(BUNDLE.replace("automation deaf", "automation renamed"))
    await decide(wiki.bo, kept)
    assert (await settled(wiki.ana, kept))["status"] == "applied"
    await app.apply(BUNDLE.replace("concept page", '@rowAuthz(owner="editor")\nconcept page'))
    await decide(wiki.bo, guarded)
    assert (await settled(wiki.ana, guarded))["errorCode"] == "row_not_found"


async def test_what_could_never_be_written_is_refused_at_once(app, wiki):
    await wiki.bo.put("v1:t:diary", "p", {"body": "private"})
    for args, code in [
        ({"expectedVersion": 2}, "document_moved"),
        ({"text": BEFORE}, "revision_empty"),
        ({"text": "x" * 270_000}, "document_too_large"),
        ({"field": "title"}, "field_invalid"),
        ({"field": "views"}, "field_not_revisable"),
        ({"field": "token"}, "field_not_revisable"),
        ({"rowId": "q"}, "row_not_found"),
        ({"conceptId": "v1:t:diary"}, "row_not_found"),
        ({"conceptId": "v1:identity:user", "rowId": "ana"}, "server_written"),
        ({"recipe": "t.nothing"}, "recipe_unknown"),
        ({"recipe": "t.robot"}, "recipe_operation_unknown"),
    ]:
        with pytest.raises(MemqlError) as refused:
            await wiki.propose(**args)
        assert refused.value.code == code
    with pytest.raises(Forbidden, match="person_required"):
        await wiki.ana.automation("t.robot")
    wiki.ana = await app.client_for("cy", "reader")
    with pytest.raises(Forbidden, match="role_required"):
        await wiki.propose()
    assert await app.client.query("platform.revisions") == []


async def test_a_mirror_is_refused(app, wiki):
    shopify = {
        "shopify": {"type": "shopify", "shopify": {"shop": "none.myshopify.com"}, "paused": True}
    }
    await app.apply(BUNDLE.replace("concept page", '@origin("shopify")\nconcept page'), shopify)
    with pytest.raises(MirrorWriteRefused):
        await wiki.propose()


async def test_keys_limited_to_the_domain_do_it_all(app, wiki, stacks):
    async def limited(user, domain):
        grant = {"user": user, "role": "writer", "domains": [domain]}
        made = await app.client.request("POST", ("v1", "keys"), grant)
        return await stacks().enter_async_context(Client(app.url, made.result["key"]))

    await app.apply({"t": BUNDLE, "other": "concept thing { name string }"})
    wiki.ana = await limited("ana", "t")
    revision = await wiki.propose()
    with pytest.raises(NotFound):
        await decide(await limited("bo", "other"), revision)
    await decide(await limited("bo", "t"), revision)
    assert (await settled(wiki.ana, revision))["status"] == "applied"


async def test_an_erasure_leaves_no_trace_of_the_text(app, wiki):
    await wiki.propose()
    await app.client.builtin("platform.erase", conceptId=PAGE, rowId="p")
    for table in ("revisions", "approvals", "runs", "steps", "events"):
        rows = await app.db.pool.fetch(f"SELECT each::text FROM memql.{table} each")
        assert "Returns take" not in str(rows)
