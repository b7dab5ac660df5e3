import pytest

from memql.language.constructs import EventTrigger, Mode, ScheduleTrigger, WriteTrigger
from memql.language.topics import topic_matches
from tests.unit.language.support import check_domains, codes, load, warnings

CREATED = '@trigger(event="node.created", concept="v1:shop:book")'
UPDATED = "@trigger(on=book.updated)"
BEFORE = '@trigger(before="write", concept="v1:shop:book")'
HOURLY = 'schedule="0 0 * * * *"'
LIST = 'mutation save(id: "b", state: "listed")'


def automation(head, body="return", name="a"):
    return f"{head}\nautomation {name} {{\nargs {{ firstVersion bool  s string }}\n{body}\n}}\n"


@pytest.mark.parametrize(
    ("head", "trigger"),
    [
        (CREATED, EventTrigger("graph.node.created.v1:shop:book")),
        (UPDATED, EventTrigger("graph.node.updated.v1:shop:book")),
        ('@trigger(event="shop.#")', EventTrigger("shop.#")),
        (BEFORE, WriteTrigger("v1:shop:book", "write")),
        (f"@trigger({HOURLY})", ScheduleTrigger("0 0 * * * *")),
        ('@trigger(schedule="0 0 9 ? * MON")', ScheduleTrigger("0 0 9 * * MON", None, None)),
        (f'@trigger({HOURLY}, node="edge")', ScheduleTrigger("0 0 * * * *", "edge", "schedule:a")),
        ("@template", None),
    ],
)
def test_a_trigger_reaches_the_automation(head, trigger):
    assert load(automation(head)).automations["shop.a"].trigger == trigger


def test_a_queue_holds_ten_unless_told_otherwise():
    assert load(automation("@template @mode(queued)")).automations["shop.a"].mode == Mode(
        "queued", 10
    )


@pytest.mark.parametrize(
    ("head", "code"),
    [
        ("", "trigger_missing"),
        (f"@template {CREATED}", "trigger_invalid"),
        ('@trigger(event="node.created")', "trigger_invalid"),
        (f'@trigger(event="x", {HOURLY})', "trigger_invalid"),
        ("@trigger(on=book.sold)", "trigger_invalid"),
        (f"@trigger({HOURLY}) @filter(row => true)", "trigger_invalid"),
        ('@trigger(event="node.created", concept="v1:shop:bok")', "signature_concept_unresolved"),
        ('@trigger(schedule="0 * * * *")', "trigger_schedule"),
        ('@trigger(schedule="61 * * * * *")', "trigger_schedule"),
        ('@trigger(event="x", node="agent")', "trigger_node_placement"),
        (f'@trigger({HOURLY}, node="cloud")', "trigger_node_placement"),
        (f'@trigger({HOURLY}, lease="x")', "trigger_node_placement"),
        ('@trigger(before="delete", concept="v1:shop:book")', "before_write_trigger"),
        ('@trigger(before="write")', "before_write_trigger"),
        ('@trigger(event="x", filter="a == 1")', "retired_filter_annotation"),
        (f"{CREATED} @filter(row => row.title)", "lower_not_boolean"),
        ("@template @mode(single, queued)", "mode_invalid"),
        ("@template @mode(restart, max=2)", "mode_invalid"),
        ("@template @mode(parallel, max=0)", "mode_invalid"),
        ("@template @journalRequired @journalOnWrite", "journal_conflict"),
        (f"{BEFORE} @journalRequired", "journal_conflict"),
        ("@template @loop(maxDepth=2, until=row => true)", "loop_not_event_triggered"),
        (f"{CREATED} @loop(maxDepth=2)", "loop_until_form"),
        (f"{CREATED} @loop(maxDepth=2, until=row => row.signed)", "loop_until_not_in_filter"),
        (
            f"{CREATED} @filter(row => !row.signed) @loop(maxDepth=17, until=r => r.signed)",
            "loop_max_depth_range",
        ),
    ],
)
def test_refused(head, code):
    assert codes(automation(head)) == [code]


def test_a_concept_of_a_bundle_that_is_not_installed_only_warns():
    head = '@trigger(event="node.created", concept="v1:later:order")'
    assert warnings(automation(head)) == ["signature_concept_unresolved"]


def test_a_lease_is_unique_in_its_bundle_and_stays_with_one_role():
    def placed(node, name="a"):
        return automation(f'@trigger({HOURLY}, node="{node}", lease="x")', name=name)

    def across(*sources):
        domains = {f"d{n}": {"automations.memql": source} for n, source in enumerate(sources)}
        return [refusal.code for refusal in check_domains(domains).refusals]

    assert across(placed("agent") + placed("agent", "b")) == ["trigger_node_placement"]
    assert across(placed("agent"), placed("edge")) == ["trigger_node_placement"]
    assert across(placed("agent"), placed("agent")) == []


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('n := logic reads()\nif row.copies > n { row.state = "listed" }', []),
        ("row.titel = 1", ["before_write_field"]),
        ("row.id = 1", ["before_write_field"]),
        ("row := 1", ["body_duplicate_name"]),
        (LIST, ["before_write_writes"]),
        ("logic indirect()", ["before_write_writes"]),
        ('publish "t" { }', ["before_write_writes"]),
        ("for x in [] { }", ["before_write_writes"]),
    ],
)
def test_a_before_write_body_only_reads_and_sets_fields(body, expected):
    logic = f"""logic reads {{ return query books() }}
        logic writes {{ return {LIST} }}
        logic indirect {{ return logic writes() }}"""
    assert codes(automation(BEFORE, body) + logic) == expected


def test_nothing_runs_before_a_write_to_a_mirror():
    source = automation('@trigger(before="write", concept="v1:shop:c")')
    assert codes(source + '@origin("erp") concept c { }') == ["before_write_on_mirror"]


@pytest.mark.parametrize(
    "source",
    [
        automation(CREATED, LIST),
        automation(UPDATED, "logic f()") + f"logic f {{ return {LIST} }}",
        automation(CREATED, "automation b()") + automation("@template", LIST, "b"),
        automation(CREATED, 'publish "a.b" { }') + automation('@trigger(event="a.*")', LIST, "b"),
        automation(f'{CREATED} @filter(row => row.state == "listed")', LIST),
        automation(f'{CREATED} @filter(row => row.state == "draft" || row.signed)', LIST),
        automation(
            f'{CREATED} @filter(row => row.state == "draft")', "mutation save(state: args.s)"
        ),
        automation(f'{CREATED} @filter(row => row.state == "draft")', LIST)
        + automation(BEFORE, 'row.state = "draft"', "b"),
    ],
)
def test_a_cycle_is_refused(source):
    assert codes(source) == ["loop_cycle"]


@pytest.mark.parametrize(
    "source",
    [
        automation(f"@disabled {CREATED}", LIST),
        automation(UPDATED, "mutation add()") + 'mutation book add { insert { title: "T" } }',
        automation(f'{CREATED} @filter(row => row.signed && row.state == "draft")', LIST),
        automation(f"{CREATED} @filter(row => args.firstVersion == true)", LIST),
        automation(f"{CREATED} @filter(row => !isListed(row))", LIST)
        + 'spec book isListed = b => b.state == "listed"',
        automation('@trigger(event="t") @filter(row => args.s == "a")', 'publish "t" { s: "b" }'),
        automation(
            f"{CREATED} @filter(b => b.copies != 0 && !b.signed)\n"
            "@loop(maxDepth=3, until=row => row.signed || row.copies == 0)",
            LIST,
        ),
    ],
)
def test_a_cycle_that_is_cut_or_permitted_loads(source):
    assert codes(source) == []


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("a.b.c", True),
        ("a.*.c", True),
        ("a.#", True),
        ("a.b.#.c", True),
        ("a.*", False),
        ("#.b", False),
    ],
)
def test_topic_patterns(pattern, matches):
    assert topic_matches(pattern, "a.b.c") is matches


def test_the_retired_schedule_annotation_is_not_also_called_a_missing_trigger():
    assert "trigger_missing" not in codes(automation(f"@schedule({HOURLY})"))
