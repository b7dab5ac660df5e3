"""Pipelines whose steps are pods, on one installation in a `restricted` namespace."""

import json
from pathlib import Path

import pytest
import yaml

from tests.e2e.cluster.pipelines import Run, memql, pipeline, start
from tests.e2e.cluster.site import IMAGE, bundle, condition, plain_pod, resource, service, until
from tests.e2e.cluster.site import run as shell
from tests.harness import ROOT
from tests.manual import blocks

pytestmark = pytest.mark.timeout(900)

CHECKS = {
    "test.passes": "succeeded",
    "test.fails": "failed",
    "ship.blocked": "skipped",
    "tidy.sweep": "succeeded",
}
WEB_IMAGE = "localhost/memql-web:dev"
COUNT_UNTIL_TOLD = """\
n=0
until [ -e /tmp/enough ]; do n=$((n + 1)); echo $n; sleep 0.05; done
echo "counted to $n"
"""
ONLY_SHIP = """\
use pipelines.actions.{ executePipelineStep }
@template
automation onlyShip {
  args {
    stages []object!
  }
  action executePipelineStep(stepKey: "ship.it")
}
"""
FORGET_RUNS = """\
import os, sys
from memql.store.embedded import BINARIES
statement = "DELETE FROM memql.pipeline_runs WHERE pipeline = 'brief'"
os.execv(BINARIES / "psql", [BINARIES / "psql", "-h/tmp", "-Upostgres", "memql", "-c", statement])
"""


@pytest.fixture(scope="module")
def site(cluster):
    placed = {"step": {"nodeSelector": {"kubernetes.io/hostname": cluster.nodes[1]}}}
    cluster.control("image", WEB_IMAGE, Path(__file__).with_name("web"))
    with cluster.site("test-pipelines", "ci") as site:
        patience = {"pullSeconds": 8, "scheduleSeconds": 15}
        policy = {"stepsTo": [{"podSelector": {"matchLabels": {"app": "git"}}}]}
        site.install({"roles": placed, "steps": patience, "networkPolicy": policy})
        yield site


def states(status):
    return {step["key"]: step["status"] for step in status["steps"]}


def test_the_agent_comes_with_the_first_pipeline_and_a_run_waits_for_it(site):
    until(lambda: site.pods("bff"))
    run = start(site, "checks")
    site.settled("pipelinerun/checks", "PipelineMissing")
    assert site.pods("agent") == []

    site.kubectl("apply", "-f", Path(__file__).with_name("checks.yaml"))
    status = run.finished()
    assert (status["conclusion"], states(status)) == ("failure", CHECKS)
    assert condition({"status": status}, "Ready")["message"].startswith("test.fails failed")
    assert run.steps["test.fails"]["exitCode"] == 3
    assert site.settled("pipeline/checks")["status"]["lastRun"]["conclusion"] == "failure"


def test_logs_and_artifacts_outlive_the_job_and_its_secret(site, tmp_path):
    run = Run(site, "checks")
    assert site.get("jobs,secrets", "-l", "memql.io/role=step")["items"] == []
    assert run.log("tidy.sweep") == "swept\n"
    [artifact] = run.shown()["test.passes"]["artifacts"]
    memql(site, "artifact", "get", artifact["id"], "--output", tmp_path / "report.txt")
    assert (tmp_path / "report.txt").read_text() == "fine\n"


def test_the_example_in_the_docs_runs(site):
    example = blocks("resources/pipelinerun.md", "sh")[0]
    here = f'kubectl() {{ command kubectl --namespace {site.namespace} "$@"; }}\n'
    assert shell("bash", "-ec", here + example, env=site.cluster.env).endswith("failure")


def test_the_command_line_runs_a_pipeline_and_fails_with_it(site):
    done = memql(site, "pipeline", "run", "checks", "--json")
    run = json.loads(done.stdout)
    assert (done.returncode, run["conclusion"], states(run)) == (1, "failure", CHECKS)


def test_a_recipe_that_skips_the_tests_cannot_make_a_run_succeed(site):
    site.apply(bundle("recipes", ONLY_SHIP))
    site.settled("bundle/recipes")
    stages = {"test": {"unit": "true"}, "ship": {"it": "true"}}
    site.apply(pipeline("hasty", stages, {"workflow": "recipes.onlyShip"}))
    status = start(site, "hasty").finished()
    assert states(status)["ship.it"] == "succeeded"
    assert states(status)["test.unit"] != "succeeded"
    assert status["conclusion"] == "failure"


def test_a_pipeline_shows_why_it_is_refused(site):
    stages = {"test": {"peek": {"run": "env", "secrets": ["URL"]}}}
    site.apply(pipeline("nosy", stages))
    [refusal] = site.settled("pipeline/nosy", "Refused")["status"]["refusals"]
    assert (refusal["code"], refusal["scope"]) == ("pipeline_secret_not_allowed", "test/peek")
    site.apply(pipeline("nosy", stages, secrets={"URL": {"name": "ci-database", "key": "uri"}}))
    site.settled("pipeline/nosy", "SecretReserved")


def test_a_run_clones_its_commit_and_the_command_never_sees_the_credential(site):
    token, here = "clone-token-4711", Path(__file__)
    look = "env; cat .git/config; ls -A /tmp; git log --format=%H"
    manifest = pipeline("shop", {"test": {"look": look}})["spec"]
    files = {"memql-package.yaml": yaml.safe_dump({"formatVersion": 1, "name": "shop", **manifest})}
    given = {
        "token": token,
        "git_pod.py": here.with_name("git_pod.py").read_text(),
        "gitserver.py": (ROOT / "tests/servers/git.py").read_text(),
    }
    command = ["python", "/given/git_pod.py", json.dumps(files)]
    source = {"url": "http://git:8099/shop.git", "secretRef": {"name": "git-login"}, "poll": False}
    site.apply(
        resource("Secret", "git", stringData=given),
        resource("Secret", "git-login", stringData={"token": token}),
        plain_pod("git", command, secret="git"),
        service("git", 8099),
        resource("Pipeline", "shop", spec={"source": source}),
    )
    sha = until(lambda: "Running on" in (log := site.kubectl("logs", "git")) and log.split()[0])

    run = start(site, "shop")
    status = run.finished()
    assert (status["conclusion"], status["sha"]) == ("success", sha), status
    log = run.log("test.look")
    assert log.endswith(f"origin/*\n{sha}\n")  # with nothing left in /tmp
    assert token not in log
    assert "Authorization" not in log


def test_a_step_runs_once_and_its_log_is_whole_though_driver_and_operator_are_killed(site):
    def counted():
        return len(run.log("work.count").splitlines())

    site.apply(pipeline("long", {"work": {"count": COUNT_UNTIL_TOLD}, "then": {"end": "true"}}))
    run = start(site, "long")
    pod = run.pod()
    assert pod["spec"]["nodeName"] == site.cluster.nodes[1]
    for role in ("agent", "operator"):
        until(counted)  # the log can be read while the command runs
        site.cluster.kill(site.pods(role)[0])
        until(lambda r=role: site.pods(r)[0]["status"]["containerStatuses"][0]["restartCount"])
    before = counted()
    until(lambda: counted() > before)

    assert [p["metadata"]["uid"] for p in run.leftovers("pods")] == [pod["metadata"]["uid"]]
    site.kubectl("exec", pod["metadata"]["name"], "--", "touch", "/tmp/enough")
    assert run.finished()["conclusion"] == "success"
    *numbers, last = run.log("work.count").splitlines()
    assert numbers == [str(n + 1) for n in range(len(numbers))]
    assert last == f"counted to {len(numbers)}"
    job = pod["metadata"]["ownerReferences"][0]["name"]
    created = f"involvedObject.name={job},reason=SuccessfulCreate"
    assert [e["count"] for e in site.get("events", "--field-selector", created)["items"]] == [1]


@pytest.mark.parametrize(
    ("kind", "code"), [("jobs", "pipeline_execution_uncertain"), ("pods", "pipeline_node_lost")]
)
def test_a_step_whose_work_is_deleted_fails_and_is_not_run_again(site, kind, code):
    run = start(site, f"without-{kind}", "long")
    run.pod()
    site.kubectl("delete", kind, "-l", f"memql.io/run={run.status['runId']}", "--wait=false")
    assert run.finished()["conclusion"] == "failure"
    assert run.steps["work.count"]["code"] == code


def test_cancelling_or_deleting_a_pipeline_run_stops_its_pod(site):
    cancelled, deleted = start(site, "cancelled", "long"), start(site, "deleted", "long")
    cancelled.pod(), deleted.pod()
    site.patch("pipelinerun/cancelled", spec={"cancel": True})
    site.kubectl("delete", "pipelinerun/deleted")
    status = cancelled.finished()
    assert (status["conclusion"], states(status)["work.count"]) == ("cancelled", "cancelled")
    until(lambda: site.get("pods,jobs,secrets", "-l", "memql.io/role=step")["items"] == [])


class TestOneStageOfManySteps:
    SECRET = "first-line-of-key\nsecond-line-of-key"
    FETCH = (
        """python -c 'from urllib.request import *; print(urlopen("http://localhost:8000").code)'"""
    )

    @pytest.fixture(scope="class")
    @classmethod
    def run(cls, site):
        steps = {
            "absent": {"run": "true", "image": "localhost/absent:1"},
            "huge": {"run": "true", "cpuMilli": 1_000_000},
            "slow": {"run": "echo began; sleep 600", "timeout": "15s"},
            "tells": {"run": 'echo "key: $KEY" >&2; echo "${#KEY}"', "secrets": ["KEY"]},
            "sees": "env; ls /var/run/secrets || true; printf %s '$(MEMQL_STEP) $$'",
            "bursts": "seq 100000",
            "served": {"run": cls.FETCH, "services": ["web"]},
            "unserved": {"run": "true", "services": ["broken"]},
            "keeps": {"run": "echo why >junit.xml; exit 7", "artifacts": ["junit.xml"]},
            "links": {"run": "ln -s /proc/self/environ out", "artifacts": ["out"]},
        }
        services = {
            "web": {"image": WEB_IMAGE, "env": {"PORT": "8000"}, "ready": cls.FETCH},
            "broken": {"image": IMAGE, "ready": "false"},
        }
        site.apply(
            resource("Secret", "keys", stringData={"KEY": cls.SECRET, "OTHER": "not-allowed"}),
            pipeline(
                "many", {"all": steps}, {"services": services}, secrets={"KEY": {"name": "keys"}}
            ),
        )
        return start(site, "many")

    def ended(self, run, name):
        run.finished()
        return run.steps[f"all.{name}"]

    @pytest.mark.parametrize(
        ("name", "words"), [("huge", "cannot be scheduled"), ("absent", "localhost/absent:1")]
    )
    def test_a_step_that_cannot_start_says_why_while_it_waits(self, run, name, words):
        def told():
            step = run.steps.get(f"all.{name}", {})
            return words in step.get("message", "") and step

        assert until(told)["status"] == "running"

    def test_it_then_fails_by_its_deadline(self, run):
        assert self.ended(run, "absent")["code"] == "pipeline_image_pull_failed"
        assert self.ended(run, "huge")["code"] == "pipeline_job_unschedulable"

    def test_a_slow_step_is_stopped_and_keeps_its_log(self, run):
        assert self.ended(run, "slow")["code"] == "pipeline_step_timeout"
        assert run.log("all.slow") == "began\n"

    def test_a_burst_of_output_is_kept_to_its_last_line(self, run):
        assert run.log("all.bursts").split() == [str(n + 1) for n in range(100_000)]

    def test_a_secret_reaches_its_step_and_is_masked(self, run):
        assert run.log("all.tells") == f"key: ***\n***\n{len(self.SECRET)}\n"

    def test_a_step_gets_no_other_secret_no_token_and_its_command_as_written(self, run):
        log = run.log("all.sees")
        assert "MEMQL_STEP=all.sees\n" in log
        assert log.endswith("No such file or directory\n$(MEMQL_STEP) $$\n")
        for absent in ("KEY=", "OTHER=", "postgresql://", "CI_API_", "CREDENTIAL"):
            assert absent not in log

    def test_a_command_starts_once_its_service_is_ready(self, run):
        assert run.log("all.served") == "200\n"
        assert self.ended(run, "unserved")["code"] == "pipeline_service_failed"

    def test_a_failed_command_keeps_its_artifacts(self, run):
        kept = run.shown()["all.keeps"]
        assert (kept["exitCode"], [a["path"] for a in kept["artifacts"]]) == (7, ["junit.xml"])

    def test_a_link_out_of_the_workspace_is_refused(self, run):
        assert self.ended(run, "links")["code"] == "pipeline_artifact_invalid"


def test_a_pipeline_run_goes_with_its_run_unless_something_would_apply_it_again(site):
    site.apply(
        pipeline("brief", {"only": {"step": "true"}}),
        resource("PipelineRun", "applied", spec={"pipeline": "brief"}),
    )
    created, applied = start(site, "created", "brief"), Run(site, "applied")
    site.kubectl("wait", "pipelinerun/created", "pipelinerun/applied", "--for=condition=Ready")
    before = applied.finished()
    site.kubectl("exec", "ci-database-0", "--", "python", "-c", FORGET_RUNS)
    until(lambda: not site.kubectl("get", "pipelinerun", created.name, "--ignore-not-found"))
    assert applied.status == before
    assert "lastRun" not in site.get("pipeline/brief")["status"]


@pytest.mark.parametrize(("kind", "limit"), [("jobs", "count/jobs.batch"), ("pods", "pods")])
def test_a_step_waits_for_room_in_a_quota(site, kind, limit):
    site.kubectl("create", "quota", "full", f"--hard={limit}=0")
    until(lambda: site.get("quota/full")["status"])
    run = start(site, f"quota-of-{kind}", "brief")
    until(lambda: "exceeded quota" in run.steps.get("only.step", {}).get("message", ""))
    site.kubectl("delete", "quota/full")
    assert run.finished()["conclusion"] == "success"


def test_a_step_can_be_root_where_the_values_and_the_namespace_allow_it(site):
    assert "Traceback" not in site.kubectl("logs", "deployment/ci-operator")
    level = "pod-security.kubernetes.io/enforce=baseline"
    site.kubectl("label", "namespace", site.namespace, "--overwrite", level)
    site.install({"steps": {"imageUser": True, "atOnce": 1}})
    until(lambda: site.holder("operator") == site.pods("operator")[-1]["metadata"]["name"])
    step = {"run": "umask 077; id -u | tee id.txt", "image": WEB_IMAGE, "artifacts": ["id.txt"]}
    site.apply(pipeline("root", {"as": {"one": step, "two": step}}))
    run = start(site, "root")
    assert run.finished()["conclusion"] == "success"
    assert run.log("as.one") == "0\n"
    first, second = sorted(run.steps.values(), key=lambda step: step["startedAt"])
    assert first["finishedAt"] < second["startedAt"]


def test_the_agent_goes_with_the_last_pipeline(site):
    site.kubectl("delete", "pipelines", "--all")
    until(lambda: site.pods("agent") == [])
