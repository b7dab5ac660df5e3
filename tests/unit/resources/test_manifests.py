import pytest

from memql.resources.manifests import load
from memql.resources.refusals import Refused

CONCEPT = "concept book {\n  title string\n}\n"
CONNECTOR = """\
apiVersion: memql.io/v1alpha1
kind: Connector
metadata: {name: crm}
spec:
  type: http
  http:
    baseUrl: http://127.0.0.1:1
"""
SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: crm}\n"
BUNDLE = "apiVersion: memql.io/v1alpha1\nkind: Bundle\nmetadata: {name: my-books}\n"


@pytest.fixture
def tree(tmp_path):
    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path

    return write


def refusals(*paths):
    with pytest.raises(Refused) as caught:
        load(paths)
    return caught.value.refusals


def test_a_directory_gives_its_domains_and_its_resources(tree):
    root = tree(
        {
            "memql.toml": "never read",
            "my-books/memql.toml": "",
            "my-books/concepts.memql": CONCEPT,
            "my-books/rare/namespace.pin": "rare",
            "my-books/_draft.memql": "skipped",
            "my-books/.#concepts.memql": "an editor's",
            "my-books/README.md": "not source",
            "crm.yaml": f"{CONNECTOR}---\n{SECRET}data: {{a: YQ==, b: YQ==}}\nstringData: {{b: b}}",
            "other.yml": "---\n---\napiVersion: fleet.cattle.io/v1\nkind: Bundle\n---\n- a list",
        }
    )
    found = load([root])
    assert found.bundles == {
        "my_books": {"concepts.memql": CONCEPT, "memql.toml": "", "rare/namespace.pin": "rare"}
    }
    assert found.connectors["crm"].http.base_url == "http://127.0.0.1:1"
    assert found.secrets == {"crm": {"a": "a", "b": "b"}}


def test_a_domain_carries_the_templates_that_it_names(tree):
    files = {"a.memql": '@templateFile("prompts/ask.tmpl")', "prompts/ask.tmpl": "Why?"}
    root = tree({**files, "prompts/unused.tmpl": "", "logo.png": b"\x89"})
    assert list(load([root]).bundles.values()) == [files]


def test_files_saved_on_windows_read_the_same(tree):
    def windows(text):
        return text.replace("\n", "\r\n").encode("utf-8-sig")

    found = load([tree({"books/a.memql": windows(CONCEPT), "crm.yaml": windows(CONNECTOR)})])
    assert found.bundles == {"books": {"a.memql": CONCEPT}}
    assert list(found.connectors) == ["crm"]


def test_a_bundle_joins_inline_files_and_config_maps_from_any_file(tree):
    config_map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: more}, data: {b.memql: two}}"
    root = tree(
        {
            "a.yaml": BUNDLE + "spec: {files: {a.memql: one}, configMaps: [more]}",
            "z.yaml": f"{{apiVersion: v1, kind: List, items: [{config_map}]}}",
        }
    )
    assert load([root]).bundles == {"my_books": {"a.memql": "one", "b.memql": "two"}}


def test_a_path_given_twice_is_read_once(tree):
    root = tree({"books/a.memql": CONCEPT, "crm.yaml": CONNECTOR})
    assert load([root, root / "books", root / "crm.yaml"]).bundles == load([root]).bundles


@pytest.mark.parametrize(
    ("text", "code", "line", "words"),
    [
        (
            CONNECTOR.replace("baseUrl", "baseURL"),
            "resource_invalid",
            7,
            "spec.http.baseURL: unknown field; did you mean baseUrl?",
        ),
        (CONNECTOR.replace("  type: http\n", ""), "resource_invalid", 4, "spec.type: this field"),
        (CONNECTOR.split("  http:")[0], "resource_invalid", 4, "needs a block named http"),
        (CONNECTOR + "paused: true", "resource_invalid", 8, "belong under spec"),
        (CONNECTOR.replace("v1alpha1", "v2"), "resource_invalid", 1, "use memql.io/v1alpha1"),
        (CONNECTOR.replace("Connector", "Conector"), "resource_invalid", 2, "use one of Bundle"),
        (CONNECTOR.replace("crm", "My_CRM"), "resource_invalid", 3, "name: use lower-case"),
        ("kind: Pipeline\nspec:\n  steps: [a]\n  steps: [b]", "yaml_invalid", 4, "given twice"),
        (CONNECTOR.replace("    base", "\tbase"), "yaml_invalid", 7, "not valid YAML"),
        (f"{CONNECTOR}---\n{CONNECTOR}  paused: true", "resource_duplicate", 11, "keep one"),
        (BUNDLE + "spec: {configMaps: [gone]}", "config_map_missing", 4, "ConfigMap gone"),
        (BUNDLE + "spec: {files: {a.mql: x}}", "bundle_empty", 4, "no .memql file"),
        (BUNDLE + "spec: {domain: identity}", "domain_reserved", 4, "set another"),
        (b"# caf\xe9", "file_unreadable", 0, "save it as UTF-8"),
    ],
)
def test_a_bad_resource_is_named_with_its_line_and_fix(tree, text, code, line, words):
    path = tree({"it.yaml": text}) / "it.yaml"
    [found] = refusals(path)
    assert (found.code, found.file, found.line) == (code, str(path), line)
    assert words in found.message


@pytest.mark.parametrize(
    "rest", ["stringData: {a: [hunter2]}", "data: {a: hunter2}", "stringData: {a: 'hunter2}"]
)
def test_an_error_about_a_secret_does_not_show_it(tree, rest):
    assert "hunter2" not in repr(refusals(tree({"it.yaml": SECRET + rest})))


def test_a_path_with_nothing_to_read_is_refused(tree):
    root = tree({"empty/notes.txt": "", "books/a.memql": CONCEPT})
    missing, empty, single = refusals(root / "nowhere", root / "empty", root / "books/a.memql")
    assert "no such file" in missing.message
    assert "found no .memql file" in empty.message
    assert f"give its directory, {root / 'books'}" in single.message


def test_two_different_sources_for_one_domain_are_refused(tree):
    root = tree({"my_books/a.memql": CONCEPT, "b.yaml": BUNDLE + "spec: {files: {a.memql: x}}"})
    assert [found.code for found in refusals(root)] == ["domain_claimed"]
