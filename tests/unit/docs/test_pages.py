"""The manual's links lead somewhere, and its examples are ones that the product accepts."""

import json
import re
import shutil

import jsonschema
import pytest
import yaml
from typer.testing import CliRunner

from memql.cli.main import app
from memql.resources.manifests import load
from tests.harness import ROOT, SHOP
from tests.manual import CLI, DOCS, blocks, command_lines, parse

MANUAL = sorted(DOCS.rglob("*.md"))
PAGES = [*MANUAL, *sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("examples/*/README.md"))]
VALUES = json.loads((ROOT / "charts/memql/values.schema.json").read_text())
WAREHOUSE = """
apiVersion: memql.io/v1alpha1
kind: Connector
metadata: {name: warehouse}
spec:
  type: http
  http:
    baseUrl: https://warehouse.example
    domains:
      - {concept: "v1:shop:product", list: {path: /products}}
      - {concept: "v1:shop:price", push: {path: /prices}}
"""


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


def links(page):
    found = re.findall(r'(?:\]\(|src=")([^)"\s]+)', prose(page))
    return [link for link in found if "://" not in link]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    plain = (re.sub(r"\]\(.*?\)|[^\w -]", "", heading) for heading in headings)
    return {heading.lower().replace(" ", "-") for heading in plain}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def check(*paths):
    done = CliRunner().invoke(app, ["check", *map(str, paths)])
    assert done.exit_code == 0 and done.stderr in ("", "Nothing is refused.\n"), done.stderr


@each(PAGES)
def test_its_links_resolve(page):
    assert [link for link in links(page) if not resolves(link, page)] == []


def test_the_readme_lists_every_page():
    listed = {ROOT / link for link in links(ROOT / "README.md")}
    assert [page for page in MANUAL if page not in listed] == []


def test_the_pages_that_the_source_and_the_chart_name_exist():
    files = [
        *ROOT.glob("charts/**/*.*"),
        *ROOT.glob("engine/**/*.py"),
        *ROOT.glob("operator/**/*.py"),
    ]
    named = {
        link for file in files for link in re.findall(r"docs/[\w/-]+\.md[#\w-]*", file.read_text())
    }
    assert named
    assert [link for link in named if not resolves(link, ROOT / "README.md")] == []


@each(PAGES)
def test_its_command_lines_parse(page):
    for script in blocks(page, "sh|console"):
        for line in command_lines(script):
            parse(line)


@each(PAGES)
def test_the_commands_and_options_in_its_prose_exist(page):
    for mention in re.findall(r"`memql ([a-z][^`]*)`", prose(page)):
        command, words = CLI, mention.split()
        while words and hasattr(command, "commands"):
            is_statement = words[0].startswith('"')
            command = command.commands["ask" if is_statement else words.pop(0)]
        options = {name for one in command.params for name in (*one.opts, *one.secondary_opts)}
        assert set(re.findall(r"--[\w-]+", mention)) <= options, mention


@each([page for page in PAGES if blocks(page, "memql")])
def test_its_source_loads(page, tmp_path):
    *declarations, automations = blocks(page, "memql")
    source = "\n".join([*declarations, automations])
    domain = tmp_path / (re.findall(r'"v1:(\w+):', source) or ["shop"])[0]
    domain.mkdir()
    if '"v1:shop:' in source:  # It builds on the shop example.
        shutil.copytree(SHOP / "shop", domain, dirs_exist_ok=True)
        shutil.copy(SHOP / "warehouse.yaml", tmp_path)
    elif '"warehouse"' in source:
        (tmp_path / "warehouse.yaml").write_text(WAREHOUSE)
    for name in re.findall(r'@templateFile\("(.*?)"', source):
        (domain / name).write_text(*blocks(page, "gotmpl"))
    (domain / "declarations.memql").write_text("\n".join(declarations))
    (domain / "automations.memql").write_text(automations)
    check(tmp_path)


@each([page for page in PAGES if blocks(page, "yaml")])
def test_its_yaml_loads(page, tmp_path):
    for block in blocks(page, "yaml"):
        kinds = {document.get("kind") for document in yaml.safe_load_all(block)}
        (file := tmp_path / "example.yaml").write_text(block)
        if kinds & {"Connector", "ApiKey"}:
            load([file])  # Their concepts and Secrets are not on the page.
        elif kinds & {"Bundle", "Pipeline"}:
            check(file)
        elif not any(kinds) and (values := yaml.safe_load(block)).keys() & VALUES["properties"]:
            jsonschema.validate(values, VALUES)
