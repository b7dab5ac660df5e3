from decimal import Decimal

import pytest

from memql.sync.contract import Gone, Permanent, Record, Ref, Rejected
from tests.unit.connectors.support import ITEM, MIRROR, delivery, http_spec

HOOK = {"scheme": "github", "topic": "event", "record": "data"}
RICH = """@origin("api") concept item {
  name string  price float  at datetime  extra any
  address { city string  zip string  movedAt datetime }
  lines []object { sku string  shippedAt datetime }
}"""


@pytest.fixture
async def mapped(bind):
    async def mapped(data, source=RICH, **domain):
        spec = http_spec("http://127.0.0.1", {"topics": {"upsert": ["*"]}, **domain}, webhook=HOOK)
        body = b'{"data": %s}' % data if isinstance(data, bytes) else {"data": data}
        return await bind(spec, source).apply(delivery(body))

    return mapped


async def test_null_clears_a_field_at_any_declared_depth(mapped):
    address = {"city": None, "zip": "1", "undeclared": 2}
    data = {"id": 1, "name": None, "address": address, "extra": {"kept": None}}
    expected = {"address": {"zip": "1"}, "extra": {"kept": None}}
    assert await mapped(data) == [Record(ITEM, "1", expected)]


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        (1700000000, "2023-11-14T22:13:20Z"),
        (1700000000.25, "2023-11-14T22:13:20.25Z"),
        (1700000000123, "2023-11-14T22:13:20.123Z"),
        ("1700000000", "2023-11-14T22:13:20Z"),
        (0, "1970-01-01T00:00:00Z"),
        ("2023-11-14T23:13:20.000+0100", "2023-11-14T22:13:20Z"),
        ("2023-11-14T23:13:20.123456789+01:00", "2023-11-14T23:13:20.123456789+01:00"),
        # Left for validation to refuse: no zone is guessed.
        ("2023-11-14 22:13:20", "2023-11-14 22:13:20"),
        (10**30, 10**30),
        (True, True),
    ],
)
async def test_epochs_convert_for_any_datetime(mapped, given, stored):
    def item(at):
        return {"at": at, "address": {"movedAt": at}, "lines": [{"shippedAt": at}]}

    assert await mapped({"id": 1, **item(given)}) == [Record(ITEM, "1", item(stored))]


async def test_nested_fields_map_from_anywhere(mapped):
    fields = {
        "address.city": "shipping.town",
        "address.zip": '"post-code"',
        "lines": "items[*].{sku: code}",
    }
    data = {"id": "a", "shipping": {"town": "Oslo"}, "post-code": "0150", "items": [{"code": "x"}]}
    [record] = await mapped(data, fields=fields)
    assert record.payload == {"address": {"city": "Oslo", "zip": "0150"}, "lines": [{"sku": "x"}]}


async def test_numbers_keep_every_digit_through_selectors(mapped):
    data = b"""{"id": 9007199254740993123, "parts": [0.1, 0.2], "rate": 1.10,
                "text": "12345678901234567890.000000001"}"""
    fields = {"price": "to_number(text)", "name": "to_string(rate)", "extra": "sum(parts)"}
    payload = {
        "price": Decimal("12345678901234567890.000000001"),
        "name": "1.10",
        "extra": Decimal("0.3"),
    }
    assert await mapped(data, fields=fields, where="rate == `1.1`") == [
        Record(ITEM, "9007199254740993123", payload)
    ]


async def test_composite_ids_never_meet(mapped):
    data = [{"a": "x:y", "b": "z"}, {"a": "x", "b": "y:z"}, {"a": "x", "b": 7}, {"a": "x"}]
    ids = [change.id for change in await mapped(data, id="[a, b]")]
    assert ids == ["x%3Ay:z", "x:y%3Az", "x:7", None]


async def test_a_record_that_cannot_be_mapped_is_set_aside_with_its_field(mapped):
    data = [{"id": 1, "tags": 5}, {"tags": []}, {"id": 3, "tags": ["a", "b"]}]
    first, second, third = await mapped(data, fields={"name": "join('+', tags)"})

    assert (type(first), first.id, first.field) == (Rejected, "1", "name")
    assert (type(second), second.id, second.field) == (Rejected, None, "id")
    assert third == Record(ITEM, "3", {"name": "a+b"})


async def test_zero_does_not_mean_gone(mapped):
    live, gone = await mapped([{"id": 1, "deleted": 0}, {"id": 2, "deleted": 1}], gone="deleted")
    assert (type(live), type(gone)) == (Record, Gone)


@pytest.fixture
async def tracker(bind):
    """Issues and their comments, announced as GitHub announces them."""
    source = """@origin("api") concept item { title string }
                @origin("api") concept comment { body string }"""
    webhook = {"scheme": "github", "topicHeader": "X-GitHub-Event", "topic": "action"}
    issues = {
        "record": "issue",
        "where": "!pull_request",
        "topics": {"upsert": ["issues.*", "issue_comment.*"], "retire": ["issues.deleted"]},
    }
    spec = http_spec("http://127.0.0.1", issues, webhook=webhook)
    topics = {"upsert": ["issue_comment.*"], "retire": ["issue_comment.deleted"]}
    spec["http"]["domains"] += [{"concept": "v1:t:comment", "record": "comment", "topics": topics}]
    connector = bind(spec, source)
    return lambda event, **body: connector.apply(delivery(body, {"x-github-event": event}))


async def test_deleting_a_child_retires_it_and_keeps_its_parent(tracker):
    issue, comment = {"id": 1, "title": "Open"}, {"id": 1, "body": "Hm"}
    assert await tracker("issue_comment", action="deleted", issue=issue, comment=comment) == [
        Record(ITEM, "1", {"title": "Open"}),
        Gone("v1:t:comment", "1", None, {"body": "Hm"}),
    ]
    assert await tracker("issues", action="deleted", issue={"id": 1}) == [Gone(ITEM, "1")]


async def test_unmatched_events_and_filtered_records_change_nothing(tracker):
    assert await tracker("ping", zen="Keep it simple") == []
    assert await tracker("issues", action="opened", issue={"id": 2, "pull_request": {"n": 1}}) == []


async def test_an_event_with_too_little_of_the_record_asks_for_it(bind):
    domain = {
        "where": "stock > `0`",
        "topics": {"refetch": ["touched"], "retire": ["removed"]},
        "get": {"path": "/items/{id}"},
    }
    connector = bind(http_spec("http://127.0.0.1", domain, webhook=HOOK), MIRROR)
    for event in ("touched", "removed"):
        changes = await connector.apply(delivery({"event": event, "data": {"id": 4}}))
        assert changes == [Ref(ITEM, "4")]


async def test_a_deletion_carries_the_origins_version(mapped):
    data = {"id": 1, "updatedAt": 1700000000}
    [gone] = await mapped(data, MIRROR, topics={"retire": ["*"]}, versionField="updatedAt")
    assert gone.version == "2023-11-14T22:13:20Z"


async def test_a_body_that_is_not_json_fails_for_good(mapped):
    with pytest.raises(Permanent, match="not valid JSON"):
        await mapped(b"payload=%7B")
