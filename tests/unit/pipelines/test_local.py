"""Steps as local processes: what they see, what they leave, and how they are ended."""

import fcntl
import hashlib

import pytest

from memql.errors import MemqlError
from memql.pipelines import collecting, logs
from tests.harness import eventually
from tests.unit.pipelines.support import codes, manifest, stage, wait_for

KEY = "-----BEGIN KEY-----\nc2VjcmV0LWxpbmU\nabcd\n-----END KEY-----\n"
SECRETS = {"vault": {"TOKEN": "s3cr3t/token", "pem": KEY, "OTHER": "not-for-this-step"}}
ALLOWED = {"TOKEN": {"name": "vault"}, "OTHER": {"name": "vault"}}
ALLOWED["KEY"] = {"name": "vault", "key": "pem"}


def is_held(path):
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


async def test_a_step_sees_only_its_own_variables_and_directory(start_ci, tmp_path, monkeypatch):
    monkeypatch.setenv("MEMQL_DATABASE_URL", "postgresql://the-engine-s-own")
    ci = await start_ci(secrets=SECRETS)
    leaves = "touch left; mkdir -p deep/er; chmod 0 deep"
    looks = {"run": "ls -A; env | cut -d= -f1", "secrets": ["TOKEN"]}
    run = await ci.run(
        manifest(stage("a", leaves=leaves), stage("b", looks=looks)), secrets=ALLOWED
    )

    own = "PIPELINE RUN_ID ATTEMPT STEP REPOSITORY SHA EVENT MODE VERSION"
    expected = {
        "CI",
        "HOME",
        "LANG",
        "PATH",
        "TMPDIR",
        "TOKEN",
        *(f"MEMQL_{n}" for n in own.split()),
    }
    assert set((await ci.log(run, "b.looks")).split()) - {"PWD", "OLDPWD", "SHLVL", "_"} == expected
    assert list((tmp_path / "steps").iterdir()) == []


async def test_secrets_are_masked_however_the_output_is_cut(start_ci, tmp_path):
    ci = await start_ci(secrets=SECRETS)
    halves = f"echo first; printf s3cr3; {wait_for(tmp_path / 'go')}; echo t/token"
    long_line = 'i=0; while [ $i -lt 60000 ]; do printf "é$TOKEN"; i=$((i+1)); done'
    commands = {"halves": halves, "long": long_line, "key": r'echo "$KEY"; printf "a\000\377"'}
    steps = {name: {"run": run, "secrets": ["TOKEN", "KEY"]} for name, run in commands.items()}
    await ci.declare(manifest(stage("a", **steps)), secrets=ALLOWED)
    run = await ci.until(await ci.start(), lambda run: run["steps"])
    assert await eventually(lambda: ci.log(run, "a.halves")) == "first\n"
    (tmp_path / "go").touch()
    await ci.ended(run)

    assert await ci.log(run, "a.halves") == "first\n***\n"
    assert await ci.log(run, "a.long") == "é***" * 60000
    assert await ci.log(run, "a.key") == "***\n" * 4 + "\na" + "\N{REPLACEMENT CHARACTER}" * 2


async def test_secrets_are_masked_in_base64_and_where_they_overlap(start_ci):
    long = hashlib.sha512(b"wraps over three lines").hexdigest()
    ci = await start_ci(secrets={"vault": {"A": "s3cr3t/token", "B": "token&more", "C": long}})
    commands = {
        "overlap": "echo s3cr3t/token\\&more",
        "exact": 'printf %s "$A" | base64',
        "inside": 'for user in "" u: us: usr:; do echo "$user$A" | base64; done',
        "wrapped": 'echo "$C" | base64',
    }
    steps = {name: {"run": run, "secrets": list("ABC")} for name, run in commands.items()}
    run = await ci.run(
        manifest(stage("a", **steps)), secrets={name: {"name": "vault"} for name in "ABC"}
    )
    assert [(await ci.log(run, f"a.{name}")).split() for name in commands] == [
        ["***"],
        ["***"],
        ["***Cg==", "dTp***4K", "dXM6***Cg==", "dXNyOn***go="],
        ["***", "***", "***EK"],
    ]


async def test_a_secret_that_is_missing_or_no_longer_allowed_fails_its_step(start_ci, tmp_path):
    ci = await start_ci(secrets=SECRETS)
    asks = {name.lower(): {"run": "true", "secrets": [name]} for name in ("TOKEN", "GONE")}
    block = manifest(stage("a", waits=wait_for(tmp_path / "go")), stage("b", **asks))
    gone = {"GONE": {"name": "vault"}}
    await ci.declare(block, secrets=ALLOWED | gone)
    run = await ci.start()
    await ci.declare(block, secrets=gone)
    (tmp_path / "go").touch()
    assert list(codes(await ci.ended(run)).values()) == [
        *(None, "pipeline_secret_not_allowed", "pipeline_secret_missing")
    ]


async def test_a_log_stops_at_its_cap_and_the_step_goes_on(ci, monkeypatch):
    monkeypatch.setattr(logs, "MAX_BYTES", 1000)
    run = await ci.run(manifest(stage("a", b="yes | head -c 3000000")))
    log = await ci.log(run, "a.b")
    assert run["conclusion"] == "success"
    assert log.endswith(logs.CAPPED) and len(log) < 300_000


async def test_nothing_that_a_step_started_outlives_it(ci, tmp_path):
    def leaves_a_holder(name):
        lock = tmp_path / name
        return f"flock {lock} sh -c 'touch {lock}.held; sleep 600' & {wait_for(f'{lock}.held')}"

    slow = {"run": f"{leaves_a_holder('slow')}; trap '' TERM; sleep 600", "timeout": "1s"}
    steps = {"slow": slow, "quick": leaves_a_holder("quick"), "group": "trap '' TERM; kill 0"}
    run = await ci.run(manifest(stage("a", **steps, first="false; echo reached")))
    assert list(codes(run).values()) == [
        "pipeline_step_timeout",
        None,
        None,
        "pipeline_step_failed",
    ]
    await eventually(lambda: not (is_held(tmp_path / "slow") or is_held(tmp_path / "quick")))


async def test_artifacts_are_kept_from_a_failure_too_and_a_missing_one_fails_a_pass(ci):
    run = await ci.run(
        manifest(
            stage(
                "a",
                fails={"run": "echo report > r.xml; false", "artifacts": ["*.xml", "absent"]},
                forgets={"run": "true", "artifacts": ["absent"]},
                reaches={"run": "ln -s ../log out", "artifacts": ["out"]},
            )
        )
    )
    assert list(codes(run).values()) == [
        *("pipeline_step_failed", "pipeline_artifact_missing", "pipeline_artifact_invalid")
    ]
    [kept], [note] = run["steps"][0]["artifacts"], run["steps"][0]["notes"]
    assert (kept["path"], kept["sha256"]) == ("r.xml", hashlib.sha256(b"report\n").hexdigest())
    assert [chunk async for chunk in ci.client.artifact(kept["id"])] == [b"report\n"]
    assert note["code"] == "pipeline_artifact_missing"


@pytest.fixture
def workspace(tmp_path):
    for name in ("work/dist/a.whl", "work/dist/deep/b.whl", "work/.git/config", "outside/key"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path / "work"


def test_a_directory_is_collected_whole_with_the_links_that_stay_inside(workspace):
    (workspace / "latest").symlink_to("dist/a.whl")
    (workspace / "venv").symlink_to("../outside")
    files, unmatched = collecting.collect(workspace, ["dist", "latest", "**/*.whl", "**/config"])
    assert (list(files), unmatched) == (["dist/a.whl", "dist/deep/b.whl", "latest"], ["**/config"])


@pytest.mark.parametrize("pattern", ["dist", "dist/out/key", "dist/out/*", "**"])
def test_a_link_out_of_the_workspace_is_refused(workspace, pattern):
    (workspace / "dist" / "out").symlink_to("../../outside")
    with pytest.raises(MemqlError, match="leads out of the workspace"):
        collecting.collect(workspace, [pattern])


def test_a_path_that_the_system_will_not_look_up_is_refused(workspace):
    with pytest.raises(MemqlError, match="cannot read the artifact"):
        collecting.collect(workspace, ["x" * 300])


def test_too_many_files_are_refused(workspace, monkeypatch):
    monkeypatch.setattr(collecting, "MAX_FILES", 1)
    with pytest.raises(MemqlError, match="one archive"):
        collecting.collect(workspace, ["dist"])
