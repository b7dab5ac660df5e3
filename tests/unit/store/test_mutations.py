"""What one mutation or raw insert does to a row."""

from decimal import Decimal

import pytest

from memql.errors import Forbidden, Invalid, NotFound, TooLarge
from memql.language.actors import connector_actor

TICKETS = """
concept team { name string }

concept ticket {
  title     string!
  status    string
  reporter  string @pii
  age       int @pii
  seenAt    datetime @pii
  tags      []string
  details   object
  cost      float
  teamId    string
  pin       string @secret @maxLength(4)
  risk      int @internal
  number    int @serverSet
  @relationship(type="parent", field="teamId", target=team, direction="outgoing")
}

mutation ticket save {
  args {
    id      any
    fields  object!
  }
  insert { id: args.id, payload: args.fields }
}

mutation ticket assess {
  args { id string! }
  update { id: args.id, risk: 3, number: 7 }
}

mutation ticket backdate {
  args {
    id  string!
    at  string!
  }
  insert { id: args.id, createdAt: args.at, title: args.at }
}

logic assessed {
  args { id string! }
  return mutation assess(id: args.id)
}
"""


def edit(annotation, verb="update"):
    return f"""{TICKETS}
{annotation}
mutation ticket edit {{
  args {{ fields object! }}
  {verb} {{ id: "a", payload: args.fields }}
}}"""


@pytest.fixture
async def client(start):
    return (await start(TICKETS)).client


async def test_an_insert_onto_an_existing_id_merges_and_keeps_both_versions(client):
    await client.mutation("t.save", id="a", fields={"title": "Jam", "details": {"floor": 1}})
    row = await client.mutation("t.save", id="a", fields={"details": {"room": 2}})

    assert row.payload == {"title": "Jam", "details": {"room": 2}}
    assert row == await client.get("v1:t:ticket", "a")
    first, second = await client.history("v1:t:ticket", "a")
    assert (first.version, first.payload["details"]) == (1, {"floor": 1})
    assert (second.version, second.created_by) == (2, "owner")
    assert first.created_at < second.created_at


@pytest.mark.parametrize(
    ("annotation", "stored", "written", "expected"),
    [
        ('@noUnset("status")', {"status": "open"}, {"status": " "}, {"status": "open"}),
        ('@noUnset("status")', {"status": "open"}, {"status": None}, {"status": "open"}),
        ('@noUnset("age")', {"age": 4}, {"age": 0}, {"age": 0}),
        ('@noUnset("tags")', {}, {"tags": []}, {"tags": []}),
        (
            '@mergeFields("details")',
            {"details": {"a": {"x": 1}, "b": [1]}},
            {"details": {"a": {"y": 2}, "b": [2]}},
            {"details": {"a": {"x": 1, "y": 2}, "b": [2]}},
        ),
        ('@appendFields("tags")', {"tags": ["a"]}, {"tags": ["a"]}, {"tags": ["a", "a"]}),
        ('@appendFields("tags")', {}, {"tags": "b"}, {"tags": ["b"]}),
        ('@addToSet("tags")', {"tags": ["b"]}, {"tags": ["a", "b", "a"]}, {"tags": ["b", "a"]}),
        ('@removeFromSet("tags")', {"tags": ["1", "2"]}, {"tags": [1]}, {"tags": ["2"]}),
        (
            "@scrubPii",
            {"reporter": "Kim", "age": 40, "seenAt": "2026-01-01T00:00:00Z"},
            {"status": "erased"},
            {"reporter": "", "age": 0, "status": "erased"},
        ),
    ],
)
async def test_merge_annotations(start, annotation, stored, written, expected):
    client = (await start(edit(annotation))).client
    await client.mutation("t.save", id="a", fields={"title": "Jam", **stored})

    assert (await client.mutation("t.edit", fields=written)).payload == {"title": "Jam", **expected}


CREWS = """
concept person { name string }
concept crew {
  memberIds  []string
  leadId     string
  seenLead   string
  email      string @pii @pattern("@")
  contact    { phone string @pii  city string }
  visits     []object { address string @pii  floor int }
  @relationship(type="contains", field="memberIds", target=person, direction="outgoing")
  @relationship(type="references", field="leadId", target=person, direction="outgoing")
}
mutation crew save { args { fields object! } insert { id: "c", payload: args.fields } }
@addToSet("memberIds")
mutation crew join { args { who string! } update { id: "c", memberIds: args.who } }
@removeFromSet("memberIds")
mutation crew leave { args { who string! } update { id: "c", memberIds: args.who } }
@scrubPii
mutation crew forget { update { id: "c" } }
@row shape crew card { row.id  leadId }
query crew cards { shape card }
logic listed { return query cards() }
"""


async def test_a_set_of_relationships_is_edited_by_short_id(start):
    client = (await start(CREWS)).client
    await client.mutation("t.save", fields={"memberIds": ["ada", "bo"]})

    assert (await client.mutation("t.join", who="ada")).payload == {"memberIds": ["ada", "bo"]}
    assert (await client.mutation("t.leave", who="ada")).payload == {"memberIds": ["bo"]}


async def test_scrubbing_reaches_into_blocks_and_removes_what_cannot_be_zero(start):
    client = (await start(CREWS)).client
    contact, visit = {"phone": "555", "city": "Oslo"}, {"address": "1 Elm", "floor": 2}
    await client.mutation("t.save", fields={"email": "a@b", "contact": contact, "visits": [visit]})

    assert (await client.mutation("t.forget")).payload == {
        "contact": {"phone": "", "city": "Oslo"},
        "visits": [{"address": "", "floor": 2}],
    }


async def test_scrubbing_says_why_it_cannot_clear_a_required_field(start):
    client = (await start(CREWS.replace("string @pii @pattern", "string! @pii @pattern"))).client
    await client.mutation("t.save", fields={"email": "a@b"})

    with pytest.raises(Invalid, match="cannot clear email"):
        await client.mutation("t.forget")


async def test_a_before_write_body_sees_a_written_relationship_as_canonical(start):
    note = """
    @trigger(before="write", concept="v1:t:crew")
    automation note { row.seenLead = row.leadId }"""
    client = (await start(CREWS + note)).client

    row = await client.mutation("t.save", fields={"leadId": "ada"})

    assert row.payload == {"leadId": "ada", "seenLead": "v1:t:person:ada"}


async def test_shaped_rows_that_a_logic_returns_have_short_ids(start):
    client = (await start(CREWS)).client
    await client.mutation("t.save", fields={"leadId": "ada"})

    assert await client.logic("t.listed") == [{"id": "c", "leadId": "ada"}]


async def test_create_only_fields_are_written_once(start):
    client = (await start(edit('@createOnly("status")', "insert"))).client
    await client.mutation("t.edit", fields={"title": "Jam", "status": "new"})

    row = await client.mutation("t.edit", fields={"title": "Leak", "status": "again"})

    assert row.payload == {"title": "Leak", "status": "new"}


async def test_an_update_needs_its_row(client):
    with pytest.raises(NotFound, match="row_not_found"):
        await client.mutation("t.assess", id="nobody")


@pytest.mark.parametrize(
    ("given", "short"), [(" a ", "a"), ("v1:t:ticket:a", "a"), (42, "42"), ("é/ü?", "é/ü?")]
)
async def test_ids_are_trimmed_shortened_and_made_text(client, given, short):
    assert (await client.mutation("t.save", id=given, fields={"title": "Jam"})).id == short
    assert (await client.get("v1:t:ticket", short)).id == short


@pytest.mark.parametrize("given", ["v1:t:team:a", "a:b", "x" * 1025, "a\0b", ["a"]])
async def test_unusable_ids_are_refused(client, given):
    with pytest.raises(Invalid) as refusal:
        await client.mutation("t.save", id=given, fields={"title": "Jam"})
    assert refusal.value.details["field"] == "id"


async def test_without_an_id_equal_payloads_are_versions_of_one_row(client):
    first = await client.mutation("t.save", fields={"title": "Jam", "status": "new"})
    again = await client.mutation("t.save", fields={"status": "new", "title": "Jam"})
    other = await client.mutation("t.save", fields={"title": "Leak"})

    assert first.id == again.id != other.id
    assert len(first.id) == 64


async def test_an_authored_time_is_kept_but_never_reorders_versions(client):
    for at in ("2020-01-02T00:00:00Z", "2019-01-01T00:00:00Z", "2999-01-01T00:00:00Z"):
        await client.mutation("t.backdate", id="a", at=at)

    first, second, third = await client.history("v1:t:ticket", "a")
    assert first.created_at.isoformat() == "2020-01-02T00:00:00+00:00"
    assert first.created_at < second.created_at < third.created_at
    assert third.created_at.year < 2999


async def test_numbers_keep_every_digit(client):
    fields = {"title": "Jam", "age": 2**70 + 1, "cost": Decimal("0.10000000000000000000001")}

    assert (await client.mutation("t.save", id="a", fields=fields)).payload == fields
    assert (await client.get("v1:t:ticket", "a")).payload == fields


async def test_a_relationship_is_canonical_in_storage_and_short_in_replies(start):
    app = await start(TICKETS)
    fields = {"title": "v1:t:team:ops", "teamId": "ops"}

    assert (await app.client.mutation("t.save", id="a", fields=fields)).payload == fields
    stored = await app.db.pool.fetchval("SELECT payload FROM memql.rows WHERE id = 'a'")
    assert stored["teamId"] == "v1:t:team:ops"
    with pytest.raises(Invalid, match="id_invalid"):
        await app.client.mutation("t.save", id="a", fields={"teamId": "v1:t:ticket:a"})


async def test_a_secret_field_is_not_repeated_in_its_refusal(client):
    with pytest.raises(Invalid, match="<redacted>") as refusal:
        await client.mutation("t.save", id="a", fields={"title": "Jam", "pin": "123456"})
    assert "123456" not in str(refusal.value)


async def test_internal_fields_reach_no_client(client):
    await client.mutation("t.save", id="a", fields={"title": "Jam"})
    shown = {"title": "Jam", "number": 7}

    assert (await client.mutation("t.assess", id="a")).payload == shown
    through_logic = await client.logic("t.assessed", id="a")
    assert (through_logic["id"], through_logic["payload"]) == ("a", shown)


async def test_an_internal_field_stays_hidden_when_its_concept_drops_it(start):
    app = await start(TICKETS)
    await app.client.mutation("t.save", id="a", fields={"title": "Jam"})
    await app.client.mutation("t.assess", id="a")
    dropped = TICKETS.replace("risk      int @internal", "").replace("risk: 3, ", "")

    for source in (dropped, "concept other { name string }", dropped):
        await app.apply(source)

    await app.client.put("v1:t:ticket", "a", {"status": "open"})
    versions = await app.client.history("v1:t:ticket", "a")
    assert not [version for version in versions if "risk" in version.payload]
    assert "risk" not in (await app.client.mutation("t.assess", id="a")).payload
    await app.apply(TICKETS.replace("int @internal", "int"))
    assert (await app.client.get("v1:t:ticket", "a")).payload["risk"] == 3


@pytest.mark.parametrize("field", ["risk", "number"])
async def test_a_caller_cannot_supply_what_the_server_sets(client, field):
    with pytest.raises(Invalid, match=field):
        await client.put("v1:t:ticket", "a", {"title": "Jam", field: 1})
    with pytest.raises((Invalid, Forbidden), match=field):
        await client.mutation("t.save", id="a", fields={"title": "Jam", field: 1})


@pytest.mark.parametrize("key", ["id", "createdBy", "Payload", "undeclared"])
async def test_reserved_and_undeclared_keys_are_refused(client, key):
    with pytest.raises(Invalid, match=key):
        await client.put("v1:t:ticket", "a", {"title": "Jam", key: "x"})


async def test_a_row_cannot_grow_past_the_limit(start):
    client = (await start(edit('@appendFields("tags")'))).client
    big = ["x" * 3_000_000]
    await client.mutation("t.save", id="a", fields={"title": "Jam", "tags": big})

    with pytest.raises(TooLarge, match="payload_too_large"):
        await client.mutation("t.edit", fields={"tags": big})


async def test_a_field_dropped_from_the_concept_is_kept_and_blocks_nothing(start):
    app = await start(TICKETS)
    await app.client.mutation("t.save", id="a", fields={"title": "Jam", "cost": 2})
    await app.apply(TICKETS.replace("cost      float", ""))

    await app.client.mutation("t.save", id="a", fields={"title": "Leak"})
    with pytest.raises(Invalid, match="cost"):
        await app.client.mutation("t.save", id="a", fields={"cost": 3})

    await app.apply(TICKETS)
    assert (await app.client.get("v1:t:ticket", "a")).payload == {"title": "Leak", "cost": 2}


async def test_before_write_automations_run_in_name_order_before_validation(start):
    source = f"""{TICKETS}
@trigger(before="write", concept="v1:t:ticket")
automation bShout {{ row.title = upper(row.title) }}

@trigger(before="create", concept="v1:t:ticket")
automation aName {{ row.title = row.title ?? "untitled" }}

@trigger(before="update", concept="v1:t:ticket")
@filter(row => row.status == "locked")
automation cGuard {{ row.status = error("it is locked") }}
"""
    client = (await start(source)).client

    assert (await client.put("v1:t:ticket", "a", {})).payload == {"title": "UNTITLED"}
    with pytest.raises(Invalid, match="it is locked"):
        await client.put("v1:t:ticket", "a", {"status": "locked"})
    assert len(await client.history("v1:t:ticket", "a")) == 1


async def test_a_body_gives_out_an_internal_field_only_by_its_name(start):
    app = await start(f"""{TICKETS}
    logic unwrap {{
      args {{ row object! }}
      return args.row.payload
    }}
    logic opened {{
      row := mutation assess(id: "a")
      fields := row.payload
      passed := logic unwrap(row: row)
      whole := [fields, passed, [row].select(one => one.payload).first()]
      return {{ whole: whole, text: toString(fields), named: [row.payload.risk, fields.risk] }}
    }}""")
    await app.client.mutation("t.save", id="a", fields={"title": "Jam"})

    assert await app.client.logic("t.opened") == {
        "whole": [{"title": "Jam", "number": 7}] * 3,
        "text": '{"number":7,"title":"Jam"}',
        "named": [3, 3],
    }


async def test_a_new_id_has_a_colon_only_if_it_is_that_of_a_mirrored_row(start):
    app = await start(TICKETS + '@origin("shopify") concept product { title string }')
    gid, other = "gid://shopify/Product/1", "gid://shopify/Product/2"
    await app.store.record("v1:t:product", gid, {}, connector_actor("shopify"))

    assert (await app.client.mutation("t.save", id=gid, fields={"title": "Jam"})).id == gid
    assert (await app.client.put("v1:t:team", gid, {})).id == gid
    for refused in (other, "v1:t:team:ops"):
        with pytest.raises(Invalid, match="id_invalid"):
            await app.client.mutation("t.save", id=refused, fields={"title": "Jam"})
        with pytest.raises(Invalid, match="id_invalid"):
            await app.client.put("v1:t:ticket", refused, {"title": "Jam"})


async def test_a_stored_value_that_no_longer_fits_is_named_as_the_cause_and_kept_secret(start):
    app = await start(TICKETS)
    await app.client.mutation("t.save", id="a", fields={"title": "Jam"})
    await app.client.mutation("t.assess", id="a")
    with pytest.raises(Invalid) as refusal:
        await app.client.put("v1:t:ticket", "a", {"age": None})
    assert "stored" not in str(refusal.value)
    await app.apply(TICKETS.replace("int @internal", "int @internal @minimum(5)"))

    with pytest.raises(Invalid, match=r"got <redacted>; the stored row .* set risk too"):
        await app.client.put("v1:t:ticket", "a", {"status": "open"})
