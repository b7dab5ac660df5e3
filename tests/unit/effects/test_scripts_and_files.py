import os
import subprocess

import pytest

from tests.harness import eventually
from tests.unit.effects.support import effects, everything_stored, raises

OK = """echo '{"ok":true,"capability":"t","changed":true,"result":"done","error":null}'"""


@pytest.fixture
def scripted(engine, tmp_path):
    """Gives an engine whose one script, `it`, has that body."""

    async def scripted(body, **options):
        script = tmp_path / "it"
        script.write_text(f"#!/bin/sh\n{body}\n")
        script.chmod(0o700)
        options["env"] = {"OUT": str(tmp_path)}
        return await engine(scripts={"it": {"path": str(script), **options}})

    return scripted


def run(app, script="it", **params):
    return app.client.automation("t.runScript", script=script, params=params)


def has_ended(pid_file):
    listed = subprocess.run(["ps", "-o", "stat=", "-p", pid_file.read_text().strip()], stdout=-1)
    return listed.stdout.strip()[:1] in (b"", b"Z")


async def test_a_script_gets_its_parameters_as_data_and_a_clean_environment(scripted, tmp_path):
    app = await scripted(
        """env >"$OUT/env"; printf '{"ok":true,"result":["%s",%s]}' "$*" "$(cat)\""""
    )
    text = "$(touch x); '\" --force"
    assert await run(app, name=text) == ["--params-stdin", {"name": text}]
    names = {line.split("=")[0] for line in (tmp_path / "env").read_text().splitlines()}
    assert names - {"PWD", "SHLVL", "_"} == {
        "PATH",
        "LANG",
        "HOME",
        "TMPDIR",
        "OUT",
        "MEMQL_OPERATION",
    }


async def test_only_a_listed_name_runs(scripted, tmp_path):
    app = await scripted(OK)
    for name in (str(tmp_path / "it"), "it --now", "true"):
        with raises("script_unknown"):
            await run(app, name)
    assert await run(app, unread="x" * 500_000) == "done"


async def test_a_failure_that_it_reports_is_known_and_hides_its_secrets(scripted):
    reply = '{"ok":false,"error":{"code":4,"message":"%s was refused"}}'
    app = await scripted(f"printf '{reply}' $KEY; exit 4", secrets={"KEY": "hunter2"})
    with raises("script_failed", "<redacted> was refused"):
        await run(app)
    assert (await effects(app))[0]["status"] == "failed"
    assert "hunter2" not in await everything_stored(app.db)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("echo out of disk >&2; exit 1", "its log ends: out of disk"),
        (f"{OK}; exit 3", "status 3"),
        ("yes", "over 1 MiB"),
    ],
)
async def test_any_other_ending_is_uncertain(scripted, body, cause):
    app = await scripted(body)
    with raises("effect_uncertain", cause):
        await run(app)


async def test_the_deadline_kills_the_whole_process_group(scripted, tmp_path):
    app = await scripted('sleep 600 & echo $! >"$OUT/child"; wait', seconds=1)
    with raises("effect_uncertain", "within 1 s"):
        await run(app)
    await eventually(lambda: has_ended(tmp_path / "child"))


async def test_a_child_that_it_leaves_behind_neither_survives_nor_holds_it_up(scripted, tmp_path):
    app = await scripted(f'sleep 600 & echo $! >"$OUT/child"; {OK}')
    assert await run(app) == "done"
    await eventually(lambda: has_ended(tmp_path / "child"))


async def test_a_script_that_cannot_start_is_a_known_failure(scripted, tmp_path):
    app = await scripted(OK)
    (tmp_path / "it").chmod(0o600)
    with raises("script_unavailable", "check its mode"):
        await run(app)


async def test_files_are_read_from_their_folder_alone(engine, tmp_path):
    folder, outside = tmp_path / "open", tmp_path / "open-not"
    folder.mkdir()
    outside.write_text("private")
    (folder / "note").write_bytes("\ufeffé\r\n".encode())
    (folder / "image").write_bytes(b"\xff\xd8")
    (folder / "big").write_text("x" * (2 << 20))
    (folder / "link").symlink_to(outside)
    os.mkfifo(folder / "pipe")
    app = await engine(files=folder)
    assert await app.client.automation("t.readText", path="note") == "é\n"
    for path, code in {
        "../open-not": "file_outside_folder",
        str(outside): "file_outside_folder",
        "link": "file_outside_folder",
        "none": "file_unreadable",
        "pipe": "file_unreadable",
        "x" * 5000: "file_unreadable",
        "image": "file_not_text",
        "big": "file_too_large",
    }.items():
        with raises(code):
            await app.client.automation("t.readText", path=path)
