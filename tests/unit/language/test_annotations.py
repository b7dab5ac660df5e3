import pytest

from memql.language.annotations import LEGAL
from tests.unit.language.support import codes

PLACES = {
    "concept": "{} concept c {{ a string }}",
    "concept body": "concept c {{ {} a string }}",
    "concept field": "concept c {{ a string {} }}",
    "args field": "logic f {{ args {{ a string {} }} return 1 }}",
    "shape": "@row {} shape book s {{ title }}",
    "spec": "{} spec book s = row => row.signed",
    "trait": "{} trait t = row => row.a",
    "query": "{} query book q {{ count }}",
    "mutation": '{} mutation book m {{ insert {{ title: "T" }} }}',
    "logic": "{} logic f {{ return 1 }}",
    "automation": "@template {} automation a {{ return }}",
    "action": '{} action a {{ capability fs.readFile(path: "p") }}',
    "capability": '{} @sideEffect("read") capability fs.list {{ }}',
    "builtin": '@executor("clock") {} builtin b {{ }}',
    "builtin field": '@executor("clock") builtin b {{ a string {} }}',
    "seed": '{} seed book s {{ title: "T" }}',
    "tool": '@handler(type="delegate") {} tool t {{ }}',
    "tool field": '@handler(type="delegate") tool t {{ a string {} }}',
    "prompt": '@level("fast") {} prompt p {{ }}',
    "prompt field": '@level("fast") prompt p {{ a string {} }}',
    "provider": '@vendor("OpenAI") {} provider p {{ }}',
    "policy": '@primary("app:*") {} policy p {{ }}',
    "rule": '@primary("app:*") policy p {{ }}\n@policy("p") {} rule r {{ }}',
}


def on(place, annotation):
    return codes(PLACES[place].format(annotation))


@pytest.mark.parametrize("place", LEGAL)
def test_every_place_is_held_to_the_table(place):
    assert on(place, "") == []
    assert on(place, "@nonsense") == ["annotation_unknown"]
    assert on(place, "@enabled") == on(place, "@useConcept(a)") == ["annotation_retired"]
    assert on(place, "@sdk" if place == "rule" else "@locked") == ["annotation_misplaced"]
    for name in LEGAL[place]:
        assert "annotation_form" in on(place, f"@{name}(1, 2)")


@pytest.mark.parametrize(
    ("place", "annotation", "code"),
    [
        ("query", "@actor()", "annotation_form"),
        ("query", "@description(why)", "annotation_form"),
        ("query", '@description("a", "b")', "annotation_form"),
        ("query", "@cache(ttl=60)", "annotation_form"),
        ("query", '@cache(seconds="60")', "annotation_key"),
        ("query", "@cache(-1)", "annotation_value"),
        ("query", "@public @public", "annotation_repeated"),
        ("query", "@internal", "annotation_retired"),
        ("query", "@mcp", "unsupported"),
        ("query", '@requiresRank("boss")', "role_unknown"),
        ("query", '@requiresCapability("read")', "grant_unknown"),
        ("query", '@requiresCapability("eat", "data")', "grant_unknown"),
        ("mutation", '@shopperFormExtension(pack="p", form="f")', "unsupported"),
        ("concept", "@rowAuthz(owner)", "annotation_key"),
        ("concept", "@rowAuthz(public=true)", "annotation_key"),
        ("concept", '@rowAuthz("public")', "annotation_form"),
        ("concept", '@rowAuthz(owner="a", account="a")', "unsupported"),
        ("concept", "@disabled", "annotation_misplaced"),
        ("concept", "@cache(1)", "annotation_retired"),
        ("concept field", '@default("a")', "annotation_retired"),
        ("concept field", '@enum("a")', "annotation_misplaced"),
        ("args field", '@description("a")', "annotation_retired"),
        ("args field", "@minLength(1)", "annotation_misplaced"),
        ("tool field", "@default(1)", "annotation_form"),
        ("shape", "@caller", "annotation_retired"),
        ("trait", "@row", "annotation_retired"),
        ("action", '@sideEffect("read")', "annotation_retired"),
        ("automation", '@schedule(cron="x")', "annotation_retired"),
        ("automation", '@schedule(cron="x")', "trigger_schedule_synonym_retired"),
        ("automation", '@trigger(event="x", partition="*")', "trigger_partition_retired"),
        ("automation", "@filter(payload.a == 1)", "retired_filter_annotation"),
    ],
)
def test_refused(place, annotation, code):
    assert code in on(place, annotation)


@pytest.mark.parametrize(
    ("place", "annotation"),
    [
        ("concept", "@composable"),
        ("concept", '@composable(as="c", fields="a, id", list="all")'),
        ("query", '@cache(ttl="60") @requiresCapability("execute", "app:shop/orders")'),
        ("builtin", '@alias("x") @alias("y") @sdk @args(profile="optionalObject")'),
        ("policy", '@fallback("fleet:fastest") @fallback("federation:cheapest")'),
        ("prompt field", "@default(1)"),
        ("rule", '@when() @exclude("fleet:a:7b", "app:b") @exclude("c")'),
    ],
)
def test_loads(place, annotation):
    assert on(place, annotation) == []
