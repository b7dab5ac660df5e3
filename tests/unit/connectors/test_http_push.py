import itertools
from decimal import Decimal

import pytest

from memql.sync.contract import ConnectorError, NotServed, Outage, Permanent, Pushed, Record, Ref
from tests.unit.connectors.support import HANG_UP, ITEM, ORIGIN, each, entry, reply, web_page

ENVELOPE = {"push": {"path": "/in"}}


async def test_the_envelope_carries_its_key_and_every_digit(connect):
    connector, server = await connect(lambda _: 204, ORIGIN, ENVELOPE)
    sent = entry("é\n", 3, cents=Decimal("12345678901234567890.10"))

    assert await connector.push([sent]) == [Pushed()]

    [seen] = server.seen
    assert seen.headers["Idempotency-Key"] == sent.key
    assert seen.json == {
        "idempotencyKey": sent.key,
        "concept": ITEM,
        "rowId": "é\n",
        "version": 3,
        "action": "upsert",
        "payload": {"cents": Decimal("12345678901234567890.10")},
    }


async def test_the_connectors_headers_replace_the_usual_ones(connect):
    headers = dict.fromkeys(("accept", "content-type"), "application/vnd.api+json")
    connector, server = await connect(lambda _: 200, ORIGIN, ENVELOPE, headers=headers)
    await connector.push([entry("a")])
    assert [server.seen[0].headers.getall(name) for name in headers] == [[headers["accept"]]] * 2


async def test_each_entry_gets_its_own_outcome(connect):
    answers = {
        "fine": (200, Pushed),
        "invalid": (422, Permanent),
        "broken": (500, ConnectorError),
        "denied": (401, ConnectorError),
        "cut off": (HANG_UP, ConnectorError),
        "login page": (web_page(), ConnectorError),
        "sent to log in": (reply({}, 302, Location="/login"), ConnectorError),
        "busy": (503, Outage),
    }
    connector, _ = await connect(lambda seen: answers[seen.json["rowId"]][0], ORIGIN, ENVELOPE)

    results = await each(connector.push, [entry(name) for name in answers])

    assert [type(result) for result in results] == [kind for _, kind in answers.values()]


async def test_a_concept_with_no_push_is_not_served(connect):
    connector, _ = await connect(lambda _: 200, ORIGIN, {})
    [result] = await each(connector.push, [entry("a")])
    assert isinstance(result, NotServed)


@pytest.mark.parametrize("status", [400, 500])
async def test_an_entry_that_spoils_a_batch_fails_alone(connect, status):
    taken = []

    def receiver(seen):
        ids = [one["rowId"] for one in seen.json["entries"]]
        taken.extend([] if "5" in ids else ids)
        return status if "5" in ids else 200

    connector, _ = await connect(receiver, ORIGIN, {"push": {"path": "/in", "batch": 10}})

    results = await connector.push([entry(str(n)) for n in range(connector.push_batch(ITEM))])

    assert isinstance(results.pop(5), Permanent) == (status == 400)
    assert results == [Pushed()] * 9
    assert taken == list("012346789")


async def test_a_copy_shows_what_its_target_cleared_and_claims_nothing_else(connect):
    source = '@mirroredTo("api") concept item { name string  cents int  at { a int  b int } }'
    ours = Ref(ITEM, "x", {"name": "One", "cents": 1, "at": {"a": 1, "b": 2}})

    async def copy(theirs, **domain):
        connector, _ = await connect(lambda _: theirs, source, {"get": {"path": "/"}, **domain})
        return (await connector.get([ours]))[0].payload

    assert await copy({"name": None}) == {"name": None}
    assert await copy({"x": 5}, fields={"name": "title", "at.a": "x"}) == {
        "name": None,
        "at": {"a": 5, "b": 2},
    }


class Crm:
    """Picks its own ids, ignores Idempotency-Key, and gives 404 for a record that it lacks."""

    def __init__(self, unique=False):
        self.records, self.unique, self.lose_reply = {}, unique, False
        self._ids = (f"r/{n}" for n in itertools.count(1))

    def __call__(self, seen):
        remote_id = seen.path.removeprefix("/items").removeprefix("/")
        if remote_id and remote_id not in self.records:
            return 404
        match seen.method:
            case "GET" if remote_id:
                return self.records[remote_id]
            case "GET":
                return {"found": self._with_ref(seen.query["ref"])}
            case "POST" if self.unique and self._with_ref(seen.json["ref"]):
                return 409
            case "POST":
                remote_id = next(self._ids)
                self.records[remote_id] = {"key": remote_id, **seen.json}
                return HANG_UP if self.lose_reply else reply(self.records[remote_id], 201)
            case "PUT":
                self.records[remote_id] |= seen.json
            case "DELETE":
                del self.records[remote_id]
        return 204

    def _with_ref(self, ref):
        return [record for record in self.records.values() if record["ref"] == ref]


CRM = {
    "fields": {"name": "title"},
    "get": {"path": "/items/{remoteId}"},
    "push": {
        "create": {"path": "/items", "body": {"ref": "id", "title": "name"}, "remoteId": "key"},
        "update": {"path": "/items/{remoteId}", "body": {"title": "name"}},
        "retire": {"path": "/items/{remoteId}"},
        "find": {"path": "/items?ref={id}", "record": "found[0]", "remoteId": "key"},
    },
}


async def test_a_row_is_created_updated_read_and_retired_by_its_remote_id(connect):
    crm = Crm()
    connector, server = await connect(crm, ORIGIN, CRM)

    assert await connector.push([entry("a", name="One")]) == [Pushed("r/1")]
    assert await connector.push([entry("a", 2, "r/1", name="Two")]) == [Pushed("r/1")]
    copies = await connector.get([Ref(ITEM, "a", remote_id="r/1")])
    for _ in range(2):
        assert await connector.push([entry("a", 3, "r/1", deleted=True)]) == [Pushed("r/1")]

    assert copies == [Record(ITEM, "a", {"name": "Two"})]
    assert [seen.method for seen in server.seen] == ["POST", "PUT", "GET", "DELETE", "DELETE"]
    assert not crm.records


async def test_an_uncertain_create_is_read_back_and_not_repeated(connect):
    crm = Crm()
    connector, _ = await connect(crm, ORIGIN, CRM)
    crm.lose_reply = True

    [lost] = await each(connector.push, [entry("a&b", name="One")])
    again = await connector.push([entry("a&b", 2, uncertain=True, name="Two")])

    assert type(lost) is ConnectorError
    assert again == [Pushed("r/1")]
    assert crm.records == {"r/1": {"key": "r/1", "ref": "a&b", "title": "Two"}}


async def test_an_uncertain_create_that_never_arrived_is_made(connect):
    connector, _ = await connect(Crm(), ORIGIN, CRM)
    assert await connector.push([entry("a", uncertain=True)]) == [Pushed("r/1")]


async def test_a_failed_read_back_creates_nothing(connect):
    connector, server = await connect(lambda _: 500, ORIGIN, CRM)
    [result] = await each(connector.push, [entry("a", uncertain=True)])
    assert (type(result), server.calls) == (ConnectorError, ["GET /items?ref=a"])


async def test_retiring_finds_the_copy_of_an_uncertain_create(connect):
    crm = Crm()
    connector, _ = await connect(crm, ORIGIN, CRM)
    await connector.push([entry("a")])

    await connector.push([entry("a", 2, uncertain=True, deleted=True)])

    assert not crm.records


async def test_a_conflict_on_create_becomes_an_update(connect):
    crm = Crm(unique=True)
    connector, _ = await connect(crm, ORIGIN, CRM)
    await connector.push([entry("a", name="One")])

    assert await connector.push([entry("a", 2, name="Two")]) == [Pushed("r/1")]
    assert [record["title"] for record in crm.records.values()] == ["Two"]


async def test_updating_a_missing_record_creates_it(connect):
    connector, server = await connect(Crm(), ORIGIN, CRM)

    assert await connector.push([entry("a", 2, "deleted-there")]) == [Pushed("r/1")]
    assert len({seen.headers["Idempotency-Key"] for seen in server.seen}) == 2


async def test_a_create_that_is_invalid_fails_for_good_with_the_servers_reason(connect):
    def handler(seen):
        return {"found": []} if seen.method == "GET" else reply({"error": "title is blank"}, 422)

    connector, _ = await connect(handler, ORIGIN, CRM)
    [result] = await each(connector.push, [entry("a")])
    assert isinstance(result, Permanent)
    assert "title is blank" in str(result)


@pytest.mark.parametrize("deleted", [False, True])
async def test_an_update_alone_puts_the_whole_payload(connect, deleted):
    connector, server = await connect(
        lambda _: 200, ORIGIN, {"push": {"update": {"path": "/{id}"}}}
    )

    await connector.push([entry("a", name="One", deleted=deleted)])

    assert server.calls == ["PUT /a"]
    assert server.seen[0].json == {"name": "One", "deleted": deleted}


async def test_a_form_nests_with_brackets_and_sends_a_cleared_field_empty(connect):
    body = {"meta.name": "name", "tags": "[id, 'b&c']", "price": "cents", "live": "!deleted"}
    push = {"encoding": "form", "update": {"path": "/{id}", "method": "POST", "body": body}}
    connector, server = await connect(lambda _: 200, ORIGIN, {"push": push})

    await connector.push([entry("a", name="é =")])

    assert server.seen[0].form == {
        "meta[name]": "é =",
        "tags[0]": "a",
        "tags[1]": "b&c",
        "price": "",
        "live": "true",
    }
