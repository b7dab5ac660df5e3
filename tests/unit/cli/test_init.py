"""`memql init` writes a project that loads, and destroys nothing."""

import re

import pytest

from tests.harness import memql


async def states(folder):
    checked = await memql("check", folder, "--json")
    assert checked.code == 0, checked.out
    return {concept["id"]: concept["dataState"] for concept in checked.json["concepts"]}


async def test_it_loads_as_written_and_with_its_commented_lines_in_use(tmp_path):
    await memql("init", tmp_path, "--domain", "sales", "--connector", "erp")
    assert await states(tmp_path) == {"v1:sales:customer": "mirror", "v1:sales:task": "native"}

    for file, comment in (("erp.yaml", r"# (?![A-Z])"), ("sales/concepts.memql", "// (?=@)")):
        (tmp_path / file).write_text(re.sub(comment, "", (tmp_path / file).read_text()))

    assert await states(tmp_path) == {"v1:sales:customer": "mirror", "v1:sales:task": "origin"}


async def test_its_secret_is_new_private_and_untracked(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    await memql("init", tmp_path)
    await memql("init", tmp_path / "other")

    secret = tmp_path / "secret.yaml"
    assert secret.read_text() != (tmp_path / "other" / "secret.yaml").read_text()
    assert secret.stat().st_mode & 0o077 == 0
    assert (tmp_path / ".gitignore").read_text().split() == ["mine", ".memql/", "secret.yaml"]


async def test_it_writes_nothing_where_one_of_its_files_exists(tmp_path):
    (tmp_path / "crm.yaml").write_text("mine")

    refused = await memql("init", tmp_path, "--json")

    assert (refused.code, refused.json["code"]) == (1, "file_exists")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("crm.yaml", "mine")]


@pytest.mark.parametrize("option", ["--domain=../up", "--domain=platform", "--connector=shopify"])
async def test_a_name_that_would_not_load_is_refused(tmp_path, option):
    refused = await memql("init", tmp_path / "new", option, "--json")

    assert refused.json["code"] == "argument_invalid"
    assert list(tmp_path.iterdir()) == []
