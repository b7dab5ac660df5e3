from dataclasses import fields, is_dataclass

import pytest

from memql.errors import Invalid
from memql.language.constructs import SortKey
from memql.language.plans import Column, Constant, Path
from tests.unit.language.support import codes, load, scope, warnings

PRELUDE = """use base.shapes.{ caller, isLive }
spec caller isAdmin = actor => actor.role == "admin"
spec book isSigned = row => row.signed
trait isNamed = row => row.name != nil
concept page {
  bookId  string
  sameAs  string
  userId  string
  n       int
  @relationship(type="parent", field="bookId", target=book, direction="outgoing", as="partOf")
  @relationship(type="alias", field="sameAs", target=page, direction="outgoing")
}
"""


def query(clauses, concept="book", head="@actor"):
    return f"{PRELUDE}{head} query {concept} q {{\nargs {{ s string  xs []int }}\n{clauses}\n}}"


def shown(plan):
    """The plan in brief, with each constant's value for `s` = "x"."""
    if isinstance(plan, Constant):
        return repr(plan.evaluate(scope({"s": "x", "xs": [1]})))
    if isinstance(plan, Path):
        return ".".join(["row" if plan.element is None else "item", *plan.keys])
    if is_dataclass(plan):
        parts = [getattr(plan, f.name) for f in fields(plan) if f.name != "element"]
        return f"{type(plan).__name__}({shown(tuple(parts))})"
    return " ".join(filter(None, map(shown, plan))) if isinstance(plan, tuple) else plan


@pytest.mark.parametrize(
    ("test", "plan"),
    [
        ('row.title != upper(args.s) + "!"', "Not(Compare(== row.title 'X!'))"),
        ("args.s == nil || isSigned(row)", "Or(False IsTrue(row.signed))"),
        ("isAdmin(actor) && row.id == args.s", "And(False Compare(== Column(id) 'x'))"),
        ("row.?print.year < row.tags.count()", "Compare(< row.print.year Count(row.tags))"),
        ('row.title.includes("%")', "Compare(includes row.title '%')"),
        (
            "row.tags.any(t => t == row.title)",
            "Quantified(any row.tags Compare(== item row.title))",
        ),
        ("args.xs.all(x => row.copies > x)", "Quantified(all [1] Compare(> row.copies item))"),
        ("row.copies in args.xs + [2]", "Compare(in row.copies [1, 2])"),
        ("1 in row.extra", "Compare(in 1 row.extra)"),
        ("isNamed(row.extra)", "Not(Compare(== row.extra.name None))"),
        (
            "row.signed ? true : false",
            "Or(And(IsTrue(row.signed) True) And(Not(IsTrue(row.signed)) False))",
        ),
        (
            'parentOf("partOf", p => p.n > 1)',
            "Traversal(Edge(v1:shop:page Compare(> row.n 1) match bookId))",
        ),
        ('parentOf("other", p => true)', "False"),
        ("ids(b => b.signed)", "Traversal(Edge(v1:shop:book IsTrue(row.signed) same))"),
    ],
)
def test_a_filter_lowers_to_a_plan(test, plan):
    assert shown(load(query(f"filter row => {test}")).queries["shop.q"].filter) == plan


def test_a_misspelt_direction_is_not_taken_for_a_field_that_it_resembles():
    source = 'concept job { n int  pending bool }\nquery job q { sort "n", "ascending" }'
    assert codes(source) == ["sort_direction_unknown"]


def test_child_of_goes_down_the_edge_that_parent_of_goes_up():
    plan = load(query("filter row => childOf(b => isSigned(b))", "page")).queries["shop.q"].filter
    assert shown(plan) == "Traversal(Edge(v1:shop:book IsTrue(row.signed) row bookId))"


def test_an_alias_group_holds_the_match_its_target_its_aliases_and_theirs():
    plan = load(query("filter row => aliasOf(p => p.n == 1)", "page")).queries["shop.q"].filter
    assert [edge.holder for edge in plan.edges] == ["same", "match", "row", "row"]
    assert [edge.holder for edge in plan.edges[-1].test.edges] == ["match"]


def test_a_field_that_no_related_concept_declares_only_warns():
    assert warnings(query("filter row => parentOf(p => p.title == 1)")) == ["lower_unknown_field"]


def test_a_trait_may_step_into_an_object_that_its_concept_makes_optional():
    assert codes(query("filter row => t(row)") + "\ntrait t = row => row.print.year > 1") == []


def test_a_traversal_with_no_edge_warns_at_load_and_fails_when_called():
    source = query("filter row => owns(x => true)")
    assert warnings(source) == ["traversal_without_edge"]
    with pytest.raises(Invalid, match="traversal_without_edge"):
        shown(load(source).queries["shop.q"].filter)


@pytest.mark.parametrize(
    ("test", "code"),
    [
        ('title == "a"', "lower_unknown_name"),
        ("isNothing(row)", "lower_unknown_name"),
        ("event.topic == row.title", "lower_unknown_name"),
        ("row.titel == 1", "lower_unknown_field"),
        ("row.?print.month == 1", "lower_unknown_field"),
        ("isLive(row)", "lower_unknown_field"),
        ("row.print.year == 1", "lower_optional_hop"),
        ("row.title", "lower_not_boolean"),
        ("args.s && row.signed", "lower_not_boolean"),
        ("nil", "lower_not_boolean"),
        ("isAdmin(row)", "lower_context_spec_on_row"),
        ("isSigned(actor)", "lower_row_predicate_on_actor"),
        ("args.xs.any(a => args.xs.any(b => a == b))", "lower_cost_over_budget"),
        ("args.t == row.title", "args_undeclared"),
        ("actor.name == row.title", "actor_field_unknown"),
        ("row.tags.any()", "argument_count"),
        ("row.copies + 1 > 2", "lower_refused"),
        ("-row.copies > 2", "lower_refused"),
        ('(row.title ?? "a") == "a"', "lower_refused"),
        ('lower(row.title) == "a"', "lower_refused"),
        ('row.tags.first() == "a"', "lower_refused"),
        ("(row.signed ? 1 : 2) == 1", "lower_refused"),
        ("{a: row.title} == nil", "lower_refused"),
        ("row == nil", "lower_refused"),
        ('row.tags.includes("a")', "lower_refused"),
        ('row.tags startsWith "a"', "lower_refused"),
        ('"a" in row.title', "lower_refused"),
        ("row.title in args.s", "lower_refused"),
        ('row.title.any(t => t == "a")', "lower_refused"),
        ('args.s + "!"', "lower_not_boolean"),
        ("query books() == row.title", "lower_refused"),
        ("!(row.signed && parentOf(p => true))", "lower_refused"),
        ("parentOf(p => p.n == row.copies)", "lower_refused"),
        ("parentOf(p => isSigned(p))", "lower_refused"),
    ],
)
def test_a_filter_is_refused(test, code):
    assert set(codes(query(f"filter row => {test}"))) == {code}


@pytest.mark.parametrize(
    ("clauses", "code"),
    [
        ("count\ncount", "query_clause_duplicate"),
        ('sort "title" paginate 1', "syntax_error"),
        ("limit 5", "syntax_error"),
        ("filter args => true", "lower_refused"),
        ("filter (a, b) => true", "argument_count"),
        ('sort "titel"', "sort_key_unknown"),
        ('sort "title", "createdAt"', "sort_key_unknown"),
        ('sort "row.title"', "sort_key_unknown"),
        ('sort "title", "upwards"', "sort_direction_unknown"),
        ('sort "title", "row.nothing"', "sort_key_unknown"),
        ("sort title", "syntax_error"),
        ("paginate 0", "query_page_size"),
        ("paginate 10001", "query_page_size"),
        ("paginate args.s", "query_page_size"),
        ("refine row => true", "query_clause_conflict"),
        ("paginate 1\nrefine row => row.titel == 1", "lower_unknown_field"),
        ("paginate 1\nrefine row => parentOf(p => true)", "lower_refused"),
        ("count\npaginate 1", "query_clause_conflict"),
        ("asOf args.s", "query_as_of"),
        ('asOf "yesterday"', "query_as_of"),
        ("shape nothing", "shape_unknown"),
    ],
)
def test_a_clause_is_refused(clauses, code):
    assert codes(query(clauses)) == [code]


def test_unbounded_excludes_a_page():
    assert codes(query("paginate 1", head='@unbounded("few")')) == ["query_clause_conflict"]


def test_clauses_reach_the_query():
    clauses = """shape card
        sort "title", "ASC", "print.year", "row.id", "desc"
        asOf args.s ?? latest
        paginate 5
        refine row => lower(row.title) == args.s"""
    shape = "\n@row @actor shape book card { row.id  print.year  actor.isOwner }"
    found = load(query(clauses) + shape).queries["shop.q"]
    assert found.sort == (
        SortKey(Path(("title",)), descending=False),
        SortKey(Path(("print", "year")), descending=True),
        SortKey(Column("id"), descending=True),
    )
    assert {key: shown(source) for key, source in found.shape.items()} == {
        "id": "Column(id)",
        "year": "row.print.year",
        "isOwner": "False",
    }
    assert (found.as_of(scope({"s": "t"})), found.as_of(scope({"s": ""}))) == ("t", None)
    assert found.refine(scope({"s": "a"}), {"title": "A"})


def test_an_empty_shape_leaves_out_internal_fields():
    source = "concept c { a int  b int @internal }\n@row shape c s { }\nquery c q { shape s }"
    assert list(load(source).queries["shop.q"].shape) == ["id", "createdAt", "a"]


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("shape book s { title }", "annotation_missing"),
        ("@row shape s { title }", "shape_path"),
        ("@actor shape book s { title }", "shape_path"),
        ("@row shape book s { actor.role }", "shape_path"),
        ("@row shape book s { payload.title }", "shape_path"),
        ("@row shape book s { id }", "shape_path"),
        ("@row shape book s { extra.title  title }", "key_duplicate"),
        ("@row shape page s { n }\nquery book q { shape s }", "shape_unknown"),
        ("spec book s = row => row.sellerId == actor.userId", "lower_actor_in_row_predicate"),
        ("trait t = row => isAdmin(actor)", "lower_actor_in_row_predicate"),
        ("trait t = row => row.a == args.a", "lower_unknown_name"),
        ("trait t = row => lower(row.a) == 1", "lower_refused"),
        ("trait isSigned = row => true", "construct_duplicate"),
        ("trait t = true", "predicate_without_lambda"),
        ("trait t = row => u(row)\ntrait u = row => t(row)", "predicate_cycle"),
        ("spec caller s = who => true", "lower_refused"),
        ("spec caller s = actor => actor.primaryEmail == 1", "lower_unknown_field"),
        ("@row shape book c { title }\nspec c s = row => row.signed", "lower_unknown_field"),
        ("@disabled trait t = row => true\ntrait u = row => t(row)", "lower_unknown_name"),
        ("query book q { filter row => row.sellerId == actor.userId }", "actor_undeclared"),
    ],
)
def test_a_shape_or_a_predicate_is_refused(source, code):
    assert codes(PRELUDE + source) == [code]


def test_specs_that_double_at_each_level_are_refused_before_they_explode():
    levels = [f"trait t{n + 1} = row => t{n}(row) && t{n}(row)" for n in range(40)]
    assert codes("\n".join(["trait t0 = row => row.a", *levels])) == ["lower_cost_over_budget"]


@pytest.mark.parametrize(
    ("head", "test", "expected"),
    [
        ("", "row.userId == args.s", ["user_scope_unguarded"]),
        ("", "row.bookId == args.s", []),
        ("@public", "row.userId == args.s", []),
        ('@requiresRank("admin")', "row.userId == args.s", []),
        ("", "row.userId == args.s && isAdmin(actor)", []),
        ("@actor", "row.userId == actor.userId", []),
    ],
)
def test_picking_rows_by_user_needs_a_guard(head, test, expected):
    assert codes(query(f"filter row => {test}", "page", head)) == expected


def test_both_gates_must_pass():
    head = '@requiresRank("admin") @requiresCapability("update", "principal")'
    assert load(query("count", head=head)).queries["shop.q"].roles == {"owner", "admin"}
