"""The version guard's decisions, with no database."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memql.store.writes import Stored
from memql.sync.guard import Source, compare, judge, micros
from tests.unit.sync.support import at

START = datetime(2026, 1, 1, tzinfo=UTC)


class Row:
    """One mirrored record. Times are seconds from `START`."""

    def __init__(self, field="v", can_ask=False):
        self.field, self.can_ask, self.stored = field, can_ask, None

    def hear(self, name, version, second, kind="webhook", **how):
        """A name of None is a delete."""
        payload = name and {"name": name} | ({} if version is None else {"v": version})
        source = Source(kind, micros(START) + second * 10**6, **how)
        verdict = judge(payload, version, self.stored, self.field, source, self.can_ask)
        if change := verdict.change:
            self.stored = Stored(1, START, change.retired, change.payload, change.stamp)
        return verdict.outcome + "?" * (verdict.doubtful and self.can_ask)

    @property
    def name(self):
        return None if self.stored.retired else self.stored.payload["name"]


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        (9, 10),
        ("9", "10"),
        ("9", 10),
        (2**63, 2**63 + 1),
        (Decimal("1.00000000000000000001"), Decimal("1.00000000000000000002")),
        ("2026-01-01T10:00:00+02:00", "2026-01-01T09:00:00Z"),
        ("2026-01-01T00:00:00Z", "2026-01-01T00:00:00.5Z"),
        ("2026-01-01T00:00:00.000000001Z", "2026-01-01T00:00:00.000000002Z"),
        ("01HZZ", "01J00"),
    ],
)
def test_versions_compare_by_what_they_are(older, newer):
    assert (compare(older, newer), compare(newer, older), compare(older, older)) == (-1, 1, 0)


@pytest.mark.parametrize("other", [None, "", True, at(1), "v2", {}, Decimal("NaN")])
def test_unlike_versions_have_no_order(other):
    assert compare(1, other) is None


@given(st.data(), st.integers(1, 8), st.booleans())
def test_versioned_news_in_any_order_and_number_ends_at_the_newest(data, count, ends_deleted):
    events = [(f"edit {n}", n) for n in range(count)] + [(None, count)] * ends_deleted
    repeats = data.draw(st.lists(st.sampled_from(events)))
    row = Row()

    for second, event in enumerate(data.draw(st.permutations(events + repeats))):
        row.hear(*event, second, data.draw(st.sampled_from(["webhook", "listing", "fetch"])))

    assert row.name == events[-1][0]


def test_a_repeat_of_the_same_content_is_no_change_but_true_is_not_one():
    row = Row()
    assert [row.hear(name, 1, n) for n, name in enumerate([1, 1, True])] == [
        "applied",
        "unchanged",
        "applied",
    ]


def test_an_older_version_is_stale_however_it_was_read_unless_forced():
    row = Row(can_ask=True)
    row.hear("new", 2, 0)
    assert [row.hear("old", 1, 9, kind) for kind in ("webhook", "listing", "fetch")] == [
        "stale"
    ] * 3
    assert row.hear("old", 1, 9, "listing", force=True) == "applied"


def test_with_no_version_and_no_origin_to_ask_delivery_time_decides():
    row = Row(field=None)
    row.hear("second", None, 2)
    assert row.hear("first", None, 1) == "stale"
    assert row.hear("third", None, 3) == "applied"


def test_a_read_that_began_before_the_mirrors_news_cannot_undo_it():
    row = Row(field=None)
    row.hear("a", None, 1)
    assert row.hear("a", None, 3) == "unchanged"
    assert row.hear("b", None, 2, "listing") == "stale"
    assert row.hear(None, None, 2, "listing") == "stale"
    assert row.hear("b", None, 4, "listing") == "applied"


def test_what_versions_cannot_settle_is_put_to_the_origin():
    row = Row(field=None, can_ask=True)
    assert row.hear("a", None, 1) == "applied?"
    assert row.hear("a", None, 2) == "unchanged?"
    assert row.hear("b", None, 3) == "refetched?"
    assert row.hear(None, None, 4) == "refetched?"
    assert row.hear("b", None, 0, "fetch") == "stale?"
    assert row.name == "a"
    assert row.hear(None, None, 5, origin_away=True) == "applied?"


def test_a_tombstone_yields_to_a_later_read_and_not_to_an_earlier_one():
    row = Row(can_ask=True)
    row.hear("a", 1, 1)
    assert row.hear(None, 1, 3) == "applied"
    assert row.hear("a", 1, 2, "listing") == "stale"
    assert row.hear("a", 1, 4) == "stale?"
    assert row.hear("a", 1, 5, "fetch") == "applied"


def test_an_update_from_before_an_undated_delete_does_not_revive_the_record():
    row = Row()
    row.hear("created", at(1), 1)
    row.hear(None, None, 5)
    assert row.hear("updated", at(3), 6) == "stale"
    assert row.hear("created again", at(7), 7) == "applied"


def test_after_an_undated_delete_the_first_numbered_version_is_taken_as_its_victim():
    row = Row()
    row.hear(None, None, 1)
    assert [row.hear("a", version, 2) for version in (4, 3, 5)] == ["stale", "stale", "applied"]


def test_a_row_that_memql_wrote_yields_to_its_new_origin_whatever_its_version():
    row = Row()
    row.stored = Stored(3, START, False, {"name": "ours", "v": 99}, None)
    assert row.hear("theirs", 1, 1, "listing") == "applied"
