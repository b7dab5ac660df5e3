import pytest

from memql.errors import Invalid, NotFound
from memql.language.actors import connector_actor
from memql.store.reads import reader
from tests.unit.store.reading import Library


@pytest.fixture
async def shop(db):
    return await Library.open(db, "concept book {\n copies int\n cost int @internal\n}")


async def test_a_row_is_found_by_its_short_or_canonical_id(shop):
    await shop.write("book", {"a": {"copies": 1}})

    assert (await shop.row("book", "v1:t:book:a"))["payload"] == {"copies": 1}
    assert await shop.row("book", "a") == await shop.row("book", "v1:t:book:a")


@pytest.mark.parametrize("read", ["row", "history"])
async def test_what_is_not_there_is_a_coded_refusal(shop, read):
    read = getattr(shop, read)

    with pytest.raises(NotFound, match="row_not_found"):
        await read("book", "a' OR true --")
    with pytest.raises(NotFound, match="concept_unknown"):
        await read("pen", "a")
    with pytest.raises(Invalid, match="NUL"):
        await read("book", "a\0")


async def test_a_mirrors_id_may_hold_any_character(db):
    text = '@origin("erp")\nconcept item {\n name string\n}\n'
    text += "query item one {\n args { id string }\n filter row => row.id == args.id\n}"
    shop = await Library.open(db, text, {"erp": {}})
    row_id = ' gid://erp/Item/1?"é" '
    await shop.write("item", {row_id: {}}, connector_actor("erp"))

    assert (await shop.row("item", row_id))["id"] == row_id
    assert await shop.ids("one", id=row_id) == [row_id]


async def test_history_keeps_the_tombstone_that_hides_a_row(shop):
    await shop.write("book", {"a": {"copies": 1, "cost": 5}})
    await shop.write("book", {"a": {"copies": 2}})
    await shop.write("book", {"a": {"copies": 2}}, retired=True)

    versions, cursor = await shop.history("book", "a")

    assert cursor is None
    assert [(v["version"], v["retired"], v["payload"]) for v in versions] == [
        (1, False, {"copies": 1}),
        (2, False, {"copies": 2}),
        (3, True, {"copies": 2}),
    ]
    with pytest.raises(NotFound):
        await shop.row("book", "a")


async def test_a_long_history_comes_in_pages_whose_cursor_fits_no_other_row(shop):
    await shop.write("book", {"a": {}, "b": {}})
    await shop.store.db.pool.execute(
        """INSERT INTO memql.versions
        SELECT n, created_at, retired, concept, id, created_by, provenance, payload
        FROM memql.versions, generate_series(2, 10000) AS n WHERE id = 'a'"""
    )

    versions, cursor = await shop.history("book", "a")
    assert len(versions) == reader.HISTORY_PAGE
    with pytest.raises(Invalid, match="cursor_invalid"):
        await shop.history("book", "b", cursor=cursor)
    while cursor:
        page, cursor = await shop.history("book", "a", cursor=cursor)
        versions += page

    assert [each["version"] for each in versions] == list(range(1, 10_001))


async def test_a_page_of_history_ends_early_when_its_versions_are_large(shop, monkeypatch):
    monkeypatch.setattr(reader, "HISTORY_PAGE_BYTES", 150)
    for n in range(3):
        await shop.write("book", {"a": {"copies": 10**100 + n}})

    first, cursor = await shop.history("book", "a")
    second, end = await shop.history("book", "a", cursor=cursor)

    assert ([v["version"] for v in first], [v["version"] for v in second], end) == (
        [1, 2],
        [3],
        None,
    )


async def test_a_concept_that_is_a_view_reads_like_any_other(db):
    await db.pool.execute(
        """CREATE VIEW memql."v1:t:tick" AS
        SELECT 1::bigint AS version, '2026-01-01Z'::timestamptz AS created_at, false AS retired,
            't' || n AS id, 'system' AS created_by, '{}'::jsonb AS provenance,
            jsonb_build_object('n', n) AS payload
        FROM generate_series(1, 3) AS n"""
    )
    shop = await Library.open(
        db, 'concept tick {\n n int\n}\nquery tick ticks {\n sort "n"\n paginate 2\n}'
    )
    await shop.build_indexes()

    assert await shop.ids("ticks") == ["t3", "t2", "t1"]
    row = await shop.row("tick", "t1")
    assert await shop.history("tick", "t1") == ([row | {"version": 1, "retired": False}], None)
