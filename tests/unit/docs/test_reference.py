"""The reference lists what the source has, and nothing else."""

import ast
import fnmatch
import functools
import importlib
import itertools
import re

import pytest
import yaml
from pydantic_settings import BaseSettings

from memql.api.metrics import GAUGES
from tests.harness import ROOT
from tests.manual import CLI, DOCS

SOURCES = {
    file: file.read_text(encoding="utf-8")
    for root in ("engine", "operator")
    for file in (ROOT / root).rglob("*.py")
}
CODE = re.compile(r"[a-z]+(_[a-z]+)+")
TAKE_A_CODE = {
    *("MemqlError", "Invalid", "TooLarge", "Unauthenticated", "Forbidden", "NotFound", "Conflict"),
    *("MirrorWriteRefused", "Unavailable", "Halt", "Pending", "Uncertain", "ManifestRefused"),
    *("Refusal", "refusal", "refuse", "warn", "Mistake"),
}


def page(name):
    return (DOCS / name).read_text(encoding="utf-8")


def first_cells(name):
    return "\n".join(re.findall(r"(?m)^\| ([^|]*)", page(name)))


def nodes(kind):
    return [node for node in every_node() if isinstance(node, kind)]


@functools.cache
def every_node():
    return [node for text in SOURCES.values() for node in ast.walk(ast.parse(text))]


def test_the_settings_and_their_numeric_defaults():
    for file, text in SOURCES.items():
        if "(BaseSettings)" in text:
            importlib.import_module(".".join(file.relative_to(ROOT).with_suffix("").parts[1:]))
    defaults = {
        prefix + name.upper(): field.default
        for group in BaseSettings.__subclasses__()
        if (prefix := group.model_config["env_prefix"]).startswith("MEMQL_")
        for name, field in group.model_fields.items()
    }
    assert set(re.findall(r"MEMQL_\w+", first_cells("reference/settings.md"))) == set(defaults)
    stated = re.findall(r"(?m)^\| `(\w+)` \| (\d+) \|", page("reference/settings.md"))
    assert {name: int(value) for name, value in stated} == {n: defaults[n] for n, _ in stated}


def test_the_metrics():
    declared = r'(?:Counter|Gauge|Histogram)\(\s*"(memql_\w+)"'
    metrics = {*re.findall(declared, "".join(SOURCES.values())), *(f"memql_{g}" for g in GAUGES)}
    assert set(re.findall(r"memql_\w+", first_cells("reference/metrics.md"))) == metrics


def test_the_commands():
    assert set(re.findall(r"`(\w+)`", first_cells("reference/cli.md"))) == set(CLI.commands)


@pytest.mark.parametrize("crd", sorted(ROOT.glob("crds/*.yaml")), ids=lambda file: file.stem)
def test_every_field_of_a_resource_is_on_its_page(crd):
    spec = yaml.safe_load(crd.read_text())["spec"]
    schema = spec["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    fields = {*schema["spec"]["properties"], *schema["status"]["properties"]}
    words = set(
        re.findall(
            r"[`\[](?:status\.)?(\w+)", page(f"resources/{spec['names']['kind'].lower()}.md")
        )
    )
    assert fields - words - {"conditions", "observedGeneration"} == set()


def listed_codes():
    """With `a_{b, c}` written out."""
    codes = set()
    for span in re.findall(r"`([a-z_*{}, ]+)`", page("reference/errors.md").partition("\n## ")[2]):
        choices = (part.split(", ") for part in re.split("[{}]", span))
        codes |= set(map("".join, itertools.product(*choices)))
    return {code for code in codes if CODE.fullmatch(code.replace("*", "x"))}


def codes_given_to(call):
    name = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
    given = [keyword.value for keyword in call.keywords if keyword.arg == "code"]
    given += call.args[:3] if name in TAKE_A_CODE else []
    texts = (str(node.value) for node in given if isinstance(node, ast.Constant))
    return list(filter(CODE.fullmatch, texts))[:1]


def test_every_code_that_the_source_spells_out_is_listed():
    listed = listed_codes()
    raised = {code for call in nodes(ast.Call) for code in codes_given_to(call)}
    assert len(raised) > 300
    unlisted = [
        code for code in raised - listed if not any(fnmatch.fnmatch(code, each) for each in listed)
    ]
    assert sorted(unlisted) == []


def test_every_listed_code_is_in_the_source():
    """Whole, or as a text and an f-string around it, as in `f"{kind}_unknown"`."""
    texts = {node.value for node in nodes(ast.Constant) if isinstance(node.value, str)}
    texts |= {
        word
        for file in (*ROOT.glob("engine/memql/**/*.sql"), *ROOT.glob("dsl/**/*.memql"))
        for word in re.findall(r"""['"](\w+)['"]""", file.read_text())
    }
    frames = {
        "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in node.values)
        for node in nodes(ast.JoinedStr)
    }
    words = [text for text in texts if re.fullmatch("[a-z_]+", text)]
    frames |= {word + "{}" for word in words if word.endswith("_")}
    spelled = texts | {
        frame.format(word)
        for frame in frames
        if re.fullmatch(r"[a-z_]*\{\}[a-z_]*", frame)
        for word in words
    }
    assert sorted(code for code in listed_codes() - spelled if "*" not in code) == []
