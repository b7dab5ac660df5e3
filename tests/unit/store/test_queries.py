from decimal import Decimal

import pytest

from memql.errors import Forbidden, Invalid, TooLarge
from memql.language.actors import Actor
from memql.language.values import Integer
from memql.store.links import for_client
from memql.store.reads import queries, reader
from tests.unit.store.reading import Library

BOOKS = """
concept shelf {
  name  string
}

concept book {
  title    string
  copies   int
  price    float
  tags     []string
  cost     int @internal
  shelfId  string
  seeAlso  []string
  note     string
  print { year int  shelfId string }
  @relationship(type="parent", field="shelfId", target=shelf, direction="outgoing")
  @relationship(type="references", field="seeAlso", target=book, direction="outgoing")
  @relationship(type="references", field="print.shelfId", target=shelf, direction="outgoing")
}

spec book inStock = row => row.copies > 0
trait isTitled = row => row.title != nil

query book books {
}
"""


@pytest.fixture
def library(db):
    async def open_library(more="", rows=None):
        library = await Library.open(db, BOOKS + more)
        await library.write("book", rows or {})
        return library

    return open_library


def filtered(predicate, args="", concept="book", name="found"):
    return f"query {concept} {name} {{\n args {{ {args} }}\n filter row => {predicate}\n}}\n"


async def test_a_whole_row_has_the_form_of_a_written_one(library):
    shop = await library()
    payload = {
        "title": 'a "quoted" \\ \n title ✓',
        "price": Decimal("12345678901234567890.123456789"),
        "cost": 3,
        "shelfId": "s1",
        "seeAlso": ["b2", "v1:t:book:b3"],
        "note": "v1:t:shelf:s1",
        "print": {"shelfId": "s2", "year": 1999},
    }
    rows = await shop.write("book", {"b1": payload, "b2": {"seeAlso": []}})

    found, _ = await shop.page("books")

    assert found == [for_client(shop.store.concept("v1:t:book"), row) for row in rows]
    del payload["cost"]
    assert found[0]["payload"] == payload | {"seeAlso": ["b2", "b3"]}
    assert await shop.row("book", "b1") == found[0]
    assert await shop.value("books") == rows


async def test_a_shape_gives_clients_short_ids_and_bodies_canonical_ones(library):
    shop = await library(
        """
        @row
        @actor
        shape book card { row.id  title  shelfId  print  print.year  copies  actor.role }
        @actor
        query book cards {
          shape card
        }
        """,
        {"b1": {"title": "Emma", "shelfId": "s1", "print": {"year": 1815, "shelfId": "s2"}}},
    )
    same = {"title": "Emma", "year": 1815, "copies": None, "role": "owner"}

    assert await shop.page("cards") == (
        [same | {"id": "b1", "shelfId": "s1", "print": {"year": 1815, "shelfId": "s2"}}],
        None,
    )
    assert await shop.value("cards") == [
        same
        | {"id": "v1:t:book:b1", "shelfId": "v1:t:shelf:s1"}
        | {"print": {"year": 1815, "shelfId": "v1:t:shelf:s2"}}
    ]


async def test_a_shape_may_have_hundreds_of_fields(db):
    payload = {f"f{n}": n for n in range(300)}
    fields = "".join(f"{name} int\n" for name in payload)
    shop = await Library.open(
        db,
        f"concept wide {{\n{fields}}}\n@row\nshape wide every {{ {' '.join(payload)} }}\n"
        "query wide all {\n shape every\n}",
    )
    await shop.write("wide", {"a": payload})

    assert await shop.page("all") == ([payload], None)


async def test_specs_traits_and_optional_arguments_narrow_a_filter(library):
    shop = await library(
        filtered(
            "inStock(row) && isTitled(row) && (args.tag == nil || args.tag in row.tags)",
            "tag string",
        ),
        {
            "a": {"title": "A", "copies": 1, "tags": ["x"]},
            "b": {"title": "B", "copies": 1},
            "c": {"title": "C", "copies": 0, "tags": ["x"]},
            "d": {"title": "", "copies": 1, "tags": ["x"]},
        },
    )

    assert await shop.ids("found") == await shop.ids("found", tag="") == ["a", "b"]
    assert await shop.ids("found", tag="x") == ["a"]


@pytest.mark.parametrize(
    "predicate",
    [
        'row.id == args.to + "1"',
        'row.id in [args.to + "1", "nowhere"]',
        'row.seeAlso.any(other => other == args.to + "2")',
        'args.to + "2" in row.seeAlso',
        '[args.to + "1"].any(each => row.id == each)',
    ],
)
async def test_an_id_in_a_filter_may_be_short_or_canonical(library, predicate):
    shop = await library(filtered(predicate, "to string"), {"b1": {"seeAlso": ["b2"]}, "b2": {}})

    assert await shop.ids("found", to="b") == await shop.ids("found", to="v1:t:book:b") == ["b1"]


@pytest.mark.parametrize("field", ["id", "shelfId"])
async def test_another_concepts_id_in_a_filter_is_an_error(library, field):
    shop = await library(filtered(f"row.{field} == args.id", "id string"))

    with pytest.raises(Invalid, match="id_invalid"):
        await shop.page("found", id="v1:t:pen:p1")


async def test_a_callers_text_is_only_ever_text(library):
    hostile = "100%_'); DROP TABLE memql.rows; --\\ $1 {}"
    shop = await library(
        filtered("row.title startsWith args.text || row.note == args.text", "text string"),
        {"a": {"title": hostile}, "b": {"title": "100 ways"}, "c": {"note": hostile}},
    )

    assert await shop.ids("found", text=hostile) == ["a", "c"]
    assert await shop.ids("found", text="100%") == ["a"]
    with pytest.raises(Invalid, match="NUL"):
        await shop.page("found", text="a\0")


async def test_count_counts_the_newest_versions(library):
    shop = await library(
        "query book stocked {\n filter row => inStock(row)\n count\n}",
        {"a": {"copies": 1}, "b": {"copies": 2}, "c": {"copies": 3}},
    )
    await shop.write("book", {"a": {"copies": 0}})
    await shop.write("book", {"b": {"copies": 2}}, retired=True)

    assert await shop.page("stocked") == ({"count": 1}, None)
    assert type((await shop.value("stocked"))["count"]) is Integer


async def test_refine_shortens_a_page_and_the_cursor_goes_on(library):
    shop = await library(
        'query book loud {\n paginate 2\n refine row => upper(row.title) == "X"\n}',
        {"a": {"title": "x"}, "b": {}, "c": {}, "d": {}, "e": {"title": "X"}},
    )

    assert [[row["id"] for row in page] for page in await shop.pages("loud")] == [["a"], [], ["e"]]
    assert [row.short_id for row in await shop.value("loud")] == ["a"]


async def test_without_paginate_a_client_gets_50_rows_and_a_body_gets_all(library, monkeypatch):
    shop = await library(
        '@unbounded("few")\nquery book every {\n}\nquery book titled {\n sort "title"\n}',
        {f"b{n:03}": {} for n in range(120)},
    )

    assert [len(page) for page in await shop.pages("books")] == [50, 50, 20]
    assert [len(page) for page in await shop.pages("every")] == [120]
    assert [len(page) for page in await shop.pages("titled")] == [120]
    monkeypatch.setattr(reader, "MAX_BODY_ROWS", 120)
    assert len(await shop.value("books")) == 120
    await shop.write("book", {"more": {}})
    with pytest.raises(TooLarge, match="result_too_large"):
        await shop.value("books")


async def test_a_page_of_too_many_bytes_is_refused(library, monkeypatch):
    shop = await library(rows={"a": {"title": "x" * 1000}})
    monkeypatch.setattr(queries, "MAX_BYTES", 1000)

    with pytest.raises(TooLarge, match="result_too_large"):
        await shop.page("books")


async def test_as_of_picks_each_rows_version_and_then_filters(library):
    shop = await library(
        "query book then {\n args { at string }\n filter row => inStock(row)\n"
        " asOf args.at ?? latest\n}"
    )
    [first] = await shop.write("book", {"a": {"copies": 1}})
    [second] = await shop.write("book", {"b": {"copies": 2}})
    [third] = await shop.write("book", {"a": {"copies": 0}})
    await shop.write("book", {"b": {"copies": 2}}, retired=True)

    assert await shop.ids("then", at="2000-01-01T00:00:00Z") == []
    assert await shop.value("then", at=first.created_at) == [first]
    assert await shop.value("then", at=second.created_at) == [first, second]
    assert await shop.value("then", at=third.created_at) == [second]
    assert await shop.ids("then", at="2999-01-01T00:00:00Z") == await shop.ids("then") == []
    with pytest.raises(Invalid, match="RFC 3339"):
        await shop.page("then", at="yesterday")


async def test_traversals_follow_edges_and_skip_dangling_ones(library):
    shop = await library(
        filtered('childOf(s => s.name == "top")', name="onTop")
        + filtered("parentOf(b => b.copies > 0)", concept="shelf", name="stocked")
        + filtered('references(b => b.id == "a")', name="cited")
        + filtered('references(b => childOf(s => s.name == "top")) || row.id == "a"', name="deep")
        + filtered("ids(b => b.copies > 0)", name="same"),
        {
            "a": {"shelfId": "s1", "seeAlso": ["c", "gone"]},
            "b": {"shelfId": "s2", "copies": 1},
            "c": {"shelfId": "gone", "copies": 1},
        },
    )
    await shop.write("shelf", {"s1": {"name": "top"}, "s2": {"name": "low"}})

    assert await shop.ids("onTop") == ["a"]
    assert await shop.ids("stocked") == ["s2"]
    assert await shop.ids("cited") == ["c"]
    assert await shop.ids("deep") == ["a", "c"]
    assert await shop.ids("same") == ["b", "c"]
    await shop.write("shelf", {"s1": {"name": "top"}}, retired=True)
    assert await shop.ids("onTop") == []


async def test_traversals_follow_lists_of_ids_both_ways_and_the_writers_column(db):
    shop = await Library.open(
        db,
        """
        concept person {
          name  string
          pets  []string
          @relationship(type="owns", field="pets", target=pet, direction="outgoing")
        }
        concept pet {
          kind  string
          @relationship(type="createdBy", field="createdBy", fieldSource="table", target=person,
            direction="outgoing")
        }
        """
        + filtered('owns(p => p.kind == "cat")', concept="person", name="catPeople")
        + filtered('owns(p => p.name == "Ann")', concept="pet", name="annsPets")
        + filtered('createdBy(p => p.kind == "cat")', concept="person", name="catWriters"),
    )
    await shop.write("person", {"ann": {"name": "Ann", "pets": ["rex"]}, "bo": {"pets": ["tom"]}})
    pets = {"rex": {"kind": "dog"}, "tom": {"kind": "cat"}}
    await shop.write("pet", pets, Actor("ann", "writer"))

    assert await shop.ids("catPeople") == ["bo"]
    assert await shop.ids("annsPets") == ["rex"]
    assert await shop.ids("catWriters") == ["ann"]


async def test_a_traversal_under_as_of_starts_from_that_times_rows(library):
    shop = await library(
        'query book then {\n args { at string }\n filter row => childOf(s => s.name == "top")\n'
        " asOf args.at ?? latest\n}",
        {"a": {"shelfId": "s1"}},
    )
    [shelf] = await shop.write("shelf", {"s1": {"name": "top"}})
    await shop.write("shelf", {"s1": {"name": "low"}})

    assert await shop.ids("then", at=shelf.created_at) == ["a"]
    assert await shop.ids("then") == []


async def test_gates_and_arguments_are_checked_before_anything_is_read(library):
    shop = await library(
        '@serverOnly\nquery book hidden {\n}\n@requiresRank("admin")\nquery book ranked {\n}'
    )

    for read in (shop.page, shop.value):
        with pytest.raises(Forbidden, match="server_only"):
            await read("hidden")
        with pytest.raises(Forbidden, match="role_required"):
            await read("ranked", Actor("ann", "writer"))
        with pytest.raises(Invalid, match="argument_invalid"):
            await read("books", surprise=1)


async def test_a_string_equals_no_other_value_that_is_written_alike(db):
    shop = await Library.open(
        db,
        """concept item { a any }
        query item equal {
          args { x any }
          filter row => row.a == args.x
        }""",
    )
    others = [True, False, 1, Decimal("-1.5"), [], {"k": "\n"}]
    texts = ["true", "false", "1", "-1.5", "[]", '{"k": "\\n"}', "null", "plain"]
    await shop.load("item", {str(n): {"a": a} for n, a in enumerate([*texts, *others, None])})

    for n, text in enumerate(texts):
        assert await shop.ids("equal", x=text) == [str(n)]
