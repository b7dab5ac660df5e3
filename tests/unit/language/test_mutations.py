import pytest

from memql.errors import Invalid
from tests.unit.language.support import NOW, codes, load, scope, warnings

GUARDED = "concept c { a string  level int @serverSet }\n"


def mutation(block, head="", concept="book"):
    arguments = "args { id string  title string  level int  payload object }"
    return f"{head} mutation {concept} m {{\n{arguments}\n{block}\n}}"


def delta(source, **args):
    return load(source).mutations["shop.m"].delta(scope(args))


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        (
            "insert { args.title  copies: 1, state: args.id  extra: nil }",
            {"copies": 1, "extra": None},
        ),
        ("insert { accept { title } stamp { id: args.id, extra: now } }", {"extra": NOW}),
        ("accept { title }\nstamp { createdBy: now  createdAt: now }", {}),
        ("insert { args.payload  args.title  state: args.id }", {"state": "draft"}),
    ],
)
def test_a_block_gives_its_delta(block, expected):
    given = {"title": "T", "payload": {"title": "under", "state": "draft"}}
    assert delta(mutation(block), **given) == {"title": "T", **expected}


def test_the_id_and_the_merge_rules_reach_the_mutation():
    source = mutation("update { args.id  tags: [] }", '@addToSet("tags") @noUnset("tags")')
    found = load(source).mutations["shop.m"]
    assert (found.verb, found.id(scope({"id": "b1"}))) == ("update", "b1")
    assert found.merge == {"addToSet": ("tags",), "noUnset": ("tags",)}


@pytest.mark.parametrize(
    ("head", "block", "code"),
    [
        ("", "", "write_block"),
        ("", "insert { }\ninsert { }", "write_block"),
        ("", "insert { }\naccept { title }", "write_block"),
        ("", "insert { accept { title } copies: 1 }", "write_block"),
        ("", "insert { title }", "write_block"),
        ("", "insert { args.payload.title }", "write_block"),
        ("", "update { args.title }", "write_block"),
        ("", "insert { args.title  title: 1 }", "key_duplicate"),
        ("", "insert { accept { state } }", "args_undeclared"),
        ("", "insert { Type: 1 }", "field_reserved"),
        ("", "insert { title: query books() }", "lower_refused"),
        ("", "insert { sellerId: actor.userId }", "actor_undeclared"),
        ("@scrubPii", "insert { }", "write_annotation_verb"),
        ('@createOnly("title")', "update { args.id args.title }", "write_annotation_verb"),
        ('@noUnset("print.year")', "insert { }", "write_annotation_undeclared_field"),
        ('@noUnset("title")', "insert { }", "write_annotation_unwritten_field"),
        ('@mergeFields("tags")', "update { args.id tags: [] }", "write_annotation_field_type"),
        (
            '@addToSet("tags") @removeFromSet("tags")',
            "update { args.id args.payload }",
            "write_annotation_conflict",
        ),
    ],
)
def test_refused(head, block, code):
    assert codes(mutation(block, head)) == [code]


def test_updating_a_user_named_by_the_caller_needs_a_guard():
    source = "mutation book m { args { userId string } update { id: args.userId } }"
    assert codes(source) == ["user_scope_unguarded"]
    assert codes('@requiresRank("admin") ' + source) == []


def test_writing_an_undeclared_field_warns():
    assert warnings(mutation("insert { titel: 1 }")) == ["field_unknown"]


def test_a_mutation_of_a_mirror_loads():
    assert codes('@origin("erp") ' + GUARDED + mutation("insert { }", concept="c")) == []


def test_a_caller_cannot_supply_a_server_set_field():
    for block in ("accept { level }", "insert { level: args.level ?? 1 }"):
        assert codes(GUARDED + mutation(block, concept="c")) == ["field_not_writable"]
        assert codes(GUARDED + mutation(block, "@serverOnly", "c")) == []
    with pytest.raises(Invalid, match="field_not_writable"):
        delta(GUARDED + mutation("insert { args.payload }", concept="c"), payload={"level": 9})


CREATE = "mutation book createBook { args { bookId string!  title string! } accept { title } }\n"


def test_a_seed_goes_through_the_create_mutation():
    [seed] = load(CREATE + 'seed book first { id: "b1"  title: "T" }').seeds
    assert (seed.mutation, seed.id_argument, seed.id) == ("shop.createBook", "bookId", "b1")
    assert seed.arguments == {"title": "T"}


def test_a_seeds_template_fills_the_string_that_it_leaves_out():
    source = CREATE + '@scope("perUser") @templateFile("t.tmpl") seed book welcome { }'
    [seed] = load(source, **{"t.tmpl": "Hello"}).seeds
    assert (seed.id, seed.per_user, seed.arguments) == ("welcome-", True, {"title": "Hello"})


def test_a_seed_with_no_create_mutation_gets_a_private_one():
    program = load('seed book first { title: "T" }\n@disabled seed book second { }')
    [seed] = program.seeds
    made = program.mutations[seed.mutation]
    given = scope({"bookId": seed.id, **seed.arguments})
    assert (made.server_only, made.id(given), made.delta(given)) == (True, "first", {"title": "T"})


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("seed nothing s { }", "signature_concept_unresolved"),
        ('@origin("erp") concept c { }\nseed c s { }', "seed_on_mirror"),
        ('@scope("perUser") seed book s { id: "a" }', "seed_invalid"),
        ('@scope("everyone") seed book s { }', "annotation_value"),
        ('seed book s { id: "a:b" }', "seed_invalid"),
        ("seed book s { title: now }", "seed_invalid"),
        ('@templateFile("none") seed book s { }', "template_missing"),
    ],
)
def test_a_seed_is_refused(source, code):
    assert codes(source) == [code]
