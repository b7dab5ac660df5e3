import pytest

from memql.errors import Invalid
from memql.language.actors import Actor
from memql.language.scope import Ambient, Scope
from memql.language.standalone import compile_expression
from memql.language.values import text
from tests.unit.language.support import checked, evaluate

ARGS = """{"seven": 7, "half": 0.5, "null": null, "empty": "", "space": " ", "xs": [3, 1, 2],
  "big": 12345678901234567890123, "map": {"b": 1, "a": "<"},
  "items": [{"k": "a", "n": 2}, {"k": "b", "n": 1}, {"k": "a"}]}"""


@pytest.mark.parametrize(
    ("expression", "json"),
    [
        ("1 + 2 * 3 - 4", "3"),
        ("(1 + 2) * -3", "-9"),
        ("10 - 4 - 3", "3"),
        ("args.seven -args.half", "6.5"),
        ("args.none ?? 1 == 1", "true"),
        ("false ? 1 : true ? 2 : 3", "2"),
        ("true || false && false", "true"),
        ("[7 / 2, -7 / 2, 7.0 / 2, args.seven / 2, args.xs.count() / 2]", "[3,-3,3.5,3.5,1]"),
        ("args.xs.sum(x => x) / 4", "1.5"),
        ("[7 % 3, -7 % 3, 7 % -3, 7.0 % 2, args.seven % 4 / 2]", "[1,-1,1,1,1]"),
        ("[0.1 + 0.2, 19.99 * 3, 1 / 3.0, 1e3]", "[0.3,59.97,0.3333333333333333,1000]"),
        ("[args.big + 1, args.big / 1]", "[12345678901234567890124,12345678901234567890123]"),
        ('["a" + 1.50, nil + "a", true + "", [1] + [2]]', '["a1.5","a","true",[1,2]]'),
        ("[toString(args.map)]", r'["{\"a\":\"<\",\"b\":1}"]'),
        ("[toString(1e21), toString(-0.0), toString(nil)]", '["1000000000000000000000","0",""]'),
        (r'["\u00e9\ud83d\ude00\/\n".count()]', "[4]"),
        ("[args.none, args.null, {a: args.none, b: nil}]", '[null,{"b":null}]'),
        ("[args.none ?? args.none]", "[null]"),
        ('[args.space ?? 1, 0 ?? 1, false ?? 1, [] ?? 1, nil ?? " "]', '[1,0,false,[]," "]'),
        ('[args.none == nil, args.empty == nil, args.null == ""]', "[true,true,true]"),
        ("[args.space == nil, 0 == nil, false == nil, [] == nil]", "[false,false,false,false]"),
        ('[1 == 1.0, 1 == "1", true == 1, args.none != false]', "[true,false,false,true]"),
        ('[[1] == [1.0], [nil] == [""], {a: true} == {a: 1}]', "[true,false,false]"),
        ('["" < "a", "Z" < "a", "z" < "é", 1 <= 1.0]', "[true,true,true,true]"),
        ('[1 < "2", nil < 1, nil <= nil, false < true]', "[false,false,false,false]"),
        ('[nil in [""], 1 in [1.0], 1 in [true], 1 in args.none]', "[true,true,false,false]"),
        ('["ab" startsWith ["x", "a"], "ab" startsWith [" ", nil]]', "[true,false]"),
        ('[1 startsWith "1", "a" startsWith nil, "a" startsWith ""]', "[false,false,false]"),
        ('["abc".includes("b"), "a b".includes(" "), 1.includes("1")]', "[true,false,false]"),
        ("[!args.none, args.null || true, false && 1 / 0 == 1]", "[true,true,false]"),
        ("[args.xs.0, args.xs.9, args.items.1.k, args.seven.x, args.?map.b]", '[3,"b",1]'),
        ('[lower("À"), upper(nil), trim(" a "), hash(nil) == hash("")]', '["à","","a",true]'),
        ('[shortId(" v1:a_b:c:d "), shortId("d"), shortId(nil)]', '["d","d",""]'),
        ('[canonicalId(7, "book"), canonicalId(" ", "book")]', '["v1:shop:book:7",""]'),
        ('[canonicalId("v1:shop:book:7", "book")]', '["v1:shop:book:7"]'),
        ('[addDuration("2026-01-31", "P1M")]', '["2026-02-28T00:00:00Z"]'),
        ('[addDuration(now, "-P1WT1.5S")]', '["2025-12-26T03:04:03.5Z"]'),
        (
            '[addDuration("2026-01-01T01:00:00.123456789+01:00", "PT0S")]',
            '["2026-01-01T00:00:00.123456789Z"]',
        ),
        ('[daysBetween("2025-12-31", now), daysBetween(now, "2025-12-31")]', "[2,-2]"),
        ("[args.none.any(x => true), args.none.all(x => false)]", "[false,true]"),
        ("[args.none.first(), [].last(), args.none.count(), [].sum(x => x)]", "[null,0,0]"),
        ("[[].min(x => x), args.xs.max(x => x), args.xs.avg(x => x)]", "[null,3,2]"),
        ("args.items.select(i => i.n)", "[2,1,null]"),
        ("args.items.orderBy(i => i.n).select(i => i.n)", "[null,1,2]"),
        ("args.items.orderByDesc(i => i.k).select(i => i.n)", "[1,2,null]"),
        ("args.items.groupBy(i => i.k).select(g => g.key + g.items.count())", '["a2","b1"]'),
        ('[1, 1.0, "1", true].distinct()', '[1,"1",true]'),
        ("args.items.distinct(i => i.k).count()", "2"),
        ("[args.xs.take(1.9), args.xs.take(-1), args.xs.skip(9)]", "[[3],[],[]]"),
        ("[args.map.count(), {nodes: [1, 2]}.count(), [5].single()]", "[1,2,5]"),
        ("args.xs.reduce(1, (total, x) => total * x)", "6"),
        ("[[1, 2]].select(x => x.select(x => x + 1) + x)", "[[2,3,1,2]]"),
        ("args.xs\n  .where(x =>\n x > 1)\n  .count()\n  + 1", "3"),
        ("[config.authEnabled, partition, actor.now == now]", '[true,"default",true]'),
    ],
)
def test_value(expression, json):
    assert text(evaluate(expression, ARGS)) == json


@pytest.mark.parametrize(
    ("expression", "code"),
    [
        ("1 ? 2 : 3", "condition_not_boolean"),
        ('!""', "condition_not_boolean"),
        ("true && args.xs", "condition_not_boolean"),
        ("args.xs.where(x => x)", "condition_not_boolean"),
        ('1 in "1"', "in_requires_list"),
        ('"a" startsWith 1', "operand_type"),
        ("1 + args.none", "operand_type"),
        ("true * 2", "operand_type"),
        ("-args.null", "operand_type"),
        ("1.5 % 1", "operand_type"),
        ("args.seven.count()", "operand_type"),
        ('"a".empty()', "operand_type"),
        ('args.xs.includes("1")', "operand_type"),
        ("1 / 0", "division_by_zero"),
        ("1 % 0.0", "division_by_zero"),
        ("9223372036854775807 + 1", "arithmetic_overflow"),
        ("-9223372036854775808 / -1", "arithmetic_overflow"),
        ("1e308 * 10", "arithmetic_overflow"),
        ("1e308 / 1e-308", "arithmetic_overflow"),
        ("args.xs.single()", "single_requires_one"),
        ("args.none.single()", "single_requires_one"),
        ("lower()", "argument_count"),
        ("args.xs.first(x => true)", "argument_count"),
        ("args.xs.reduce(0, x => x)", "argument_count"),
        ("args.xs.any(true)", "invalid_argument"),
        ('args.xs.take("1")', "invalid_argument"),
        ("args.items.sum(i => i.n)", "invalid_argument"),
        ('addDuration(now, "1d")', "invalid_argument"),
        ('addDuration(now, "P9000Y")', "invalid_argument"),
        ("daysBetween(args.none, now)", "invalid_argument"),
        ('canonicalId("v1:base:user:7", "book")', "id_invalid"),
        ('error("no")', "raised"),
        ('secret("key")', "secret_unknown"),
        ("[x => x]", "lambda_misplaced"),
    ],
)
def test_error(expression, code):
    with pytest.raises(Invalid) as error:
        evaluate(expression, ARGS)
    assert error.value.code == code


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ('["a"]', [True, True, True, 1, False]),
        ("null", [False, False, True, 0, False]),
        ('"abc"', [False, False, False, 3, False]),
        ("true", [False, False, False, 0, True]),
        ("7", [False, False, False, 0, False]),
        ('{"a": 1}', [False, False, False, 0, False]),
    ],
)
def test_a_stored_value_of_the_wrong_type_is_no_error(value, expected):
    tests = '"a" in row.x, row.x.any(v => true), row.x.all(v => true), row.x.count(), !!row.x'
    assert evaluate(f"[{tests}]", row=f'{{"x": {value}}}') == expected


def test_the_parts_of_a_stored_value_are_as_forgiving_through_lambdas_and_traits():
    source = "trait isOn = row => row.on"
    expression = "row.xs.any(x => x.on || isOn(x))"
    assert evaluate(expression, row='{"xs": [{"on": 1}]}', source=source) is False
    with pytest.raises(Invalid, match="condition_not_boolean"):
        evaluate("isOn(args.x)", '{"x": {"on": 1}}', source=source)


def test_a_row_has_intrinsics_and_leaves_as_a_map():
    assert evaluate("[row.id, row.createdBy, row.title]", row='{"title": "T"}') == [
        "v1:shop:book:b1",
        "ada",
        "T",
    ]
    assert evaluate("[row]", row='{"title": "T"}')[0]["payload"] == {"title": "T"}


def test_an_absent_caller_owns_nothing():
    assert evaluate("row => row.sellerId == actor.userId || actor.isClusterOwner") is False


def test_an_actor_spec_reads_the_caller():
    source = "use base.shapes.{ caller }\nspec caller isBoss = actor => actor.isOwner"
    assert evaluate("isBoss(actor)", source=source, actor=Actor("ada", "owner")) is True
    assert evaluate("isBoss(actor)", source=source, actor=Actor("bob", "admin")) is False


def test_a_spec_bound_to_a_shape_reads_the_projected_key():
    source = "@row shape book card { print.year }\nspec card isOld = row => row.year < 1900"
    assert evaluate("isOld(row)", row='{"print": {"year": 1850}}', source=source) is True


def test_variables_and_secrets_come_from_the_installation():
    ambient = Ambient(variables={"a": "1"}, secrets={"a": "2"})
    evaluator = compile_expression(checked(""), 'var("a") + systemSecret("a")')
    assert evaluator(Scope({}, None, ambient)) == "12"


@pytest.mark.parametrize(
    "expression",
    [
        "args.xs.any(a => args.xs.any(b => [a, b, a, b, a, b, a, b, a, b] == nil))",
        "args.xs.any(a => isShort({xs: args.xs}))",
        'args.xs.reduce("x", (all, x) => all + all)',
        "args.xs.reduce([], (all, x) => [all, all])",
    ],
)
def test_runaway_work_is_stopped(expression):
    source = "trait isShort = row => row.xs.any(b => b in [-1, -2, -3, -4, -5, -6, -7, -8, -9])"
    with pytest.raises(Invalid, match="expression_budget_exceeded"):
        evaluate(expression, f'{{"xs": {list(range(400))}}}', source=source)
