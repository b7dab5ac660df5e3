"""Opening, cancelling, repeating, recovering and pruning runs, and who may."""

import asyncio
from datetime import timedelta
from uuid import UUID, uuid4

import pytest

from memql.client import Client
from memql.errors import MemqlError
from memql.pipelines.intents import Intents
from memql.pipelines.journal import Journal
from memql.pipelines.records import Trigger
from memql.pipelines.steps import Outcome
from memql.store import restores
from memql.store.fences import Fence, LeaseLost
from memql.store.keys import OWNER
from memql.workflows.context import CurrentStep, as_step
from tests.harness import eventually
from tests.servers.git import GitServer
from tests.unit.pipelines.support import Ci, codes, manifest, stage, statuses, wait_for

SHA = "a" * 40
PASSES = manifest(stage("test", unit="true"))
PACKAGE = """
formatVersion: 1
name: shop
pipeline:
  image: localhost/memql:dev
  select: {buckets: {code: ["src/**"], docs: ["docs/**"]}}
  stages:
    - name: test
      steps:
        - {name: code, run: cat src/a.txt; git config --list; env, when: {bucket: code}}
        - {name: docs, run: "true", when: {bucket: docs}}
"""


async def code_of(call):
    with pytest.raises(MemqlError) as refused:
        await call
    return refused.value.code


async def test_one_commit_and_event_opens_one_run(ci):
    await ci.declare(PASSES)
    same = await asyncio.gather(*(ci.start(sha=SHA) for _ in range(6)))
    others = [await ci.start(sha=SHA, event="merge_group"), await ci.start(), await ci.start()]
    assert len({run["runId"] for run in same}) == sum(run["isNew"] for run in same) == 1
    assert len({run["runId"] for run in (*same, *others)}) == 4

    runs, asked = ci.app.engine.pipelines.runs, uuid4()
    assert [(await runs.open("p", Trigger(), "me", asked))[1] for _ in "12"] == [True, False]


async def test_a_fork_is_refused_and_does_not_use_its_commit_up(ci):
    await ci.declare(PASSES)
    fork = Trigger(event="pull_request", sha=SHA, is_fork=True)
    opened, _ = await ci.app.engine.pipelines.runs.open("p", fork, "github")
    run = await ci.ended(opened.shown())
    assert (run["conclusion"], run["steps"]) == ("refused", [])
    assert await code_of(ci.rerun(run)) == "pipeline_fork_refused"
    assert (await ci.ended(await ci.start(event="pull_request", sha=SHA)))[
        "conclusion"
    ] == "success"


async def test_a_refused_manifest_fails_its_run(ci):
    run = await ci.run(manifest(stage("test", unit={"run": "true", "timeout": 1.5})))
    assert (run["conclusion"], run["steps"]) == ("failure", [])
    assert [(r["code"], r["scope"]) for r in run["refusals"]] == [
        ("pipeline_step_invalid", "test/unit")
    ]


async def test_each_run_reads_the_manifest_at_its_own_commit(start_ci, tmp_path):
    ci = await start_ci(secrets={"git": {"token": "the-clone-token"}})
    async with GitServer(tmp_path, token="the-clone-token").running() as git:
        bare = git.commit("Begin")
        first = git.commit("Add", {"memql-package.yaml": PACKAGE, "src/a.txt": "one\n"})
        git.git("checkout", "-b", "topic")
        topic = git.commit("Edit the code", {"src/a.txt": "two\n"})
        git.git("checkout", "main")
        head = git.commit("Edit the docs", {"docs/a.md": "x"})
        await ci.declare(source={"url": git.url, "secretRef": {"name": "git"}, "poll": False})
        triggers = ({"sha": bare}, {"sha": first}, {"event": "pull_request", "sha": topic}, {})
        runs = [await ci.start(**trigger) for trigger in triggers]
        none, old, review, newest = [await ci.ended(run) for run in runs]
        again = await ci.ended(await ci.start())

    assert (none["conclusion"], none["refusals"][0]["code"]) == ("failure", "pipeline_not_declared")
    assert codes(old) == {"test.code": None, "test.docs": None}
    assert codes(review) == {"test.code": None, "test.docs": "pipeline_not_affected"}
    assert review["conclusion"] == "success"
    log = await ci.log(review, "test.code")
    assert log.startswith("two\n")
    assert "the-clone-token" not in log and "extraheader" not in log.lower()
    assert (newest["sha"], newest["branch"], newest["title"]) == (head, "main", "Edit the docs")
    assert (again["sha"], again["attempt"]) == (head, 2)


async def test_a_cancel_stops_what_runs_and_starts_nothing_more(ci, tmp_path):
    await ci.declare(
        manifest(
            stage("test", quick="true", slow=f"touch {tmp_path}/began; sleep 600"),
            stage("tidy", sweep="true") | {"runAfterFailure": True},
        )
    )
    run = await ci.until(await ci.start(), lambda r: statuses(r).get("test.quick") == "succeeded")
    await eventually((tmp_path / "began").exists)
    assert await code_of(ci.rerun(run)) == "pipeline_run_unfinished"
    await ci.call("Cancel", runId=run["runId"])
    run = await ci.ended(run)
    assert (run["conclusion"], run["cancelledBy"]) == ("cancelled", "owner")
    assert list(statuses(run).values()) == ["succeeded", "cancelled", "cancelled"]


async def test_a_run_that_no_runner_serves_can_be_cancelled_by_deleting_its_pipeline(start_ci):
    ci = await start_ci(is_local=False)
    await ci.declare(PASSES)
    run = await ci.until(await ci.start(), lambda run: statuses(run) == {"test.unit": "running"})
    assert run["steps"][0]["message"] == "waiting for a step runner"
    await ci.app.engine.pipelines.runs.declare({})
    assert (await ci.ended(run))["conclusion"] == "cancelled"
    assert await code_of(ci.start()) == "pipeline_unknown"


async def test_a_run_has_no_conclusion_until_its_steps_are_cleaned_up(start_ci):
    ci = await start_ci(is_local=False)
    runs = ci.app.engine.pipelines.runs
    await ci.declare(PASSES)
    run, intents = await ci.start(), Intents(runs)
    [intent] = await eventually(intents.take)
    assert [await intents.launch(intent, place) for place in "ab"] == ["a", "a"]
    for exit_code in (0, 1):
        await intents.record(intent, Outcome.of_exit(exit_code))

    async def is_decided():
        return (await runs.get(intent.run)).conclusion

    await eventually(is_decided)
    assert "conclusion" not in await ci.show(run)
    await intents.release(intent)
    assert (await ci.ended(run))["conclusion"] == "success"
    assert await intents.take() == []


async def test_a_deposed_driver_can_ask_for_no_step(ci, tmp_path):
    await ci.declare(manifest(stage("a", x=wait_for(tmp_path / "go")), stage("b", x="true")))
    run = await ci.until(await ci.start(), lambda run: run["steps"])
    runs = ci.app.engine.pipelines.runs
    deposed = Journal(runs, Fence("pipeline driver", 0), await runs.get(UUID(run["runId"])))
    with pytest.raises(LeaseLost):
        await deposed.intend("b.x")
    assert statuses(await ci.show(run))["b.x"] == "pending"


async def test_a_step_runs_once_though_the_database_drops_every_connection(ci, db, tmp_path):
    slow = f"echo x >> {tmp_path}/ran; echo before; {wait_for(tmp_path / 'go')}; echo after"
    await ci.declare(manifest(stage("a", x=slow), stage("b", x="true")))
    run = await ci.until(await ci.start(), lambda run: run["steps"])
    await eventually(lambda: ci.log(run, "a.x"))
    await db.pool.execute(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
        " WHERE datname = current_database() AND pid <> pg_backend_pid()"
    )
    (tmp_path / "go").touch()
    await eventually(lambda: db.pool.fetchval("SELECT finished_at FROM memql.pipeline_runs"))
    assert (await ci.show(run))["conclusion"] == "success"
    assert ((tmp_path / "ran").read_text(), await ci.log(run, "a.x")) == ("x\n", "before\nafter\n")


async def test_a_run_that_was_open_at_a_backup_starts_no_step_after_the_restore(ci, tmp_path):
    await ci.declare(manifest(stage("a", x=wait_for(tmp_path / "go")), stage("b", deploy="true")))
    run = await ci.until(await ci.start(), lambda run: run["steps"])
    await restores.declare(ci.app.db)
    (tmp_path / "go").touch()
    run = await ci.ended(run)
    assert (run["conclusion"], codes(run)["b.deploy"]) == (
        "failure",
        "pipeline_execution_uncertain",
    )


async def test_the_ceiling_ends_a_run(ci):
    run = await ci.run(manifest(stage("a", x="sleep 600"), stage("b", x="true")), timeout="500ms")
    assert run["conclusion"] == "failure"
    assert {*codes(run).values(), run["refusals"][0]["code"]} == {"pipeline_run_ceiling"}


async def test_a_rerun_of_the_failed_steps_carries_the_others_and_their_artifacts(ci, tmp_path):
    def block(lint):
        built = {"run": f"echo x >> {tmp_path}/builds; echo y > out", "artifacts": ["out"]}
        test = stage("test", flaky=f"test -e {tmp_path}/fixed")
        return manifest(stage("build", app=built, lint=lint), test, stage("ship", it="true"))

    first = await ci.run(block("true"))
    second = await ci.rerun(first, failedOnly=True)
    (tmp_path / "fixed").touch()
    await ci.declare(block("echo edited"))
    third = await ci.rerun(second, failedOnly=True)

    assert [(run["attempt"], run["conclusion"]) for run in (first, second, third)] == [
        *((1, "failure"), (2, "failure"), (3, "success"))
    ]
    assert list(codes(third).values()) == ["pipeline_passed_earlier", None, None, None]
    assert third["steps"][0]["artifacts"] == first["steps"][0]["artifacts"]
    assert (tmp_path / "builds").read_text() == "x\n"
    assert await code_of(ci.rerun(third, failedOnly=True)) == "pipeline_nothing_to_rerun"
    assert await code_of(ci.call("Cancel", runId=third["runId"])) == "pipeline_run_finished"
    assert set(statuses(await ci.rerun(third)).values()) == {"succeeded"}


async def test_old_runs_go_with_their_logs_and_artifacts_unless_a_newer_carries_them(ci):
    kept = {"run": "echo y | tee out", "artifacts": ["out"]}
    first = await ci.run(manifest(stage("a", keeps=kept, fails="false")))
    second = await ci.rerun(first, failedOnly=True)
    engine, artifact = ci.app.engine, first["steps"][0]["artifacts"][0]["id"]

    async def age_and_prune(run):
        await ci.app.db.pool.execute(
            "UPDATE memql.pipeline_runs SET created_at = created_at - interval '31 days',"
            " finished_at = finished_at - interval '31 days' WHERE id = $1",
            run["runId"],
        )
        await engine.pipelines.runs.prune(timedelta(days=30))
        await engine.artifact_service.sweep()
        return len(await ci.call("List")), (await engine.artifacts.get(artifact)).status

    assert await age_and_prune(first) == (2, "ready")
    assert await age_and_prune(second) == (0, "retired")
    assert await ci.app.db.pool.fetchval("SELECT count(*) FROM memql.pipeline_logs") == 0


async def test_only_staff_reach_runs_and_a_read_only_key_only_reads(ci):
    run = await ci.run(PASSES)

    async def outcomes(**grant):
        made = await ci.client.request("POST", ("v1", "keys"), {"user": "sam", **grant})
        async with Client(ci.app.url, made.result["key"]) as client:
            user = Ci(ci.app, client)
            calls = (user.show(run), user.log(run, "test.unit"), user.call("List"), user.start())
            calls += (user.call("Rerun", runId=run["runId"]),)
            results = await asyncio.gather(*calls, return_exceptions=True)
        return [getattr(result, "code", None) for result in results]

    assert await outcomes(role="developer") == [None] * 5
    assert await outcomes(role="writer") == ["role_required"] * 5
    assert await outcomes(role="owner", readOnly=True) == [None] * 3 + ["key_read_only"] * 2
    assert await outcomes(role="owner", domains=["pipelines"]) == ["domain_forbidden"] * 5


async def test_bad_arguments_are_named(ci):
    run = await ci.run(PASSES)
    assert await code_of(ci.start(sha="abc")) == "argument_invalid"
    assert await code_of(ci.show({"runId": "nonsense"})) == "pipeline_run_unknown"
    assert await code_of(ci.log(run, "test.unti")) == "pipeline_step_unknown"


async def test_runs_are_listed_read_as_rows_and_counted(ci):
    async def metrics():
        async with ci.app.http.get("/metrics") as response:
            lines = (await response.text()).splitlines()
        return {name: float(n) for name, _, n in (x.rpartition(" ") for x in lines if x[0] != "#")}

    failures = 'memql_pipeline_runs_total{conclusion="failure",pipeline="p"}'
    timed = 'memql_pipeline_step_seconds_count{pipeline="p"}'
    before = await metrics()
    first, second = await ci.run(PASSES), await ci.run(manifest(stage("a", b="false")))

    assert await ci.call("List", pipeline="p") == [second, first]
    assert await ci.call("List", before=second["runId"]) == [first]
    row = await ci.client.get("v1:pipelines:pipelineRun", second["runId"])
    assert (row.payload["pipeline"], row.payload["conclusion"]) == ("p", "failure")

    async def counted():
        after = await metrics()
        return [after[name] - before.get(name, 0) for name in (failures, timed)] == [1, 2]

    await eventually(counted)


async def test_a_run_that_no_driver_takes_shows_in_the_metrics(start_ci):
    ci = await start_ci(roles=["bff"], is_local=False)
    await ci.declare(PASSES)
    await ci.start()
    async with ci.app.http.get("/metrics") as response:
        assert 'memql_pipeline_open_runs{phase="queued",pipeline="p"} 1.0' in await response.text()


async def test_a_step_that_is_taken_again_reruns_a_pipeline_once(ci):
    run = await ci.run(PASSES)
    rerun = ci.app.engine.workflows.executors["pipelinesRerun"]
    step = CurrentStep(uuid4(), f"{uuid4()}/1", False, None)

    async def take():
        return await as_step(step, lambda: rerun({"runId": run["runId"]}, OWNER), "rerun", 30)

    second = await ci.ended(await take())
    assert (await take())["runId"] == second["runId"] != run["runId"]
    assert len(await ci.call("List")) == 2
