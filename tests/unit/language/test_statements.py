import pytest

from memql.language import steps
from memql.language.values import Row
from tests.unit.language.support import codes, load, scope, stored, warnings

ACTION = 'action read { capability fs.readFile(path: "p") }\n'


def automation(body):
    return f"{ACTION}@template automation a {{\nargs {{ xs any }}\n{body}\n}}"


def compiled(body):
    return load(automation(body)).automations["shop.a"].body


@pytest.mark.parametrize(
    "body",
    [
        "if true { x := 1 } else if false { x := 2 } else { x := 3 }\nreturn x",
        'switch 1 { case 1, "a", nil { x := 1 } default { x := 2 } }\nreturn x',
        "for x in [1] { y := x }\nfor x in [2] if x > 1 { y := x }\ny := 1",
        "x := 1\nreturn [2].select(x => x)",
        "spec := [1]\nfor step in spec if step > 0 { body := step }",
        "if ({a: true}).a { return }",
        "parallel { branch a { x := 1 } branch b { x := 2 } }",
        'publish "t" { event: event, topic: event.topic }',
        "precondition p {\n  check: args.xs != nil\n  literal: anything\n}\nreturn",
    ],
)
def test_loads(body):
    assert codes(automation(body)) == []


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("", "body_empty"),
        ("x :=", "body_missing_expression"),
        ("if { return }", "body_missing_expression"),
        ("for x in { }", "body_missing_expression"),
        ("switch { default { } }", "body_missing_expression"),
        ("if true { x := 1 y := 2 }", "body_one_statement_per_line"),
        ("books()", "body_call_kind_missing"),
        ("x := save(id: 1)", "body_call_kind_missing"),
        ("query\nbooks()", "body_call_kind_missing"),
        ('capability readFile(path: "p")', "body_call_kind_missing"),
        ("x := query { }", "body_call_kind_missing"),
        ("mutation save(1)", "body_positional_argument"),
        ("x := query books().count()", "body_call_in_expression"),
        ("query books().count()", "body_call_in_expression"),
        ("mutation save(id: query books())", "body_call_in_expression"),
        ("if true { }\nelse { }", "body_else_placement"),
        ("x := 1\nelse { }", "body_else_placement"),
        ("x := 1 retry(1)", "body_retry_placement"),
        ("query books()\nretry(1)", "body_retry_placement"),
        ("query books() retry(0)", "body_retry_placement"),
        ("x := retry(1) query books()", "body_retry_placement"),
        ("for x in [] { } retry(1)", "body_retry_placement"),
        ("on error continue", "body_on_error_placement"),
        ("if true { } on error continue", "body_on_error_placement"),
        ("return query books() on error continue", "body_on_error_placement"),
        ('query books() on surface("s")', "body_surface_placement"),
        ("query books() on error continue retry(1)", "body_clause_order"),
        ("query books() retry(1) retry(1)", "body_clause_order"),
        ("query books() on error stop", "body_default_clause"),
        ("parallel { branch a { } } wait all", "body_default_clause"),
        ("parallel { branch a { } } wait some", "body_wait_value"),
        ("switch 1 { case args.xs { } }", "body_case_label"),
        ("switch 1 { case 1 { } case 1.0 { } }", "body_case_label"),
        ("switch 1 { default { } default { } }", "body_case_label"),
        ("switch 1 { case { } }", "body_case_label"),
        ("return xs", "body_unknown_name"),
        ("return trace", "body_unknown_name"),
        ("if true { x := 1 } else { y := x }", "body_unknown_name"),
        ("for x in [] { y := 1 }\nreturn y", "body_unknown_name"),
        ("parallel { branch a { x := 1 } }\nreturn x", "body_unknown_name"),
        ("y := x\nx := 1", "body_forward_reference"),
        ("x := x", "body_forward_reference"),
        ("if true { x := 1 }\nx := 2", "body_duplicate_name"),
        ("parallel { branch a { } branch a { } }", "body_duplicate_name"),
        ("x := 1\nfor x in [] { }", "body_shadowed_name"),
        ("x := 1\nparallel { branch a { x := 2 } }", "body_shadowed_name"),
        ("now := 1", "body_reserved_name"),
        ("for steps in [] { }", "body_reserved_name"),
        ("for a-b in [] { }", "name_hyphenated"),
        ("x = 1", "syntax_error"),
        ("for x in [] { break }", "syntax_error"),
        ("return args.ys", "args_undeclared"),
        ("return args.xs.size()", "body_call_unknown"),
        ("query nothing()", "body_call_unknown"),
        ("logic books()", "body_call_unknown"),
        ("return config.nothing", "body_config_unknown"),
        ("return event.payload.x", "body_event_field_retired"),
        ("for x in [] parallel(2) { return }", "body_return_in_parallel"),
        ("parallel { branch a { if true { return } } }", "body_return_in_parallel"),
        ("for x in [] parallel(1) { }", "body_parallel_width"),
        ("for x in [] parallel(65) { }", "body_parallel_width"),
        ('publish "" { }', "body_publish_form"),
        ("publish args.xs { }", "body_publish_form"),
        ("return args.xs.any(a => args.xs.any(b => a == b))", "lower_cost_over_budget"),
        (
            "precondition p { check: true }\nprecondition p { check: true }\nreturn",
            "precondition_invalid",
        ),
        ("step x { query books() }", "body_step_retired"),
        ("forEach x in args.xs { }", "body_foreach_retired"),
        ("x := if true { query books() }", "body_conditional_assign_retired"),
        ('publishEvent(topic: "t")', "body_publish_event_retired"),
        ("for i, x := range args.xs { }", "body_for_range_retired"),
    ],
)
def test_refused(body, code):
    assert set(codes(automation(body))) == {code}


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("logic f { if true { return 1 } }", "body_logic_return"),
        ('logic f {\npublish "t" { }\nreturn 1 }', "body_publish_in_logic"),
        (ACTION + "logic f { return action read() }", "body_call_not_in_logic"),
        ("logic f { return event }", "body_unknown_name"),
        ("logic f { return logic g() }\nlogic g { return logic f() }", "call_cycle"),
        ("logic f-g { return 1 }", "name_hyphenated"),
        ("logic f { args { now string } return 1 }", "argument_reserved"),
        (
            '@eventField("a") logic f { args { event object } return args.event.payload.b }',
            "event_field_undeclared",
        ),
    ],
)
def test_a_logic_is_refused(source, code):
    assert codes(source) == [code]


def test_a_call_that_must_fail_warns():
    assert warnings(automation("mutation save(stat: 1)")) == ["call_arguments"]


def test_trailing_clauses_reach_the_steps():
    call, loop, fork = compiled(
        """x := action read() on surface("s") retry(2) on error continue
        for y in args.xs parallel(3) { } on error continue
        z := parallel { branch a { } } wait any"""
    )
    assert (call.target, call.binds, call.surface) == ("shop.read", "x", "s")
    assert (call.retries, call.continues, loop.parallel, loop.continues) == (2, True, 3, True)
    assert isinstance(fork, steps.Parallel)
    assert (fork.binds, fork.wait_any, fork.continues) == ("z", True, False)


def test_a_row_leaves_as_a_map_and_is_a_row_again_in_a_loop():
    _, call, loop = compiled("r := 1\nmutation save(id: r, state: args.xs)\nfor x in args.xs { }")
    arguments = call.arguments(scope(r=stored({"title": "T"})))
    assert list(arguments) == ["id"]
    assert arguments["id"]["payload"] == {"title": "T"}
    [item] = loop.source(scope({"xs": [arguments["id"]]}))
    assert isinstance(item, Row)
    assert loop.source(scope()) == []


def test_a_switch_compares_as_equality_does():
    [switch] = compiled("switch args.xs { case 1, nil { } }")
    matches, _ = switch.cases[0]
    assert [matches(value) for value in (1.0, "", "1", True)] == [True, True, False, False]
