import base64
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memql.errors import Conflict, Invalid
from memql.language.values import is_number, text
from memql.store.reads import Reads
from tests.unit.store.reading import Library, run_property

CONCEPT = "concept item {\n name string\n size float\n extra any\n}\n"
LONG = "é" * 63
SORTS = [
    [],
    [("name", "asc")],
    [("size", "desc")],
    [("extra", "asc")],
    [("name", "desc"), ("size", "asc")],
    [("size", "asc"), ("extra", "desc"), ("name", "asc")],
    [("name", "asc"), ("row.id", "desc")],
    [("row.createdBy", "asc"), ("row.createdAt", "desc")],
]

texts = st.sampled_from(["", "a", "B", "é", LONG, *(LONG + end for end in ("a", "ab", "aa", "b"))])
numbers = st.sampled_from(
    [0, 1, -1, 2**63, 2**63 + 1, 10**64, 10**70, 10**70 + 1, -(10**70), -(10**71), Decimal("0.5")]
    + [Decimal(f"{sign}1.{'0' * 70}{end}") for sign in "+-" for end in "12"]
    + [Decimal("1e-70"), Decimal("-1e-70")]
)
anything = st.one_of(texts, numbers, st.sampled_from([None, True, False]))
payloads = st.fixed_dictionaries(
    {}, optional={"name": texts | st.none(), "size": numbers | anything, "extra": anything}
)


def sorted_query(name, sort, size):
    clause = "sort " + ", ".join(f'"{word}"' for key in sort for word in key) if sort else ""
    return f"query item {name} {{\n {clause}\n paginate {size}\n}}\n"


def rank(row, key):
    if key.startswith("row."):
        return row[key[4:]].removesuffix("Z")
    value = row["payload"].get(key)
    if key == "name":
        return text(value)
    if is_number(value):
        return (1, value)
    return (0, "") if value is None else (2, text(value) if key == "extra" else "")


def in_order(rows, sort):
    for key, direction in reversed([*sort, ("row.id", sort[-1][1] if sort else "asc")]):
        rows = sorted(rows, key=lambda row: rank(row, key), reverse=direction == "desc")
    return [row["id"] for row in rows]


async def test_pages_give_every_row_once_and_in_exact_order(db):
    queries = {f"q{n}x{size}": (sort, size) for n, sort in enumerate(SORTS) for size in (1, 3, 99)}
    shop = await Library.open(
        db, CONCEPT + "".join(sorted_query(n, *q) for n, q in queries.items())
    )
    await shop.build_indexes()

    async def compare(rows):
        await shop.load("item", {f"r{n}": payload for n, payload in enumerate(rows)})
        stored, _ = await shop.page("q0x99")
        assert len(stored) == len(rows)
        for name, (sort, _) in queries.items():
            assert await shop.ids(name) == in_order(stored, sort), sort

    @settings(max_examples=25, derandomize=True, database=None, deadline=None)
    @given(rows=st.lists(payloads, min_size=8, max_size=16))
    def holds(wait, rows):
        wait(compare(rows))

    await run_property(holds)


@pytest.fixture
async def shop(db):
    shop = await Library.open(
        db,
        CONCEPT
        + sorted_query("other", [("name", "asc")], 2)
        + """
        query item named {
          args { from string }
          filter row => row.name >= (args.from ?? "")
          sort "name", "asc"
          paginate 2
        }""",
    )
    await shop.write("item", {letter: {"name": f"secret {letter}"} for letter in "bcdef"})
    return shop


async def test_writes_between_pages_move_no_other_row(shop):
    _, cursor = await shop.page("named")
    await shop.write("item", {"a": {"name": "secret a"}, "g": {"name": "secret g"}})
    await shop.write("item", {"c": {"name": "secret c"}}, retired=True)

    assert await shop.ids("named", cursor=cursor) == ["d", "e", "f", "g"]


async def test_a_cursor_works_on_another_replica(shop):
    _, cursor = await shop.page("named")

    assert await Library(shop.store, Reads(shop.store)).ids("named", cursor=cursor) == list("def")


async def test_a_cursor_does_not_show_its_sort_keys(shop):
    _, cursor = await shop.page("named")

    assert b"secret" not in base64.urlsafe_b64decode(cursor + "==")


async def test_a_garbled_or_misplaced_cursor_is_refused(shop):
    _, cursor = await shop.page("named")
    flipped = cursor[:20] + ("A" if cursor[20] != "A" else "B") + cursor[21:]

    for bad in (flipped, cursor[:-1], cursor + "A", cursor + "'", "x", "é\0", "\ud800", "e30"):
        with pytest.raises(Invalid, match="cursor_invalid"):
            await shop.page("named", cursor=bad)
    with pytest.raises(Invalid, match="cursor_invalid"):
        await shop.page("other", cursor=cursor)
    with pytest.raises(Invalid, match="cursor_invalid"):
        await shop.page("named", cursor=cursor, **{"from": "s"})


async def test_a_cursor_at_a_long_value_is_short_and_lasts_as_long_as_that_version(shop):
    names = dict(zip("zyxw", ("a" * 50_000 + end for end in "1234"), strict=True))
    await shop.write("item", {row_id: {"name": name} for row_id, name in names.items()})
    first, cursor = await shop.page("named")
    await shop.write("item", {"y": {"name": "zzz"}})

    assert [row["id"] for row in first] == ["z", "y"]
    assert len(cursor) < 100
    assert await shop.ids("named", cursor=cursor) == list("xwbcdefy")
    await shop.store.db.pool.execute("DELETE FROM memql.versions WHERE id = 'y' AND version = 1")
    with pytest.raises(Conflict, match="cursor_expired"):
        await shop.page("named", cursor=cursor)
