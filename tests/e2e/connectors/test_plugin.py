"""examples/plugin, installed as its author's users would install it."""

import json
import subprocess
import sys

import pytest

from tests.harness import ROOT, eventually, memql

EXAMPLE = ROOT / "examples" / "plugin"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    target = tmp_path_factory.mktemp("site-packages")
    install = (sys.executable, "-m", "pip", "install", "--quiet", "--target", target, EXAMPLE)
    subprocess.run(install, check=True)
    return {"PYTHONPATH": str(target)}


async def test_the_name_is_served_only_once_its_package_is_installed(installed):
    before = await memql("check", EXAMPLE / "notes", "--json")
    after = await memql("check", EXAMPLE / "notes", "--json", env=installed)

    assert {refusal["code"] for refusal in before.json["refusals"]} == {"connector_not_served"}
    assert after.json["refusals"] == []


async def test_it_mirrors_one_folder_and_pushes_to_another(installed, spawn, tmp_path):
    memos, replies = tmp_path / "memo", tmp_path / "reply"
    memos.mkdir()
    replies.mkdir()
    (memos / "hello.json").write_text('{"text": "Hello"}')
    (memos / "broken.json").write_text("{")
    connector = tmp_path / "folder.yaml"
    written = (EXAMPLE / "folder.yaml").read_text()
    connector.write_text(written.replace("path: files", f"path: {tmp_path}"))
    engine = await spawn("dev", EXAMPLE / "notes", connector, env=installed)

    async def mirrored():
        return await engine.client.query("notes.memos")

    [memo] = await eventually(mirrored)
    await engine.client.mutation("notes.replyTo", memoId=memo["id"], text="Hi")
    await eventually((replies / "hello.json").exists)
    (memos / "hello.json").unlink()
    (memos / "later.json").write_text('{"text": "Later"}')
    await engine.cli("sync", "reconcile", "folder")

    assert memo["payload"] == {"text": "Hello"}
    assert json.loads((replies / "hello.json").read_text()) == {"text": "Hi"}
    assert [row["id"] for row in await mirrored()] == ["later"]
