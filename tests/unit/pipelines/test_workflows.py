"""The shipped workflows, a bundle's own, and what the host allows neither of them."""

import pytest

from memql.errors import MemqlError
from memql.pipelines.github.checks import Checks
from memql.pipelines.notifications.delivery import Notifier
from memql.pipelines.steps import Outcome
from tests.harness import eventually
from tests.unit.pipelines.support import IMPORTS, codes, manifest, recipe, stage, statuses, wait_for

TWO_STAGES = (stage("test", unit="exit 1"), stage("ship", deploy="true"))
TEAM = {"team": {"secretRef": {"name": "chat"}}}
TELL = {"name": "tell", "channel": "team", "links": [{"label": "Site", "url": "https://a.test"}]}


@pytest.fixture
def notices(monkeypatch):
    sent = []

    async def notify(_, run, step, notice):
        sent.append(notice)
        return Outcome(status="succeeded")

    monkeypatch.setattr(Notifier, "notify", notify)
    return sent


async def test_steps_overlap_stages_do_not_and_a_failure_blocks_what_follows(ci, tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    run = await ci.run(
        manifest(
            stage("build", a=f"touch {a}; {wait_for(b)}", b=f"{wait_for(a)}; touch {b}"),
            stage("test", passes=f"test -e {b}", fails="exit 3"),
            stage("ship", blocked="true"),
            stage("tidy", sweep="true") | {"runAfterFailure": True},
            stage("later", blocked="true"),
        )
    )
    assert run["conclusion"] == "failure"
    assert list(statuses(run).values()) == [
        *("succeeded", "succeeded", "succeeded", "failed", "skipped", "succeeded", "skipped")
    ]
    failed, blocked = run["steps"][3], run["steps"][6]
    assert failed["exitCode"] == 3
    assert (blocked["code"], blocked["message"]) == (
        "pipeline_stage_blocked",
        "the stage test failed",
    )


async def test_the_graph_starts_a_stage_once_its_own_needs_are_met(ci, tmp_path):
    linted, published, built = (tmp_path / name for name in ("linted", "published", "built"))
    run = await ci.run(
        manifest(
            stage("build", slow=f"{wait_for(published)}; touch {built}"),
            stage("lint", quick=f"touch {linted}"),
            stage("docs", ["lint"], publish=f"test -e {linted}; touch {published}"),
            stage("test", ["build", "docs"], fails=f"test -e {built}; exit 7"),
            stage("pack", ["test"], blocked="true"),
            stage("ship", ["pack"], blocked="true"),
            stage("scan", ["build"], unrelated="true"),
            workflow="runPipelineGraph",
        )
    )
    assert list(statuses(run).values()) == [
        *("succeeded", "succeeded", "succeeded", "failed", "skipped", "skipped", "succeeded")
    ]
    assert run["steps"][3]["exitCode"] == 7


@pytest.mark.parametrize("reach", [1, 64], ids=["a chain", "each needs all before it"])
async def test_the_graph_has_room_for_the_most_stages(ci, reach):
    names = [f"s{number}" for number in range(64)]
    stages = [stage(name, names[:index][-reach:], x="false") for index, name in enumerate(names)]
    run = await ci.run(manifest(*stages, workflow="runPipelineGraph"))
    assert run["refusals"] == []
    assert list(statuses(run).values()) == ["failed"] + ["skipped"] * 63


async def test_a_stage_that_needs_a_notification_does_not_send_it_early(notices, ci, tmp_path):
    fails_late = stage("test", unit=f"{wait_for(tmp_path / 'linted')}; false")
    lint, ship = stage("lint", all=f"touch {tmp_path}/linted"), stage("ship", ["tell"], go="true")
    block = manifest(fails_late, lint, TELL, ship, workflow="runPipelineGraph")
    run = await ci.run(block, channels=TEAM)
    assert [notice["outcome"] for notice in notices] == ["failed"]
    assert statuses(run)["ship.go"] == "skipped"


async def test_an_event_selects_stages_and_decides_mode_and_version(ci):
    said = 'echo "$MEMQL_EVENT $MEMQL_MODE $MEMQL_VERSION"'
    await ci.declare(manifest(stage("ship", say=said) | {"on": ["full"]}))
    sha = "a" * 40
    push = await ci.ended(await ci.start(sha=sha))
    release = await ci.ended(await ci.start(event="release", sha=sha, tag="v2"))
    review = await ci.ended(await ci.start(event="pull_request", sha=sha))
    assert await ci.log(push, "ship.say") == f"push full {sha}\n"
    assert await ci.log(release, "ship.say") == "release full v2\n"
    assert (review["mode"], review["steps"], review["conclusion"]) == ("affected", [], "success")


async def test_a_bundle_can_decide_the_version(start_ci):
    ci = await start_ci("""
        @template
        automation short {
          args { eventName string! }
          return "0-" + args.eventName
        }
    """)
    run = await ci.run(manifest(stage("a", b="true")), templates={"version": "t.short"})
    assert run["version"] == "0-push"


SKIP = 'builtin pipelineSkipStep(stepKey: "test.unit", code: "{}", reason: "no need")'
BLOCK = SKIP.format("pipeline_stage_blocked")
TEST = 'action executePipelineStep(stepKey: "test.unit")'
SHIP = 'action executePipelineStep(stepKey: "ship.deploy")'


@pytest.mark.parametrize(
    ("body", "code", "said"),
    [
        (f'{SHIP}\nreturn "success"', "pipeline_step_not_run", None),
        (f"{BLOCK}\n{SHIP}", "pipeline_stage_blocked", None),
        (SKIP.format("pipeline_not_affected"), "pipeline_executor_error", "may skip a step only"),
        (f"{TEST}\n{BLOCK}\n{SHIP}", "pipeline_step_failed", None),
        (SHIP.replace("ship.", "other."), "pipeline_executor_error", "has no step 'other.deploy'"),
    ],
)
async def test_no_workflow_makes_a_run_succeed_without_its_tests(start_ci, body, code, said):
    ci = await start_ci(recipe(body))
    run = await ci.run(manifest(*TWO_STAGES, workflow="mine"))
    assert (run["conclusion"], codes(run)["test.unit"]) == ("failure", code)
    assert [said in refusal["message"] for refusal in run["refusals"]] == [True] * bool(said)


async def test_a_workflow_that_fails_after_every_step_passed_fails_the_run(start_ci):
    ci = await start_ci(recipe(f'{SHIP}\nreturn error("on purpose")'))
    run = await ci.run(manifest(TWO_STAGES[1], workflow="mine"))
    assert (run["conclusion"], statuses(run)) == ("failure", {"ship.deploy": "succeeded"})


async def test_a_step_that_is_asked_for_many_times_runs_once(start_ci, tmp_path):
    ci = await start_ci(recipe(f"for n in [1, 2, 3, 4] parallel(4) {{\n{SHIP}\n}}\n{SHIP}"))
    run = await ci.run(manifest(stage("ship", deploy=f"echo x >> {tmp_path}/n"), workflow="mine"))
    assert run["conclusion"] == "success"
    assert (tmp_path / "n").read_text() == "x\n"


async def test_a_bundle_can_wrap_the_capability_in_an_action_of_its_own(start_ci):
    wrapper = """
        action go {
          args { key string! }
          capability executeStep(stepKey: args.key)
        }
    """
    use = "use capabilities.integration.pipelines.{ executeStep }"
    ci = await start_ci(use + recipe('action go(key: "ship.deploy")') + wrapper)
    assert (await ci.run(manifest(TWO_STAGES[1], workflow="mine")))["conclusion"] == "success"


async def test_a_workflow_needs_no_import_for_its_operations(start_ci):
    ci = await start_ci(recipe(f"{BLOCK}\n{SHIP}").removeprefix(IMPORTS))
    run = await ci.run(manifest(*TWO_STAGES, workflow="mine"))
    assert list(statuses(run).values()) == ["skipped", "succeeded"]


async def test_an_edit_does_not_reach_a_run_that_has_begun(start_ci, tmp_path):
    ci = await start_ci(recipe(f"{TEST}\n{SHIP}"))
    waits = stage("test", unit=wait_for(tmp_path / "go"))
    await ci.declare(manifest(waits, TWO_STAGES[1], workflow="mine"))
    run = await ci.until(await ci.start(), lambda run: run["steps"])
    await ci.app.apply(recipe(TEST))
    (tmp_path / "go").touch()
    assert (await ci.ended(run))["conclusion"] == "success"
    assert (await ci.rerun(run))["conclusion"] == "failure"


async def test_the_operations_do_nothing_outside_a_run(start_ci, tmp_path):
    ci = await start_ci(recipe(SHIP))
    await ci.declare(manifest(stage("test", unit=wait_for(tmp_path / "go")), TWO_STAGES[1]))
    run = await ci.until(await ci.start(), lambda run: run["steps"])
    skip = {"stepKey": "ship.deploy", "code": "pipeline_stage_blocked", "reason": "x"}
    for call, code in (
        (lambda: ci.client.builtin("pipelines.pipelineSkipStep", **skip), "scope_required"),
        (lambda: ci.client.builtin("pipelines.pipelineWorkflowFacts"), "scope_required"),
        (lambda: ci.client.automation("t.mine", stages=[]), "scope_required"),
    ):
        with pytest.raises(MemqlError) as refused:
            await call()
        assert refused.value.code == code
    assert statuses(await ci.show(run))["ship.deploy"] == "pending"


@pytest.mark.parametrize("workflow", ["runPipelineStages", "runPipelineGraph"])
async def test_a_notification_tells_of_a_failure_and_then_of_the_recovery(
    notices, ci, tmp_path, workflow
):
    block = manifest(stage("test", unit=f"test -e {tmp_path}/fixed"), TELL, workflow=workflow)
    await ci.declare(block, channels=TEAM)
    failure = await ci.ended(await ci.start(sha="a" * 40, branch="main"))
    (tmp_path / "fixed").touch()
    for letter in "bc":
        await ci.ended(await ci.start(sha=letter * 40, branch="main"))

    assert statuses(failure) == {"test.unit": "failed", "tell.notify": "succeeded"}
    failed, recovered, passed = notices
    assert [notice["outcome"] for notice in notices] == ["failed", "recovered", "passed"]
    assert failed["title"] == "p: a push to main failed"
    assert failed["lines"] == [
        "aaaaaaa",
        "test.unit: the command exited with 1 [pipeline_step_failed]",
    ]
    assert passed["lines"][1].startswith("1 stage in 0:00:")
    assert failed["color"] != recovered["color"] == passed["color"]
    assert passed["links"] == TELL["links"]


async def test_progress_is_reported_between_stages_and_with_the_conclusion(monkeypatch, start_ci):
    reports = []

    async def report(_, run):
        reports.append((run.conclusion, *(record.status for record in run.steps)))

    monkeypatch.setattr(Checks, "report", report)
    await (await start_ci()).run(manifest(*TWO_STAGES))
    assert reports == [
        (None, "pending", "pending"),
        (None, "failed", "pending"),
        ("failure", "failed", "skipped"),
    ]


async def test_a_bundle_hears_of_a_finished_run(start_ci):
    ci = await start_ci("""
        concept note { text string! }
        mutation note add { args { text string! } insert { accept { text } } }
        query note notes { }
        @trigger(event="pipeline.run.finished")
        automation hear {
          args { pipeline string!  conclusion string! }
          mutation add(text: args.pipeline + " " + args.conclusion)
        }
    """)
    await ci.run(manifest(TWO_STAGES[1]))
    [note] = await eventually(lambda: ci.client.query("t.notes"))
    assert "p success" in str(note)
