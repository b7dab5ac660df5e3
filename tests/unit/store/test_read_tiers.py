import contextlib

import pytest

from memql.errors import Forbidden, NotFound
from memql.language.actors import Actor, connector_actor
from memql.store.authorization import USER
from tests.unit.store.reading import OWNER, SYSTEM, Library

ANN, BO = Actor("ann", "writer"), Actor("bo", "writer")
ADMIN, READER = Actor("adam", "admin"), Actor("rae", "reader")
AUTOMATION = Actor("system:automation:t.tidy", "reader", internal=True)

NOTES = """
concept tag {
  name  string
}

TIER
concept note {
  author  string
  tagId   string
  shared  []string
  @relationship(type="parent", field="tagId", target=tag, direction="outgoing")
}

query note notes {
  args { at string }
  asOf args.at ?? latest
}

query note noteCount {
  count
}

query tag usedTags {
  filter row => parentOf(note => note.tagId != nil)
}
"""
AUTHORS = {"ann": "ann", "bo": "v1:identity:user:bo", "adam": "adam", "left": "left", "blank": ""}
ALL = sorted(AUTHORS)


async def open_notes(db, tier, more="", connectors=None):
    """Each note has a tag of the same id, so a traversal shows which notes it started from."""
    shop = await Library.open(db, NOTES.replace("TIER", tier) + more, connectors)
    await shop.write(USER, {user.user_id: {"role": user.role} for user in (ANN, BO, ADMIN)})
    await shop.write("tag", {name: {} for name in AUTHORS})
    await shop.write("note", {name: {"author": by, "tagId": name} for name, by in AUTHORS.items()})
    await shop.build_indexes()
    return shop


async def visible(shop, actor):
    """The notes that the actor can see, after checking that every way of reading agrees."""
    listed = await shop.ids("notes", actor)
    assert await shop.ids("notes", actor, at="2999-01-01T00:00:00Z") == listed
    assert [row.short_id for row in await shop.value("notes", actor)] == listed
    assert await shop.page("noteCount", actor) == ({"count": len(listed)}, None)
    if actor.connector is None:
        assert await shop.ids("usedTags", actor) == listed
    for read in (shop.row, shop.history):
        found = []
        for name in ALL:
            with contextlib.suppress(NotFound):
                await read("note", name, actor)
                found.append(name)
        assert found == listed
    return listed


@pytest.mark.parametrize(
    ("tier", "expected"),
    [
        ("public", {READER: ALL}),
        ("clusterOwner", {OWNER: ALL, ADMIN: [], ANN: [], AUTOMATION: []}),
        ('clusterOwner, rankFloor="admin"', {OWNER: ALL, ADMIN: ALL, ANN: []}),
        ('owner="author"', {ANN: ["ann"], BO: ["bo"], OWNER: [], AUTOMATION: [], SYSTEM: ALL}),
        ('owner="author"', {Actor("", "writer"): []}),
        ('owner="id"', {ANN: ["ann"], OWNER: []}),
        ('owner="author", clusterOwner', {ANN: ["ann"], ADMIN: ["adam"], OWNER: ALL}),
        (
            'owner="author", rankVisible',
            {READER: [], ANN: ["ann", "bo"], ADMIN: ["adam", "ann", "bo"]},
        ),
        (
            'owner="author", rankVisible, unowned="admin"',
            {ANN: ["ann", "bo"], ADMIN: ["adam", "ann", "blank", "bo"]},
        ),
    ],
)
async def test_a_tier_holds_on_every_way_of_reading(db, tier, expected):
    shop = await open_notes(db, f"@rowAuthz({tier})")

    assert {actor: await visible(shop, actor) for actor in expected} == expected


async def test_a_via_tier_grants_what_its_spec_reaches(db):
    shop = await open_notes(
        db,
        '@rowAuthz(via="isOpen")',
        'spec note isOpen = row => childOf(tag => tag.name == "open")',
    )
    await shop.write("tag", {"bo": {"name": "open"}})

    assert await visible(shop, ANN) == await visible(shop, OWNER) == ["bo"]


async def test_a_via_tier_may_rest_on_rows_that_the_caller_cannot_read(db):
    shop = await Library.open(
        db,
        """
        @rowAuthz(via="isShared")
        concept doc {
          title  string
        }
        @rowAuthz(owner="by")
        concept share {
          by     string
          docId  string
          @relationship(type="references", field="docId", target=doc, direction="outgoing")
        }
        spec doc isShared = row => references(share => share.docId != nil)
        query doc docs {
        }
        """,
    )
    await shop.write("doc", {"open": {}, "closed": {}})
    await shop.write("share", {"s": {"by": "bo", "docId": "open"}})

    assert await shop.ids("docs", ANN) == ["open"]


async def test_a_connector_reads_the_concepts_that_name_it_and_no_others(db):
    shop = await open_notes(
        db,
        '@rowAuthz(clusterOwner)\n@mirroredTo("erp")',
        "query note tagged {\n filter row => childOf(tag => tag.name == nil)\n}",
        {"erp": {}},
    )
    erp = connector_actor("erp")

    assert await visible(shop, erp) == ALL
    assert (await shop.ids("tagged"), await shop.ids("tagged", erp)) == (ALL, [])
    for read in (
        shop.page("usedTags", erp),
        shop.row("tag", "ann", erp),
        shop.history("tag", "ann", erp),
        shop.value("notes", connector_actor("crm")),
    ):
        with pytest.raises(Forbidden, match="connector_not_admitted"):
            await read


async def test_after_a_handover_neither_owner_sees_the_others_versions(db):
    shop = await open_notes(db, '@rowAuthz(owner="author")')
    [before] = await shop.write("note", {"gift": {"author": "ann"}})
    await shop.write("note", {"gift": {"author": "bo"}})

    versions, _ = await shop.history("note", "gift", BO)
    assert [each["version"] for each in versions] == [2]
    with pytest.raises(NotFound):
        await shop.history("note", "gift", ANN)
    assert await shop.ids("notes", ANN, at=before.created_at) == ["ann"]
    assert await shop.ids("notes", BO, at=before.created_at) == ["bo"]


async def test_someone_elses_cursor_shows_only_ones_own_rows(db):
    shop = await open_notes(db, '@rowAuthz(owner="author")', "query note paged {\n paginate 1\n}")
    await shop.write("note", {"c": {"author": "ann"}})
    _, cursor = await shop.page("paged", ANN)

    assert await shop.ids("paged", BO, cursor=cursor) == ["bo"]


async def test_a_query_of_an_older_program_meets_the_current_tier(db):
    shop = await open_notes(db, "")
    pinned = shop.query("notes")
    assert len(await shop.reads.value(pinned, {}, ANN)) == len(ALL)

    await shop.apply(NOTES.replace("TIER", '@rowAuthz(owner="author")'))

    assert [row.short_id for row in await shop.reads.value(pinned, {}, ANN)] == ["ann"]
