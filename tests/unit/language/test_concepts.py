from datetime import timedelta

import pytest

from memql.errors import Invalid
from memql.language.concepts import Relationship, Retention, RowAuthz
from memql.language.ids import canonical_id, short_id, strip_prefix
from memql.language.validation import storable
from memql.language.values import parse_json
from tests.unit.language.support import codes, load, warnings

LINK = '@relationship(type="{}", field="a", target={}, direction="outgoing")'


def concept(source):
    return load(source).concepts["v1:shop:c"]


def failure(fields, payload):
    """The field that fails validation, or None."""
    try:
        concept(f"concept c {{ {fields} }}").schema.validate(parse_json(payload))
    except Invalid as error:
        return error.details["field"]
    return None


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("concept Big { }", "name_invalid"),
        ("concept c { a string  a int }", "field_duplicate"),
        ("concept c { CreatedAt string }", "field_reserved"),
        ("concept c { a boolean }", "type_unknown"),
        ("concept c { a book }", "type_unknown"),
        ("concept c { a string { b int } }", "field_block"),
        ("concept c { a int @open }", "field_block"),
        ('concept c { k string  a object @variant(discriminator="k") }', "field_block"),
        ("concept c { a string @minimum(1) }", "field_constraint"),
        ("concept c { a int @maxLength(1) }", "field_constraint"),
        ("concept c { a [][]string @maxLength(1) }", "field_constraint"),
        ("concept c { a string @maxLength(-1) }", "field_constraint"),
        ("concept c { a int @minimum(2) @maximum(1) }", "field_constraint"),
        ('concept c { a string @pattern("(?=x)") }', "pattern_invalid"),
        ('@version("0.1.0") concept c { }', "annotation_value"),
        ('@version("1.0") concept c { }', "annotation_value"),
        ('@type("table") concept c { }', "annotation_value"),
        ('@type("collection") concept c { }', "relationship_invalid"),
        ('@origin("crm") concept c { }', "connector_not_served"),
        ('@mirroredTo("erp", "memql") concept c { }', "connector_not_served"),
        ('@origin("erp") @mirroredTo("erp") concept c { }', "mirror_republished"),
        ("@retention(keepLatest=true) concept c { }", "annotation_value"),
        ('@retention(ttl="500ms") concept c { }', "annotation_value"),
        ('@retention(ttl="36501d") concept c { }', "annotation_value"),
        ('@retention(ttl="1d", archive="maybe") concept c { }', "annotation_value"),
        ('@displayCard(status="a") concept c { a string }', "annotation_value"),
        ('@composable(fields="a,b") concept c { a string }', "field_unknown"),
        ('@rowAuthz(owner="b") concept c { a string }', "row_authz_invalid"),
        ('@rowAuthz(owner="a") concept c { a int }', "row_authz_invalid"),
        ("@rowAuthz(public, clusterOwner) concept c { }", "row_authz_invalid"),
        ('@rowAuthz(owner="id", rankStrict) concept c { }', "row_authz_invalid"),
        ('@rowAuthz(clusterOwner, rankFloor="boss") concept c { }', "role_unknown"),
        ('@rowAuthz(via="nothing") concept c { }', "lower_unknown_name"),
        ("@belongsTo(account, cluster) concept c { accountId string }", "belongs_to_conflict"),
        ('@belongsTo(account, via="a") concept c { accountId string }', "belongs_to_field"),
        (f"concept c {{ a string {LINK.format('likes', 'book')} }}", "annotation_value"),
        (f"concept c {{ b string {LINK.format('parent', 'book')} }}", "field_unknown"),
        (f"concept c {{ a string {LINK.format('owns', 'user')} }}", "signature_concept_unresolved"),
        ('concept c { @relationship(type="parent") }', "relationship_invalid"),
        (
            f"concept c {{ a string {LINK.format('parent', 'd')} }}\n"
            f"concept d {{ a string {LINK.format('parent', 'c')} }}",
            "relationship_invalid",
        ),
    ],
)
def test_refused(source, code):
    assert codes(source) == [code]


def test_the_old_array_spelling_loads_with_a_warning():
    assert warnings("concept c { a array(string) }") == ["deprecated_array_type"]


def test_annotations_reach_the_concept():
    found = concept(
        f"""
        @mirroredTo("erp") @retention(ttl="1h30m", archive="none") @displayCard(primary="a")
        @rowAuthz(owner="a", rankVisible, unowned="admin")
        concept c {{ a string {LINK.format("references", "book")} }}
        """
    )
    assert (found.data_state, found.mirrored_to) == ("origin", ("erp",))
    assert found.retention == Retention(timedelta(minutes=90), keep_latest=True, archive=False)
    assert found.authz == RowAuthz(owner="a", rank_visible=True, unowned="admin")
    assert found.relationships == (Relationship("references", ("a",), "v1:shop:book", True),)
    assert found.hints == {"displayCard": {"primary": "a"}}


VARIANT = 'k string  a {}object @variant(discriminator="k") {{ x {{ n int! }}  y {{ }} }}'


@pytest.mark.parametrize(
    ("fields", "good", "bad", "field"),
    [
        ("a string!", '{"a": ""}', "{}", "a"),
        ("a string", "{}", '{"a": null}', "a"),
        ("a string", "{}", '{"b": 1}', "b"),
        ("a int", '{"a": 3.0}', '{"a": 3.5}', "a"),
        ("a int", '{"a": 12345678901234567890123}', '{"a": true}', "a"),
        ("a float", '{"a": 1}', '{"a": "1"}', "a"),
        ("a bool", '{"a": false}', '{"a": 0}', "a"),
        ("a datetime!", '{"a": "2026-01-02t03:04:05.1+01:00"}', '{"a": "2026-01-02"}', "a"),
        ("a datetime", '{"a": null}', '{"a": "2026-02-30T00:00:00Z"}', "a"),
        ('a enum("x")', '{"a": "x"}', '{"a": "X"}', "a"),
        ("a int @minimum(0) @maximum(1)", '{"a": 1}', '{"a": -1}', "a"),
        ("a []string @maxLength(1)", '{"a": ["é", "😀"]}', '{"a": ["a", "bc"]}', "a.1"),
        ('a map[string]string @pattern("^x")', '{"a": {"k": "xy"}}', '{"a": {"k": "yx"}}', "a.k"),
        ("a any @minLength(2)", '{"a": 1}', '{"a": "x"}', "a"),
        ("a [][]int", '{"a": [[1]]}', '{"a": [[1, "2"]]}', "a.0.1"),
        ("a { b int }", '{"a": {}}', '{"a": {"c": 1}}', "a.c"),
        ("a object @open { b int }", '{"a": {"c": 1}}', '{"a": {"b": "1"}}', "a.b"),
        (VARIANT.format(""), '{"k": "x", "a": {"n": 1}}', '{"k": "y", "a": {"n": 1}}', "a.n"),
        (VARIANT.format("[]"), '{"a": [{"k": "x", "n": 1}]}', '{"a": [{"k": "z"}]}', "a.0"),
        ("a string", '{"a": "é"}', r'{"a": "\u0000"}', "a"),
        ("a any", '{"a": [null]}', r'{"a": [{"b": "\ud800"}]}', "a.0.b"),
        ("a object", '{"a": {}}', r'{"a": {"\u0000": 1}}', r"a.\u0000"),
        ("a float", '{"a": 1e300}', '{"a": NaN}', "a"),
        ("a int", '{"a": 1e300}', '{"a": 1e999999999}', "a"),
    ],
)
def test_validation_names_the_field(fields, good, bad, field):
    assert (failure(fields, good), failure(fields, bad)) == (None, field)


def test_a_value_that_nests_too_deeply_cannot_be_stored():
    storable(parse_json("[" * 256 + "]" * 256), "body")
    with pytest.raises(Invalid, match=r"field body\.0.* nests"):
        storable(parse_json("[" * 257 + "]" * 257), "body")


def test_a_secret_is_redacted_as_a_field_and_as_an_argument():
    program = load(
        "concept c { pin int @secret }\nlogic f { args { pin int  other int } return 1 }"
    )
    arguments = program.logic["shop.f"].args
    for schema in (program.concepts["v1:shop:c"].schema, arguments):
        with pytest.raises(Invalid, match="got <redacted>"):
            schema.validate({"pin": "hunter2"})
    with pytest.raises(Invalid, match='got "shown"'):
        arguments.validate({"other": "shown"})


def test_null_is_as_good_as_an_omitted_argument():
    arguments = load("logic f { args { a string  b boolean! } return 1 }").logic["shop.f"].args
    arguments.validate({"a": None, "b": True})
    with pytest.raises(Invalid, match="argument b is required"):
        arguments.validate({"b": None})


def test_an_id_is_trimmed_and_completed_unless_it_is_an_origins():
    assert canonical_id("v1:a:b", " v1:a:b:7 ") == canonical_id("v1:a:b", 7) == "v1:a:b:7"
    assert short_id("v1:a:b", "gid://x/7 ", verbatim=True) == "gid://x/7 "
    for bad in ("v1:a:c:7", "x:7", [7]):
        with pytest.raises(Invalid, match="id_invalid"):
            short_id("v1:a:b", bad)
    assert strip_prefix("v1:a:b:c:gid://7", {"v1:a:b:c"}) == "gid://7"


@pytest.mark.parametrize("guard", ["@internal", "@serverSet"])
def test_a_guard_within_a_block_is_refused_rather_than_ignored(guard):
    assert codes(f"concept c {{ review {{ risk int {guard} }} }}") == ["unsupported"]
    assert codes(f"concept c {{ review object {guard} {{ risk int }} }}") == []
