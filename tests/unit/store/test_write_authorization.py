"""Who may write what: the mirror guard, the write tiers and the call gates."""

import pytest

from memql.errors import Forbidden, Invalid, MirrorWriteRefused
from memql.language.actors import connector_actor, system_actor
from memql.store.writes import Change, Write

CONNECTOR = {"type": "http", "http": {"baseUrl": "http://127.0.0.1:9", "domains": []}}
MIRROR = """
@origin("erp")
concept item { title string }

concept memo { title string }

mutation item rename {
  args { id string! }
  update { id: args.id, title: "mine" }
}

logic renameIndirectly {
  return mutation rename(id: "a")
}
"""


def notes(annotation, gate=""):
    return f"""
{annotation}
concept note {{
  authorId  string
  text      string
}}

{gate}
@actor
mutation note write {{
  args {{ text string! }}
  insert {{ id: "n", authorId: actor.userId, text: args.text }}
}}"""


async def may(call):
    try:
        await call
    except Forbidden:
        return False
    return True


@pytest.fixture
async def mirror(start):
    return await start(MIRROR, connectors={"erp": CONNECTOR, "crm": CONNECTOR}, roles=["bff"])


def write_as(app, actor, concept):
    return app.store.write(Write(concept, "a", actor, lambda *_: Change({"title": "x"}), {}))


async def test_every_write_to_a_mirror_is_refused_and_audited_with_its_actor(mirror):
    await write_as(mirror, connector_actor("erp"), "v1:t:item")
    reader = await mirror.client_for("kim", "reader")
    attempts = [
        lambda: mirror.client.mutation("t.rename", id="a"),
        lambda: mirror.client.mutation("t.rename", id="gid://absent/1"),
        lambda: mirror.client.logic("t.renameIndirectly"),
        lambda: mirror.client.put("v1:t:item", "a", {"title": "mine"}),
        lambda: reader.put("v1:t:item", "\0", {"undeclared": 1}),
        lambda: write_as(mirror, system_actor("test"), "v1:t:item"),
        lambda: write_as(mirror, connector_actor("crm"), "v1:t:item"),
    ]

    for attempt in attempts:
        with pytest.raises(MirrorWriteRefused) as refusal:
            await attempt()
        assert refusal.value.origin == "erp"

    assert len(await mirror.client.history("v1:t:item", "a")) == 1
    audited = await mirror.client.query("platform.auditEvents", action="mirror_write_refused")
    actors = [event["payload"]["actorId"] for event in reversed(audited)]
    assert actors == [*["owner"] * 4, "kim", "system:test", "connector:crm"]
    assert await reader.query("platform.auditEvents") == []


async def test_a_connector_writes_nothing_that_does_not_name_it(mirror):
    with pytest.raises(Forbidden, match="connector_not_admitted"):
        await write_as(mirror, connector_actor("erp"), "v1:t:memo")


async def test_no_key_can_pass_for_a_connector(mirror):
    for user, role in (("connector:erp", "owner"), ("erp", "connector")):
        with pytest.raises(Invalid):
            await mirror.client_for(user, role)


@pytest.mark.parametrize(
    ("annotation", "overwriters"),
    [
        ("", {"author", "peer", "admin", "boss"}),
        ("@rowAuthz(public)", {"author", "peer", "admin", "boss"}),
        ('@rowAuthz(owner="authorId")', {"author", "boss"}),
        ('@rowAuthz(owner="authorId", clusterOwner)', {"author", "boss"}),
        ('@rowAuthz(owner="authorId", rankVisible)', {"author", "boss"}),
        ('@rowAuthz(owner="authorId", rankVisible, rankStrict)', {"author", "admin", "boss"}),
    ],
)
async def test_a_write_to_an_existing_row_is_judged_on_the_stored_one(
    start, annotation, overwriters
):
    app = await start(notes(annotation))
    roles = {"author": "writer", "peer": "writer", "admin": "admin", "boss": "owner"}
    clients = {user: await app.client_for(user, role) for user, role in roles.items()}

    allowed = set()
    for user, client in clients.items():
        await app.store.record("v1:t:note", "n", {"authorId": "author"}, system_actor("test"))
        if await may(client.mutation("t.write", text="mine")):
            allowed.add(user)

    assert allowed == overwriters


async def test_under_rank_strict_an_owner_cannot_write_another_owners_row(start):
    app = await start(notes('@rowAuthz(owner="authorId", rankVisible, rankStrict)'))
    await app.client.mutation("t.write", text="first")

    assert not await may((await app.client_for("boss", "owner")).mutation("t.write", text="mine"))


async def test_the_cluster_owner_tier_judges_creates_too(start):
    app = await start(notes("@rowAuthz(clusterOwner)"))

    assert not await may((await app.client_for("kim", "developer")).mutation("t.write", text="x"))
    assert await may(app.client.mutation("t.write", text="x"))


async def test_a_raw_insert_can_neither_forge_nor_move_an_owner(start):
    app = await start(notes('@rowAuthz(owner="authorId")'))
    kim = await app.client_for("kim")

    for client in (kim, kim, app.client):
        row = await client.put("v1:t:note", "n", {"authorId": "lee"})
        assert row.payload["authorId"] == "kim"


async def test_a_reader_makes_no_raw_inserts(start):
    app = await start(notes(""))

    assert not await may((await app.client_for("kim", "reader")).put("v1:t:note", "n", {}))


async def test_not_even_the_owner_writes_the_engines_own_concepts(start):
    app = await start(notes(""))

    with pytest.raises(Forbidden, match="server_written"):
        await app.client.put("v1:identity:user", "owner", {"role": "reader"})


@pytest.mark.parametrize(
    ("gate", "callers"),
    [('@requiresRank("admin")', {"admin", "developer", "owner"}), ("@serverOnly", set())],
)
async def test_call_gates(start, gate, callers):
    app = await start(notes("", gate))
    roles = ("reader", "writer", "admin", "developer", "owner")
    clients = {role: await app.client_for(f"a-{role}", role) for role in roles}

    assert {r for r in roles if await may(clients[r].mutation("t.write", text="x"))} == callers


async def test_a_disabled_mutation_cannot_be_called(start):
    app = await start(notes("", "@disabled"))

    with pytest.raises(Invalid, match="construct_disabled"):
        await app.client.mutation("t.write", text="x")
