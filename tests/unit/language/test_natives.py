import pytest

from memql.errors import Invalid
from memql.language.models import Environment
from tests.unit.language.support import codes, load, scope, warnings

POLICY = '@primary("app:*") policy p { }\n'
BASE = '@base @vendor("OpenAI") provider openai { auth { key env("KEY") } params { n 1 } }\n'


def tool(handler, fields="title string"):
    return f"@handler({handler}) tool t {{ {fields} }}"


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("builtin b { }", "annotation_missing"),
        ('@executor("nothing") builtin b { }', "executor_unknown"),
        ('@executor("clock") @args(profile="list") builtin b { }', "annotation_value"),
        ('@sideEffect("read") capability disk.read { }', "name_invalid"),
        ('@sideEffect("think") capability fs.list { }', "annotation_value"),
        ('@sideEffect("write") capability fs.readFile { }', "side_effect_mismatch"),
        ('@sideEffect("read") capability shell.run { }', "side_effect_mismatch"),
        ('@sideEffect("read") capability fs.writeFile { }', "side_effect_mismatch"),
        ('@sideEffect("read") capability http.post { }', "side_effect_mismatch"),
        ("capability integration.mail.send { }", "annotation_missing"),
        ('action a { capability fs.readFile(path: "p", pth: "q") }', "call_arguments"),
        ("action a { }", "action_body"),
        ("action a { capability fs.readFile() }", "action_body"),
        ("action a { capability fs.readFile(path: lower(1)) }", "action_body"),
        ("action a { capability fs.readFile(path: args.p) }", "args_undeclared"),
        ('action a { capability readFile(path: "p") }', "capability_unknown"),
        ("action a { return 1 }", "syntax_error"),
        (
            '@disabled @sideEffect("read") capability fs.list { }\n'
            "action a { capability fs.list() }",
            "capability_unknown",
        ),
        ("tool t { }", "annotation_missing"),
        (tool('type="magic"'), "annotation_value"),
        (tool('type="function"'), "tool_handler"),
        (tool('type="function", name="nothing"'), "tool_handler"),
        (tool('type="query", query="1 + 1"'), "tool_handler"),
        (tool('type="query", query="query books(a: $args.title)"'), "retired_dollar_args"),
        (tool('type="query", query="query books(a: args.other)"'), "args_undeclared"),
        (tool('type="webhook", url="https://example.com"'), "syntax_error"),
        (tool('type="delegate"', 'n int @default("many")'), "tool_default_type"),
        ('@requiresAgentRole("boss") ' + tool('type="delegate"'), "annotation_value"),
        ("@disabled prompt p { }", "prompt_level_missing"),
        ('@level("smart") prompt p { }', "annotation_value"),
        ('@level("fast") prompt p { on boolean @default(1) }', "prompt_default_type"),
        (POLICY + '@level("fast") @defaultProvider("p") prompt q { }', "provider_unknown"),
        ("provider p { }", "annotation_missing"),
        ('@vendor("Fleet") provider p { }', "provider_invalid"),
        ('@extends("nothing") provider p { }', "provider_unknown"),
        ('@vendor("OpenAI") provider p { auth { key 1 } }', "syntax_error"),
        ("policy p { }", "annotation_missing"),
        ('@primary("fleet:*") policy p { }', "policy_entry"),
        ('@primary("cloud:x") policy p { }', "policy_entry"),
        ('@primary("policy:p") policy p { }', "policy_cycle"),
        ("rule r { }", "annotation_missing"),
        ('@policy("nothing") rule r { }', "policy_unknown"),
        (POLICY + '@policy("p") @locked rule r { }', "rule_locked"),
        (POLICY + '@policy("p") @onUnavailable("wait") rule r { }', "annotation_value"),
        (POLICY + '@policy("p") rule r { }\n@policy("p") rule s { }', "rule_precedence"),
    ],
)
def test_refused(source, code):
    assert codes(source) == [code]


def test_a_second_name_for_an_executor_keeps_its_gate_and_its_arguments():
    program = load('@executor("clock") @alias("time") builtin mine { zone any }')
    assert program.builtins["shop.time"].roles == {"owner"}
    with pytest.raises(Invalid, match="zone must be a string"):
        program.builtins["shop.mine"].args.validate({"zone": 1})


def test_an_undeclared_argument_to_a_script_only_warns():
    source = '@sideEffect("exec") capability shell.run { }\naction a { capability shell.run(v: 1) }'
    assert warnings(source) == ["call_arguments"]


def test_a_disabled_builtin_needs_no_executor():
    assert load("@disabled builtin b { }").builtins["shop.b"].disabled


def test_an_action_passes_its_arguments_to_an_imported_capability():
    source = """use capabilities.fs.{ readFile as read }
        action a { args { p string } capability read(path: args.p) }"""
    action = load(source).actions["shop.a"]
    assert action.capability == "fs.readFile"
    assert action.arguments(scope({"p": "x"})) == {"path": "x"}


def test_a_tools_handler_is_compiled():
    call = 'type="query", query="paginate(mutation save(state: args.title), 5)"'
    found = load(tool(call, 'title string  n integer @default("3")')).tools["shop.t"]
    assert found.args.fields["n"].default == 3
    assert (found.handler.target, found.handler.page_size(scope())) == ("shop.save", 5)
    assert found.handler.arguments(scope({"title": "T"})) == {"state": "T"}
    hook = load(tool(r'type="webhook", url="\"https://x/\" + args.title"')).tools["shop.t"].handler
    assert (hook.method, hook.url(scope({"title": "T"}))) == ("POST", "https://x/T")


def test_an_unknown_vendor_loads_with_a_warning():
    assert warnings('@vendor("Acme") provider p { }') == ["vendor_unknown"]
    assert warnings('@vendor("openaichat") provider p { }') == []


def test_allowed_roles_is_deprecated():
    source = '@allowedRoles("assistant") ' + tool('type="delegate"')
    assert warnings(source) == ["deprecated_allowed_roles"]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ('{{.a}} {{range .a}}{{.inner.x}} {{$.a}}{{end}} {{printf "%s .z" .a.b}}', []),
        ("{{range .a}}{{$.b}}{{end}}", ["field_unknown"]),
        ("{{with .a}}{{else}}{{.b}}{{end}}", ["field_unknown"]),
        ("{{- if .a}}{{.b}}{{end}}", ["field_unknown"]),
    ],
)
def test_a_template_reads_only_its_prompts_fields(template, expected):
    source = '@level("fast") @templateFile("prompts/p.tmpl") prompt p { a any }'
    assert codes(source, **{"prompts/p.tmpl": template}) == expected


def test_a_provider_inherits_from_its_base_and_is_disabled_with_it():
    child = '@extends("openai") @model("m") provider mini { params { t 0.5 } }'
    found = load(BASE + child).providers["shop.mini"]
    assert (found.vendor, found.auth) == ("OpenAI", {"key": Environment("KEY")})
    assert found.params == {"n": 1, "t": 0.5}
    assert load("@disabled " + BASE + child).providers == {}


def test_policies_are_expanded_and_rules_ordered():
    program = load(
        POLICY
        + """@primary("fleet:fastest") @fallback("policy:p") policy q { }
        @policy("p") @precedence(1) rule low { }
        @policy("q") @precedence(2) @when(level="fast") rule high { }
        @policy("q") @precedence(2) @disabled rule off { }"""
    )
    assert program.policies["shop.q"].entries == ("fleet:fastest", "app:*")
    assert [(rule.name, rule.policy) for rule in program.rules] == [
        ("high", "shop.q"),
        ("low", "shop.p"),
    ]
