import pytest

from memql.core import core_domains
from memql.language.checker import check
from memql.language.sources import MAX_DOMAIN_CHARACTERS
from tests.unit.language.support import BOOK, check_domains, codes, load


def refusals(**domains):
    files = {name: {"all.memql": s} if isinstance(s, str) else s for name, s in domains.items()}
    return [(r.domain, r.code) for r in check_domains(files).refusals]


def test_the_core_domains_load_without_a_word():
    checked = check({}, core=core_domains(), connectors=())
    assert [str(found) for found in checked.refusals + checked.warnings] == []
    assert "fs.readFile" in checked.program.capabilities


@pytest.mark.parametrize(
    ("toml", "code"),
    [
        ("", "language_line_malformed"),
        ('memql = "1.0"', "language_line_malformed"),
        ('memql = 1.0\nedition = "2026"', "language_line_malformed"),
        ('memql = "1.0"\nedition = "2026"\nname = "x"', "language_line_malformed"),
        ('memql = "1.0"\nmemql = "1.0"\nedition = "2026"', "language_line_malformed"),
        ('memql = "1.1"\nedition = "2026"', "language_version_newer"),
        ('memql = "0.9"\nedition = "2026"', "language_version_unsupported"),
        ('memql = "1.0"\nedition = "2030"', "edition_unknown"),
    ],
)
def test_a_bad_language_line_is_the_only_refusal(toml, code):
    assert codes("not even source", **{"memql.toml": toml}) == [code]


def test_underscored_files_and_other_extensions_are_skipped():
    assert codes("", **{"_old.memql": "?", "_x/a.memql": "?", "notes.txt": "?"}) == []


def test_source_that_is_too_large_or_not_text_is_refused():
    assert codes(" " * MAX_DOMAIN_CHARACTERS) == ["source_too_large"]
    assert codes("// \0") == codes("// \ud800") == ["source_not_text"]


def test_a_construct_knows_where_its_source_is_from():
    program = load('@origin("erp") concept item { }')
    item, user = program.concepts["v1:shop:item"], program.concepts["v1:base:user"]
    assert (item.origin, item.data_origin) == ("bundle", "erp")
    assert (user.origin, user.data_origin) == ("core", "memql")


def test_a_digest_covers_one_declaration_with_its_annotations():
    def digest(source):
        return load(source).logic["shop.f"].digest

    plain = "logic f { return 1 }"
    assert digest(plain) == digest(f"logic g {{ return 2 }}\n{plain}") != digest(f"@actor {plain}")


def test_a_core_domain_can_be_neither_replaced_nor_added_to():
    checked = check_domains({"base": {"a.memql": "concept mine { }"}})
    assert [warning.code for warning in checked.warnings] == ["domain_reserved"]
    assert list(checked.program.concepts) == ["v1:base:user"]
    assert refusals(x={"namespace.pin": "base", "a.memql": ""}) == [("x", "namespace_reserved")]


def test_a_pin_names_the_namespace_of_its_own_directory():
    files = {"namespace.pin": "acme:shop", "a.memql": '@version("2.1.0") concept book { }'}
    sub = "use acme.shop.concepts.{ book }\nquery book all { count }"
    program = check_domains({"shop": {**files, "sub/a.memql": sub}}).program
    assert program.queries["shop.sub.all"].concept == "v2:acme:shop:book"


@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({"sub/a.memql": "concept c { }"}, "namespace_invalid"),
        ({"namespace.pin": "Not One"}, "namespace_invalid"),
        ({"sub/a.memql": "query book q { count }"}, "signature_concept_unresolved"),
        ({"other.memql": "@template automation a { return }"}, "construct_misplaced"),
        ({"other.memql": "concept book { }"}, "construct_duplicate"),
    ],
)
def test_a_file_in_the_wrong_place_is_refused(files, code):
    assert code in codes("", **files)


@pytest.mark.parametrize(
    "source",
    [
        "use shop.concepts.{ book }\nquery book q { count }",
        "use anywhere.concepts.{ book }\nquery book q { count }",
        "use shop.concepts.{ book as theirs }\nconcept book { }\nquery theirs q { count }",
        "use shop.queries.{ books as list }\nlogic f { return query list() }",
        "use shop.queries.{ books }\nlogic books { return query books() }",
        "@row shape book card { title }",
        'seed book one { title: "T" }',
    ],
)
def test_another_namespace_is_in_reach(source):
    assert refusals(shop=BOOK, app=source) == []


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("query book q { count }", "signature_concept_unresolved"),
        ("logic f { return query books() }", "body_call_unknown"),
        ("logic f { return isLive({}) }", "body_call_unknown"),
        (
            "use shop.concepts.{ nothing }\nquery nothing q { count }",
            "signature_concept_unresolved",
        ),
        ("use shop.queries.{ nothing }\nlogic f { return query nothing() }", "import_unresolved"),
        ("use other.queries.{ books }", "import_unresolved"),
        ("use shop.concepts.{ book }\nconcept book { }", "import_conflict"),
    ],
)
def test_a_name_out_of_reach_is_refused_in_the_domain_that_uses_it(source, code):
    assert refusals(shop=BOOK, app=source) == [("app", code)]


def test_an_import_picks_among_namespaces_that_share_a_name():
    app = "use b.concepts.{ book }\nuse a.queries.{ books }\n"
    app += "query book q { count }\nlogic f { return query books() }"
    domains = {name: {"x.memql": source} for name, source in (("a", BOOK), ("b", BOOK), ("c", app))}
    program = check_domains(domains).program
    assert program.queries["c.q"].concept == "v1:b:book"
    assert program.logic["c.f"].body[0].target == "a.books"
