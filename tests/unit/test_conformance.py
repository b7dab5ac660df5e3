"""The reference implementation's public cases, read in place from beside the checkout."""

import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from memql.cli.main import app
from memql.core import core_domains
from memql.language.checker import check

CORPUS = Path(__file__).parents[3] / "shared" / "conformance"
NOW = "2026-01-02T03:04:05Z"
STAND_INS = {
    "cluster": {"concepts.memql": "concept node { nodeType string }"},
    "forge": {"concepts.memql": "concept request { title string }"},
}

pytestmark = pytest.mark.skipif(not CORPUS.is_dir(), reason=f"there is no {CORPUS}")


def cases():
    """All but those that stub a call inside an expression, which no program may hold."""
    for listing in sorted(CORPUS.rglob("expect.json")):
        directory = listing.parent.relative_to(CORPUS).as_posix()
        for number, case in enumerate(json.loads(listing.read_text())["cases"], 1):
            domain = f"{re.sub('[^a-z0-9]+', '_', directory.lower())}_{number}"
            if "calls" not in case:
                yield pytest.param(listing.parent, domain, case, id=f"{domain}-{case['file']}")


def mounted(directory, case):
    source = (directory / case["file"]).read_text()
    files = {
        file.name: file.read_text()
        for file in directory.iterdir()
        if file.name == "fixture.memql"
        or (file.is_file() and file.suffix not in (".memql", ".json"))
    }
    files["memql.toml"] = 'memql = "1.0"\nedition = "2026"\n'
    if case["verdict"] == "lower":
        args = " ".join(
            f"{name} any" for name in sorted(set(re.findall(r"args\.\??(\w+)", source)))
        )
        head = f"@actor @public query {case['concept']} lowered"
        files["case.memql"] = f"{head} {{\nargs {{ {args} }}\nfilter {source}\n}}"
    elif case["verdict"] != "evaluate" or "call" in case:
        is_automation = re.search("^automation ", source, re.MULTILINE)
        files[case.get("mount", "automations.memql" if is_automation else "case.memql")] = source
    return files, source


def evaluate(bundle, files, source, case):
    bundle.mkdir()
    for name, text in files.items():
        (bundle / name).write_text(text)
    options = [
        f"--{key}={json.dumps(case[key])}" for key in ("row", "args", "actor") if key in case
    ]
    result = CliRunner().invoke(
        app,
        ["eval", "-", f"--bundle={bundle}", f"--now={NOW}", *options],
        input=f"logic {case['call']}" if "call" in case else source,
        catch_exceptions=False,
    )
    return json.loads(result.stdout, parse_int=float)


@pytest.mark.parametrize(("directory", "domain", "case"), list(cases()))
def test_we_agree_with_the_reference(directory, domain, case, tmp_path):
    files, source = mounted(directory, case)
    if case["verdict"] == "evaluate":
        # Compared as text, since Python holds that true equals 1.
        expected = json.loads(json.dumps(case.get("expect")), parse_int=float)
        if case.get("position", directory.name).endswith("Condition") and "call" not in case:
            source = f"({source}) ? true : false"
        actual = evaluate(tmp_path / domain, files, source, case)
        assert json.dumps(actual, sort_keys=True) == json.dumps(expected, sort_keys=True)
        return

    checked = check({**STAND_INS, domain: files}, core=core_domains(), connectors=())
    if case["verdict"].startswith("refuse"):
        assert {refusal.domain for refusal in checked.refusals} == {domain}
        if "code" in case:
            assert case["code"] in [refusal.code for refusal in checked.refusals]
        return

    assert checked.refusals == []
