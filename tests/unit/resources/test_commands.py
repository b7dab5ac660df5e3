import json

import pytest
import yaml
from typer.testing import CliRunner

from memql.cli.main import app
from memql.errors import Invalid, TooLarge


def memql(*arguments):
    return CliRunner().invoke(
        app, [str(argument) for argument in arguments], catch_exceptions=False
    )


@pytest.fixture
def books(tmp_path):
    (tmp_path / "old_books").mkdir()
    return tmp_path / "old_books"


def test_check_gives_each_concepts_data_state(request):
    result = memql("check", request.config.rootpath / "examples/shop", "--json")
    verdict = json.loads(result.stdout)
    assert (result.exit_code, verdict["refusals"]) == (0, [])
    states = {concept.pop("id"): list(concept.values()) for concept in verdict["concepts"]}
    assert states["v1:shop:product"] == ["mirror", "warehouse", []]
    assert states["v1:shop:price"] == ["origin", "memql", ["warehouse"]]
    assert states["v1:shop:restock"] == ["native", "memql", []]
    assert all(concept.startswith("v1:shop:") for concept in states)


def test_check_says_so_when_files_with_no_concept_pass(request):
    result = memql("check", request.config.rootpath / "examples/release/hello.yaml")
    assert (result.exit_code, result.output) == (0, "Nothing is refused.\n")


def test_check_points_at_the_mistake(books):
    (books / "a.memql").write_text("concept book {\n  title strnig\n}\n")
    result = memql("check", books)
    assert result.exit_code == 1
    assert f"{books}/a.memql:2:9: " in result.stderr
    assert " 2 |   title strnig\n   |         ^" in result.stderr
    [refusal] = json.loads(memql("check", books, "--json").stdout)["refusals"]
    assert (refusal["file"], refusal["line"], refusal["column"]) == ("a.memql", 2, 9)


def test_check_refuses_a_bad_resource_in_the_same_form(tmp_path):
    path = tmp_path / "fax.yaml"
    path.write_text(
        "apiVersion: memql.io/v1alpha1\nkind: Connector\nmetadata: {name: a}\nspec: {type: fax}"
    )
    result = memql("check", path, "--json")
    [refusal] = json.loads(result.stdout)["refusals"]
    assert (result.exit_code, refusal["code"], refusal["line"]) == (1, "connector_not_served", 4)
    assert f"error: {path}:4:1: " in memql("check", path).stderr


@pytest.mark.parametrize("comment", ["plain", "ends in a space ", "\ttab: {é} 🙂", "a\x85b\u2028c"])
def test_a_printed_bundle_holds_the_exact_source(books, tmp_path, comment):
    source = f"  // {comment}\nconcept book {{\n  title string\n}}\n\n"
    (books / "a.memql").write_text(source)
    printed = memql("bundle", books).stdout
    bundle = yaml.safe_load(printed)
    assert (bundle["metadata"]["name"], bundle["spec"]) == (
        "old-books",
        {"files": {"a.memql": source}},
    )
    (tmp_path / "bundle.yaml").write_text(printed)
    assert memql("check", tmp_path / "bundle.yaml").stdout == memql("check", books).stdout


def test_a_bundle_under_another_name_keeps_its_domain(books):
    (books / "a.memql").touch()
    bundle = json.loads(memql("bundle", books, "--name", "library", "--json").stdout)
    assert (bundle["metadata"]["name"], bundle["spec"]["domain"]) == ("library", "old_books")


def test_bundle_suggests_the_domain_inside_a_directory(books):
    (books / "a.memql").touch()
    with pytest.raises(Invalid, match=f"did you mean {books}"):
        memql("bundle", books.parent)


def test_bundle_says_what_kubernetes_would_turn_down(books):
    (books / "a.memql").write_text("// padding\n" * 25_000)
    assert "--server-side" in memql("bundle", books, "--json").stderr
    (books / "a.memql").write_text("// padding\n" * 100_000)
    with pytest.raises(TooLarge, match="ConfigMaps"):
        memql("bundle", books)
