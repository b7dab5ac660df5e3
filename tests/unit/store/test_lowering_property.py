"""A predicate selects the same rows in SQL as in the interpreter."""

import json
from dataclasses import replace
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from memql.errors import Invalid
from memql.language.checker import check
from memql.language.scope import Scope
from memql.language.standalone import compile_expression
from tests.unit.store.reading import OWNER, Library, run_property

CONCEPT = """
concept item {
  name  string
  size  float
  tags  []string
  a     any
  b     any
}
"""
SORTS = ["name", "size", "a", "row.createdAt"]
QUERIES = [
    f'query item by{n} {{\n args {{ x any  y any }}\n sort "{key}"\n}}\n'
    for n, key in enumerate(SORTS)
]
LONG = "x" * 64
TEXTS = ["", " ", "\u3000\x1f", "a", "ab", "B", "é", "\uffff", "😀", "1", "true", "%", "a_", "\\"]
TEXTS += [LONG, LONG + "a", LONG + "b"]
NUMBERS = [0, 1, Decimal("1.0"), 2, -1, Decimal("0.5"), 2**53, 2**53 + 1]
NUMBERS += [10**70, 10**70 + 1, Decimal("1." + "0" * 70 + "1")]
TIMES = [f'"2026-03-01{rest}"' for rest in ("", "T12:00:00Z", "T12:00:00.5Z", "T12:00:01Z", "t0")]

scalars = st.sampled_from([None, True, False, *TEXTS, *NUMBERS])
values = st.one_of(
    scalars,
    st.lists(scalars, max_size=3),
    st.recursive(
        scalars,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("k0"), inner),
        max_leaves=4,
    ),
)
payloads = st.fixed_dictionaries(
    {}, optional=dict.fromkeys(["name", "size", "tags", "a", "b"], values)
)
literals = st.sampled_from(
    ["nil", "true", "false", "0", "1", "1.0", "2", "-1", "0.5", "[]", '["a", nil]', '[1, ""]']
    + [json.dumps(each, ensure_ascii=False) for each in TEXTS]
)
constants = literals | st.sampled_from(["args.x", "args.y", "args.x.?k"])
FIELDS = ["row.name", "row.size", "row.tags", "row.a", "row.b", "row.?a.?k", "row.?a.?0"]
COLUMNS = ["row.createdBy", "row.type", "row.provenance.kind"]
ORDERINGS = ["==", "!=", "<", "<=", ">", ">="]


@st.composite
def predicates(draw, elements=(), depth=3):
    def pick(options):
        return draw(st.sampled_from(options))

    def inner(more=()):
        return draw(predicates((*elements, *more), depth - 1))

    stored = pick([*elements, *elements, *FIELDS])
    either = [
        pick([stored, stored, stored, pick(COLUMNS)]),
        draw(constants | st.sampled_from(FIELDS)),
    ]
    left, right = draw(st.permutations(either))
    leaves = ["compare", "compare", "search", "includes", "count", "time", "bool", "optional"]
    leaves += ["choice"]
    match pick(leaves + ["and", "and", "or", "not", "ternary", "each", "each"] * bool(depth)):
        case "compare":
            return f"{left} {pick(ORDERINGS)} {right}"
        case "search":
            return f"{left} {pick(['in', 'startsWith'])} {right}"
        case "includes":
            return f"({left}).includes({right})"
        case "count":
            return f"{stored}.count() {pick(ORDERINGS)} {pick(['0', '1', '2', 'row.size'])}"
        case "time":
            return f"row.createdAt {pick([*ORDERINGS, 'startsWith'])} {pick(TIMES)}"
        case "bool":
            return pick(["row.a", "row.?b.?k"])
        case "optional":
            return f"(args.x == nil || {stored} {pick([*ORDERINGS, 'startsWith'])} args.x)"
        case "choice":
            return (
                f"({stored} in [args.x, {draw(literals)}] || {pick(FIELDS)} == {draw(constants)})"
            )
        case "and":
            return f"({inner()} && {inner()})"
        case "or":
            return f"({inner()} || {inner()})"
        case "not":
            return f"!({inner()})"
        case "ternary":
            return f"({inner()} ? {inner()} : {inner()})"
    over = pick([stored, "row.tags", "[args.x, args.y, 1]"])
    return f"{over}.{pick(['any', 'all'])}(e{depth} => {inner([f'e{depth}'])})"


def checked_as_filter(predicate):
    """The fields are untyped, so that only a literal of the wrong type can have it refused."""
    source = f"""
    concept item {{ name any  size any  tags any  a any  b any }}
    @public query item filtered {{
      args {{ x any  y any }}
      filter row => {predicate}
    }}"""
    checked = check({"t": {"queries.memql": source}}, core={}, connectors=())
    assert {refusal.code for refusal in checked.refusals} <= {"lower_refused"}, predicate
    return checked


async def test_sql_and_the_interpreter_select_the_same_rows(db):
    shop = await Library.open(db, CONCEPT + "".join(QUERIES))
    selective = []

    async def compare(payloads, cases, arguments):
        await shop.load("item", {f"r{n}": payload for n, payload in enumerate(payloads)})
        rows = await shop.value("by0")
        for predicate, query in cases:
            checked = checked_as_filter(predicate)
            if checked.program is None:
                continue
            query = replace(query, filter=checked.program.queries["t.filtered"].filter)
            test = compile_expression(checked, f"row => ({predicate}) ? true : false")
            for args in arguments:
                scopes = [Scope(args, OWNER, shop.store.ambient, {"row": row}) for row in rows]
                try:
                    expected = {scope.names["row"].id for scope in scopes if test(scope)}
                    found = {row.id for row in await shop.reads.value(query, args, OWNER)}
                except Invalid as error:  # a constant of the wrong type, which SQL meets sooner
                    assert error.code in ("operand_type", "in_requires_list", "invalid_argument")
                    continue
                assert found == expected, (predicate, args)
                selective.append(0 < len(found) < len(rows))

    queries = st.sampled_from([shop.query(f"by{n}") for n in range(len(SORTS))])

    @settings(max_examples=80, derandomize=True, database=None, deadline=None)
    @given(
        payloads=st.lists(payloads, min_size=20, max_size=20),
        cases=st.lists(st.tuples(predicates(), queries), min_size=12, max_size=12),
        arguments=st.lists(st.dictionaries(st.sampled_from("xy"), values), min_size=2, max_size=2),
    )
    def holds(wait, payloads, cases, arguments):
        wait(compare(payloads, cases, arguments))

    await run_property(holds)
    assert sum(selective) > 200, "too few filters told rows apart to show anything"
