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
        "trait isCheap = row => row.price < 5\nlogic half { args { n int! } return args.n / 2 }"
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
        (["row => row.flag"], False),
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
