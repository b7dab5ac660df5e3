import json

import pytest
from typer.testing import CliRunner

from memql.cli.main import app
from memql.errors import MemqlError


def run(*arguments, stdin=None):
    result = CliRunner().invoke(app, ["eval", *arguments], input=stdin, catch_exceptions=False)
    return json.loads(result.stdout)


@pytest.fixture
def bundle(tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop" / "all.memql").write_text(
        """
        concept book { title string  signed bool }
        trait isCheap = row => row.price < 5
        trait isNotDeleted = row => !row.gone
        logic half { args { n int! } return args.n / 2 }
        """
    )
    return f"--bundle={tmp_path / 'shop'}"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["-7 / 2"], -3),
        (["args.missing"], None),
        (["args.id", '--args={"id": 12345678901234567890}'], 12345678901234567890),
        (["now", "--now=2026-01-02T03:04:05Z"], "2026-01-02T03:04:05Z"),
        (["actor.isClusterOwner", '--actor={"role": "owner"}'], True),
        (['actor => actor.role == "admin"', '--actor={"role": "admin"}'], True),
        (["now", "--now=2026-01-02T05:04:05.120000000+02:00"], "2026-01-02T03:04:05.12Z"),
        (["row => row.title", '--row={"title": "Emma"}'], "Emma"),
        (["r => r.n * 2", '--row={"n": 2}'], 4),
        (["[row.id, row.n]", '--row={"id": "a", "payload": {"n": 1}}'], ["a", 1]),
    ],
)
def test_it_prints_the_value(arguments, expected):
    assert run(*arguments) == expected


def test_it_reads_standard_input():
    assert run("-", stdin="\ufeff1 +\r\n1\r\n") == 2


def test_it_uses_a_bundles_names(bundle):
    assert run("row => isCheap(row)", bundle, '--row={"price": 1}') is True
    assert run("logic half", bundle, '--args={"n": 7}') == 3.5


def test_a_bundles_name_wins_over_a_core_one_among_several_bundles(bundle, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "all.memql").write_text("concept note { }")
    bundles = bundle, f"--bundle={tmp_path / 'other'}"
    assert run("isNotDeleted(row)", *bundles, '--row={"gone": true}') is False


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("row.signed", False),
        ("row.title != nil ? row.signed : true", False),
        ("row.title", "Emma"),
        ('row.signed ? "signed" : row.title', "Emma"),
    ],
)
def test_a_field_is_a_condition_where_a_filter_could_have_it_as_one(bundle, body, expected):
    assert run(f"row => {body}", bundle, '--row={"title": "Emma", "signed": "yes"}') == expected


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["1", "--args={"], "--args: not valid JSON"),
        (["1", "--row=[]"], "--row takes a JSON object"),
        (["1", '--args={"n": NaN}'], "field n must be a finite number"),
        (["1", "--now=today"], "--now takes an RFC 3339 time"),
        (["1 +"], "expected an expression"),
        ([""], "expected an expression"),
        (["logic halve"], "did you mean `half`"),
        (["logic half"], "argument n is required"),
    ],
)
def test_bad_input_names_its_cause(bundle, arguments, said):
    with pytest.raises(MemqlError, match=said):
        run(*arguments, bundle)
