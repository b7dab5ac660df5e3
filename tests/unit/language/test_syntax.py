import pytest

from memql.language.diagnostics import render
from tests.unit.language.support import BOOK, check_domains, checked, codes, load, scope


def returning(expression):
    return f"logic f {{\n  args {{ a any  b any }}\n  return {expression}\n}}"


@pytest.mark.parametrize(
    "source",
    [
        'concept c { query string  filter int  count bool  provider object  action enum("a") }',
        "concept c {\n  if string\n  when datetime\n  default int\n}",
        "concept c {\nrule object {\nshape string\n}\n}",
        "concept c { a [][]int  b map[string][]string  c array  größe float }",
        "logic f {\n  count := 1\n  query := count\n  on := query\n  wait := on\n  return wait\n}",
        "logic first { return 1 }\nlogic f { return logic first() }",
        "logic f {\n  return {if: 1, x-y: 2, a:1, null: [1, 2,],}\n}",
        "logic f {\n  x := 1 +\n    2\n    - 3\n  return x\n}",
        "logic f {\n  if true { return }\n  return\n}",
        'logic f { return "two\nlines" } // a comment\n/* and\nanother */',
        "trait a = row =>\n  row.x == 1\n  || row.x\n    in [2]\ntrait b = row => a(row)",
        "query book q {\n  filter row => row.signed\n    && row.copies > 1\n  count\n}",
        "@row shape book count { title }\nquery book q {\n  shape count\n}",
        'seed book first-book { title: "T"  tags: ["a" "b"]  print { year: 1 } }',
    ],
)
def test_loads(source):
    assert codes(source) == []


@pytest.mark.parametrize(
    ("expression", "code"),
    [
        ("args.a-b", "name_hyphenated"),
        ("args.a- args.b", "syntax_error"),
        ("args.a -5", "syntax_error"),
        ("5-3", "syntax_error"),
        (".5", "syntax_error"),
        ("1e999", "arithmetic_overflow"),
        ("'a'", "syntax_error"),
        (r'"\d"', "syntax_error"),
        (r'"\ud800"', "syntax_error"),
        ("{a:args.a}", "syntax_error"),
        ("true ? now:now", "syntax_error"),
        ('{"a": 1}', "syntax_error"),
        ("{a.b: 1}", "syntax_error"),
        ("{a: 1, a: 2}", "key_duplicate"),
        ("args .a", "syntax_error"),
        ("args. a", "syntax_error"),
        ("args.a[0]", "syntax_error"),
        ("1 < 2 < 3", "syntax_error"),
        ("1 # note", "syntax_error"),
        ("a" * 300, "token_too_long"),
        ("null", "retired_null"),
        ("args?.a", "retired_conditional_prefix"),
        ("$args.a", "retired_dollar_args"),
        ("true; false", "retired_semicolon_connective"),
        ("(true, false)", "retired_comma_connective"),
        ("args.a has 1", "retired_has"),
        ("1 not in args.a", "retired_not_in"),
        ("when(args.a) { true }", "retired_when_guard"),
        ('args.a.contains("x")', "retired_contains_method"),
        ('contains(args.a, "x")', "retired_contains_call"),
        ("{args.a}", "retired_keyless_map_entry"),
        ("spec isOpen", "retired_spec_reference"),
        ('trait("isOpen")', "retired_trait_reference"),
        ("steps.a.result", "body_steps_reference_retired"),
        *[(f"{name}()", "body_accessor_retired") for name in ("step", "input", "item", "index")],
        *[
            (f"{name}(args.a)", f"retired_{name}_call")
            for name in ("and", "or", "not", "lt", "cond", "coalesce", "len", "count", "now")
        ],
    ],
)
def test_a_misspelt_expression_is_refused(expression, code):
    assert codes(returning(expression)) == [code]


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("mutate book m { }", "construct_unknown"),
        ("func (Query) q() { }", "construct_unknown"),
        ("}", "construct_unknown"),
        ("@actor", "syntax_error"),
        ("query q { count }", "syntax_error"),
        ("policy p { x }", "syntax_error"),
        ("logic f { return 1", "syntax_error"),
        ('logic f { return "a }', "syntax_error"),
        ("/* never closed", "syntax_error"),
        ("concept c { a }", "concept_unparsed"),
        ("concept c { a string, b int }", "concept_unparsed"),
        ("concept c { a map[int]string }", "type_unknown"),
        ("concept c { }\nuse base.concepts.{ user }", "use_not_file_top"),
        ("@serverWritten\n/* why */\nconcept c { }", "annotation_orphaned"),
        ("spec book s { return true }", "retired_spec_return_body"),
        ("trait t {\n  return true\n}", "retired_trait_return_body"),
        ('query book q { filter title == "a" }', "retired_filter_without_lambda"),
        ("query book q { filter row => row.signed, true }", "retired_comma_connective"),
        ('automation a @trigger(event="x") => logic f', "body_terse_retired"),
        ("logic f {\n  body { return 1 }\n}", "body_block_retired"),
    ],
)
def test_a_misspelt_declaration_is_refused(source, code):
    assert codes(source) == [code]


def test_a_doc_comment_describes_what_follows_it():
    program = load(
        """
        /// One
        // skipped
        /// two.
        ///
        /// Three.
        @description("overridden")
        logic a {
          args {
            /// How many.
            n int
          }
          return 1
        }
        /// Detached.

        @description("Kept.")
        logic b { return 1 }
        """
    )
    assert program.logic["shop.a"].description == "One two.\nThree."
    assert program.logic["shop.a"].args.fields["n"].description == "How many."
    assert program.logic["shop.b"].description == "Kept."


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("  ", "\t"),
        lambda text: text.replace("\n", " \u00a0\n").replace("two \u00a0", "two"),
        str.rstrip,
    ],
    ids=["crlf", "byte-order mark", "tabs", "trailing spaces", "no final newline"],
)
def test_a_file_loads_the_same_however_it_was_saved(save):
    files = {
        "memql.toml": '# Ours.\nmemql = "1.0"\nedition = "2026"\n',
        "namespace.pin": "store\n",
        "all.memql": BOOK + '/// Says so.\nlogic f {\n  return "two\nlines"\n}\n',
    }
    program = check_domains({"shop": {name: save(text) for name, text in files.items()}}).program
    logic = program.logic["store.f"]
    assert (logic.description, logic.body[0].value(scope())) == ("Says so.", "two\nlines")


NESTINGS = {
    "parentheses": lambda n: returning("(" * n + "1" + ")" * n),
    "lists": lambda n: returning("[" * n + "1" + "]" * n),
    "maps": lambda n: returning("{a: " * n + "1" + "}" * n),
    "calls": lambda n: returning("lower(" * n + "1" + ")" * n),
    "negations": lambda n: returning("!" * n + "true"),
    "ternaries": lambda n: returning("false ? 0 : " * n + "1"),
    "lambdas": lambda n: returning("[1].any(x => " * (n - 1) + "true" + ")" * (n - 1)),
    "blocks": lambda n: "logic f {\n" + "if true {\n" * n + "}\n" * n + "return 1 }",
    "fields": lambda n: "concept c {" + "a {" * n + "}" * n + "}\n" + returning("1"),
    "types": lambda n: "concept c { a " + "[]" * n + "int }\n" + returning("1"),
    "filters": lambda n: f"trait t = row => {'!' * (n - 1)}row.x\n" + returning("t({})"),
}


@pytest.mark.parametrize("nested", NESTINGS.values(), ids=NESTINGS)
def test_nesting_works_up_to_the_limit_and_no_further(nested):
    assert load(nested(256)).logic["shop.f"].body[-1].value(scope()) is not None
    assert codes(nested(258)) == ["nesting_too_deep"]
    assert codes(nested(5000)) == ["nesting_too_deep"]


@pytest.mark.parametrize(
    "source",
    [
        "trait t = " + "a => " * 9000 + "true",
        "concept c {" + f"a {'[]' * 100}object {{" * 100 + "}" * 101,
        "trait t0 = row => true\n"
        + "\n".join(f"trait t{n + 1} = row => t{n}(row)" for n in range(300)),
    ],
    ids=["lambdas", "lists of blocks", "traits"],
)
def test_nesting_is_added_up_across_its_forms(source):
    assert codes(source) == ["nesting_too_deep"]


def test_a_long_run_of_operators_is_not_nesting():
    logic = load(returning(" + ".join(["1"] * 3000))).logic["shop.f"]
    assert logic.body[0].value(scope()) == 3000


def test_one_check_reports_each_broken_declaration_and_blames_no_bystander():
    source = """concept broken {
  a string

@template
automation fine { query brokenToo() }

query broken brokenToo {
  filter row => row.a == null || len(row.a) > 1
}

logic typo { return lowr(1) }
"""
    assert [(r.line, r.column, r.code) for r in checked(source).refusals] == [
        (1, 1, "concept_unparsed"),
        (8, 26, "retired_null"),
        (8, 34, "retired_len_call"),
        (11, 21, "body_call_unknown"),
    ]


def test_a_refusal_shows_its_line_with_a_caret_and_a_suggestion():
    [refusal] = checked('query book q {\n\tfilter row => row.titel == "a"\n}').refusals
    assert render(refusal).splitlines() == [
        "shop/automations.memql:2:19: query q: there is no field `titel` here; "
        "did you mean `title`? [lower_unknown_field]",
        ' 2 |     filter row => row.titel == "a"',
        "   |                      ^",
    ]


def test_a_flood_of_mistakes_is_cut_short():
    source = "\n".join(f"logic f{n} {{ return x }}" for n in range(1000))
    assert codes(source) == ["body_unknown_name"] * 200
