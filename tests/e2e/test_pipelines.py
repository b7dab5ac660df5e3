"""Pipelines under `memql dev`, with real processes that are killed in the middle of a step."""

import asyncio
import os
import re
import shutil
import signal

import pytest
import yaml

from memql.language.instants import parse_instant
from tests.harness import ROOT, eventually
from tests.manual import blocks
from tests.unit.pipelines.support import (
    IMPORTS,
    Ci,
    codes,
    manifest,
    recipe,
    stage,
    statuses,
    wait_for,
)

IN_ORDER = """
  for stage in args.stages {
    for step in stage.steps {
      action executePipelineStep(stepKey: step.key)
    }
  }
"""


@pytest.fixture
def project(tmp_path):
    for folder in ("project/ci", "steps"):
        (tmp_path / folder).mkdir(parents=True)
    return tmp_path / "project"


@pytest.fixture
def dev(spawn, project, tmp_path):
    async def dev():
        env = {"TMPDIR": str(tmp_path / "steps")}
        return Ci(await spawn("dev", project, "--data", tmp_path / "data", env=env))

    return dev


def write(project, spec=(), **blocks):
    resources = (
        {
            "apiVersion": "memql.io/v1alpha1",
            "kind": "Pipeline",
            "metadata": {"name": name},
            "spec": dict(spec, pipeline=block),
        }
        for name, block in blocks.items()
    )
    (project / "pipelines.yaml").write_text(yaml.safe_dump_all(resources))


def held_in_its_second_stage(folder, name, **more):
    """Each step adds a line to the file `name`. The second then waits for the file `go`."""
    slow = f"echo slow >> {folder}/{name}; echo before; {wait_for(folder / 'go')}; echo after"
    return manifest(
        stage("build", quick=f"echo quick >> {folder}/{name}"),
        stage("test", slow={"run": f"{slow} | tee out", "artifacts": ["out"]}),
        stage("ship", last=f"echo last >> {folder}/{name}"),
        **more,
    )


async def in_mid_step(ci, pipeline):
    run = await ci.until(await ci.call("Start", pipeline=pipeline), lambda run: run["steps"])
    await eventually(lambda: ci.log(run, "test.slow"))
    return run


async def test_a_second_engine_adopts_the_steps_of_a_killed_one_unless_their_workflow_changed(
    dev, project, tmp_path
):
    def install(edited):
        source = recipe(IN_ORDER, "kept") + recipe(edited, "edited").removeprefix(IMPORTS)
        (project / "ci" / "automations.memql").write_text(source)

    install(IN_ORDER)
    write(
        project,
        shipped=held_in_its_second_stage(tmp_path, "shipped"),
        **{w: held_in_its_second_stage(tmp_path, w, workflow=w) for w in ("kept", "edited")},
    )
    first = await dev()
    shipped, kept, edited = [await in_mid_step(first, n) for n in ("shipped", "kept", "edited")]
    await first.app.kill()

    install(IN_ORDER + "  action reportPipelineProgress()\n")
    second = await dev()
    edited = await second.ended(edited)
    assert (edited["conclusion"], edited["refusals"][0]["code"]) == (
        "failure",
        "pipeline_definition_changed",
    )
    (tmp_path / "go").touch()
    for run in (shipped, kept):
        run = await second.ended(run)
        assert run["conclusion"] == "success"
        assert (tmp_path / run["pipeline"]).read_text() == "quick\nslow\nlast\n"
        assert await second.log(run, "test.slow") == "before\nafter\n"
        assert [artifact["path"] for artifact in run["steps"][1]["artifacts"]] == ["out"]
    assert (tmp_path / "edited").read_text() == "quick\nslow\n"
    assert list((tmp_path / "steps").glob("memql-step-*")) == []


async def test_a_step_that_was_lost_or_stopped_with_its_engine_is_not_run_again(
    dev, project, tmp_path
):
    write(project, **{n: held_in_its_second_stage(tmp_path, n) for n in ("lost", "stopped")})
    first = await dev()
    lost = await in_mid_step(first, "lost")
    await first.app.kill()
    [pid_file] = (tmp_path / "steps").glob("memql-step-*/pid")
    os.killpg(int(pid_file.read_text()), signal.SIGKILL)
    shutil.rmtree(pid_file.parent)

    second = await dev()
    assert list(codes(await second.ended(lost)).values()) == [
        *(None, "pipeline_execution_uncertain", "pipeline_stage_blocked")
    ]
    stopped = await in_mid_step(second, "stopped")
    await second.app.stop()
    assert list((tmp_path / "steps").glob("memql-step-*")) == []

    (tmp_path / "go").touch()
    stopped = await (await dev()).ended(stopped)
    assert stopped["conclusion"] == "cancelled"
    assert stopped["steps"][1]["message"] == "cancelled by the stop of memql dev"
    assert {(tmp_path / name).read_text() for name in ("lost", "stopped")} == {"quick\nslow\n"}


async def test_an_adopted_step_has_the_secret_masked_that_it_started_with(dev, project, tmp_path):
    says = {"run": f"echo before; {wait_for(tmp_path / 'go')}; echo $TOKEN", "secrets": ["TOKEN"]}
    block = manifest(stage("test", slow=says))
    write(project, {"secrets": {"TOKEN": {"name": "vault"}}}, p=block)
    vault = "{apiVersion: v1, kind: Secret, metadata: {name: vault}, stringData: {TOKEN: %s}}"
    (project / "vault.yaml").write_text(vault % "old-token")
    first = await dev()
    run = await in_mid_step(first, "p")
    await first.app.kill()

    (project / "vault.yaml").write_text(vault % "new-token")
    (tmp_path / "go").touch()
    second = await dev()
    assert await second.log(await second.ended(run), "test.slow") == "before\n***\n"


async def test_the_commands_follow_cancel_and_repeat_a_run(dev, project, tmp_path):
    skips_the_tests = recipe('  action executePipelineStep(stepKey: "ship.last")', "hasty")
    (project / "ci" / "automations.memql").write_text(skips_the_tests)
    write(
        project,
        p=held_in_its_second_stage(tmp_path, "ran"),
        hasty=held_in_its_second_stage(tmp_path, "hurried", workflow="hasty"),
    )
    shutil.copy(ROOT / "tests" / "e2e" / "cluster" / "checks.yaml", project)
    ci = await dev()
    cli = ci.app.cli

    checks = await cli("pipeline", "run", "checks", "--json")
    assert (checks.code, checks.json["conclusion"]) == (1, "failure")
    assert statuses(checks.json) == {
        "test.passes": "succeeded",
        "test.fails": "failed",
        "ship.blocked": "skipped",
        "tidy.sweep": "succeeded",
    }

    hasty = await cli("pipeline", "run", "hasty", "--json")
    assert (hasty.code, hasty.json["conclusion"]) == (1, "failure")
    assert list(statuses(hasty.json).values()) == ["skipped", "skipped", "succeeded"]

    run = await in_mid_step(ci, "p")
    following = asyncio.create_task(cli("pipeline", "logs", run["runId"], "--follow"))
    assert (await cli("pipeline", "cancel", run["runId"])).code == 0
    assert (await following).out == "test.slow | before\n"

    (tmp_path / "go").touch()
    again = await cli("pipeline", "rerun", run["runId"], "--failed-only")
    assert again.code == 0
    assert re.search(r"build.quick +skipped .*test.slow +succeeded .*: success", again.out, re.S)
    listed = (await cli("pipeline", "list", "p")).out.splitlines()[1:]
    assert [line.split()[4:6] for line in listed] == [["2", "success"], ["1", "cancelled"]]

    unknown = await cli("pipeline", "run", "hasti")
    assert (unknown.code, "did you mean `hasty`" in unknown.err) == (1, True)


async def test_the_manual_and_the_example_run_as_written(dev, project):
    resources, workflow = blocks("pipelines/pipelines.md", "yaml|memql")
    shutil.copytree(ROOT / "examples" / "pipeline", project, dirs_exist_ok=True)
    (project / "checks.yaml").write_text(resources)
    (project / "manual").mkdir()
    (project / "manual" / "automations.memql").write_text(workflow)
    ci = await dev()

    async def run(pipeline, **trigger):
        return await ci.ended(await ci.call("Start", pipeline=pipeline, **trigger))

    [first] = await ci.call("List", pipeline="checks")
    assert statuses(await ci.ended(first)) == {"test.unit": "succeeded", "test.lint": "succeeded"}
    assert list(statuses(await run("careful")).values()) == ["succeeded", "failed", "skipped"]
    site = await run("site", event="release", tag="v1.0.0")
    logged = await ci.app.cli("pipeline", "logs", site["runId"], "publish.upload")
    assert (site["conclusion"], logged.out) == ("success", "uploading v1.0.0 with ***\n")

    edited = resources.replace("    image:", "    workflow: backwards\n    image:")
    (project / "checks.yaml").write_text(edited + "  event: release\n")

    async def reopened():
        return (await ci.call("List", pipeline="checks"))[:-1]

    [second] = await eventually(reopened)
    unit, _, upload = (await ci.ended(second))["steps"]
    assert parse_instant(upload["finishedAt"]) <= parse_instant(unit["startedAt"])
