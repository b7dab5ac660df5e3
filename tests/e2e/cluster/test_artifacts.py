"""The default artifact volume, with engines on several nodes."""

import pytest

from tests.e2e.cluster.pipelines import memql, pipeline, start
from tests.e2e.cluster.site import is_ready, run, until
from tests.manual import blocks

pytestmark = pytest.mark.timeout(900)

VALUES = {"roles": {"bff": {"replicas": 2}}}
CLAIM = "pvc/memql-artifacts"


@pytest.fixture(scope="module")
def site(cluster):
    with cluster.site("test-artifacts", "memql") as site:
        site.install(VALUES)
        until(lambda: sum(map(is_ready, site.pods("bff"))) == 2)
        yield site


def download(site):
    [_, line] = memql(site, "artifact", "list").stdout.splitlines()
    return memql(site, "artifact", "get", line.split()[0], "-o", "-")


def test_there_is_no_pod_and_no_claim_until_a_pipeline_needs_them(site):
    assert site.get("pods,pvc", "-l", "memql.io/role=artifacts")["items"] == []
    step = {"run": "echo fine >report.txt", "artifacts": ["report.txt"]}
    site.apply(pipeline("report", {"build": {"write": step}}))
    assert start(site, "report").finished()["conclusion"] == "success"
    assert site.get(CLAIM)["spec"]["accessModes"] == ["ReadWriteOnce"]


def test_every_bff_serves_it(site):
    [_, line] = memql(site, "artifact", "list").stdout.splitlines()
    script = f"MEMQL_KEY=$MEMQL_OWNER_KEY memql artifact get {line.split()[0]} -o -"
    for pod in site.pods("bff"):
        assert site.kubectl("exec", pod["metadata"]["name"], "--", "sh", "-c", script) == "fine\n"


def test_the_manuals_backup_brings_back_lost_bytes(site, tmp_path):
    back_up, restore = blocks("pipelines/artifacts.md", "sh")[1:]

    def shell(command):
        script = f"cd {tmp_path} && kubectl -n {site.namespace} {command.removeprefix('kubectl ')}"
        run("sh", "-c", script, env=site.cluster.env)

    shell(back_up)
    shell("exec deploy/memql-artifacts -- sh -c 'rm -r /var/lib/memql/artifacts/??'")
    assert "artifact_lost" in download(site).stderr
    shell(restore)
    assert download(site).stdout == "fine\n"


def test_the_bytes_outlive_an_uninstall(site):
    site.assert_never_crashed()
    claim = site.get(CLAIM)["metadata"]["uid"]
    site.helm("uninstall", "memql", "--wait")
    until(lambda: site.get("pods")["items"] == [])
    site.install()
    until(lambda: any(map(is_ready, site.pods("bff"))))
    assert download(site).stdout == "fine\n"
    assert site.get(CLAIM)["metadata"]["uid"] == claim
