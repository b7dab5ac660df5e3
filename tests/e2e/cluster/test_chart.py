"""A release's life: install, upgrade, uninstall and reinstall, and a database of the user's own."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest
import yaml

from tests.e2e.cluster.site import (
    CHART,
    CommandFailed,
    bundle,
    condition,
    plain_pod,
    resource,
    run,
    service,
    until,
)
from tests.harness import eventually

pytestmark = pytest.mark.timeout(900)

NOTE = "concept note {\n  text string\n}\n"
NIGHTLY = '@trigger(schedule="0 0 3 * * *", node="agent")\nautomation nightly {\n  return 1\n}'
COPY_NOTES = """
concept copy {
  text string
}
mutation copy makeCopy {
  args {
    noteId string!
  }
  insert {
    id: args.noteId
  }
}
query copy copyCount {
  count
}
@trigger(event="node.created", concept="v1:notes:note")
automation copyNote {
  args {
    id string!
  }
  mutation makeCopy(noteId: shortId(args.id))
}
"""
POOLER_IMAGE = "localhost/memql-pooler:dev"


@pytest.fixture(scope="class")
def site(cluster, request):
    with cluster.site(request.cls.__name__.lower(), "books") as site:
        yield site


class TestBundled:
    """Each test goes on from the one before."""

    async def test_an_upgrade_brings_new_crd_fields_and_keeps_the_secrets(self, site, tmp_path):
        older = shutil.copytree(CHART, tmp_path / "memql")
        crd = older / "definitions" / "bundles.memql.io.yaml"
        crd.write_text(crd.read_text().replace(" configMaps:", " formerly:"))
        site.install(chart=older)
        key = site.secret("books-owner", "key")
        notes = resource("Bundle", "notes", spec={"files": {"a.memql": NOTE}, "configMaps": []})
        with pytest.raises(CommandFailed, match="configMaps"):
            site.apply(notes)

        site.install({"workers": {"enabled": True}})
        until(lambda: site.apply(notes) or True)
        site.settled("bundle/notes")
        assert site.secret("books-owner", "key") == key
        async with site.owner() as owner:
            await owner.put("v1:notes:note", "one", {"text": "kept"})

    def test_workers_can_reach_the_api_service(self, site):
        dial = "import socket; socket.create_connection(('books-api', 8081), 2); print('open')"
        until(lambda: site.kubectl("exec", "deployment/books-operator", "--", "python", "-c", dial))

    def test_a_role_that_fits_no_node_shows_in_status(self, site):
        site.install({"roles": {"agent": {"nodeSelector": {"memql.io/test": "agents"}}}})
        until(lambda: site.holder("operator") == site.pods("operator")[0]["metadata"]["name"])
        site.apply(bundle("jobs", NIGHTLY))
        ready = condition(site.settled("bundle/jobs", "Unschedulable"), "Ready")
        assert "check roles.agent" in ready["message"]
        site.settled("bundle/notes")

        node = site.cluster.nodes[1]
        site.kubectl("label", "node", node, "memql.io/test=agents")
        try:
            site.settled("bundle/jobs")
        finally:
            site.kubectl("label", "node", node, "memql.io/test-")
        assert [pod["spec"]["nodeName"] for pod in site.pods("agent")] == [node]
        site.kubectl("delete", "bundle/jobs")

    def test_a_namespace_takes_one_release(self, site):
        with pytest.raises(CommandFailed, match="books already serves this namespace"):
            site.helm("install", "second", CHART, "--set", "crds.install=false")

    async def test_an_uninstall_stops_every_pod_and_keeps_the_data(self, site):
        key = site.secret("books-owner", "key")
        site.helm("uninstall", "books", "--wait")
        until(lambda: site.get("pods,deployments,leases")["items"] == [])
        site.kubectl("delete", "secret/books-database")  # the volume opens to a new password

        site.install()
        until(lambda: site.kubectl("rollout", "status", "deployment/books-bff"))
        site.settled("bundle/notes")
        assert site.secret("books-owner", "key") == key
        async with site.owner() as owner:
            assert (await owner.get("v1:notes:note", "one")).payload == {"text": "kept"}

    def test_nothing_holds_up_deleting_the_namespace(self, site):
        site.helm("uninstall", "books")
        site.kubectl("delete", "namespace", site.namespace, "--timeout=2m")


@pytest.fixture(scope="class")
def pooler(site, tmp_path_factory):
    site.cluster.control("image", POOLER_IMAGE, Path(__file__).with_name("pooler"))
    files = tmp_path_factory.mktemp("tls")
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=pg -addext subjectAltName=DNS:pg"
    run("openssl", *request.split(), "-keyout", files / "tls.key", "-out", files / "ca.crt")
    site.kubectl("create", "secret", "generic", "pg-tls", "--from-file", files)
    site.apply(plain_pod("pg", ["/pooler/run"], POOLER_IMAGE, secret="pg-tls"), service("pg", 6432))
    site.install({"database": {"secretName": "pg-app", "caSecretName": "pg-tls"}})
    site.apply(bundle("notes", NOTE + COPY_NOTES))


@pytest.mark.usefixtures("pooler")
class TestExternal:
    """PostgreSQL behind a PgBouncer in transaction mode, which takes only TLS."""

    def connect(self, site, host):
        uri = f"postgresql://app:hunter2@{host}:6432/postgres"
        site.apply(resource("Secret", "pg-app", stringData={"uri": uri}))

    def complaint(self, site):
        return condition(site.settled("bundle/notes", "DatabaseUnavailable"), "Ready")["message"]

    def test_a_missing_secret_is_named(self, site):
        assert "the key uri of the Secret pg-app" in self.complaint(site)

    def test_a_certificate_for_another_name_is_refused(self, site):
        self.connect(site, f"pg.{site.namespace}")
        until(lambda: "certificate is not valid for" in self.complaint(site))
        assert "hunter2" not in json.dumps(site.get("bundles,events"))

    async def test_writes_and_automations_work_through_the_pooler(self, site):
        self.connect(site, "pg")
        site.settled("bundle/notes")
        async with site.owner() as owner:

            async def all_copied():
                return await owner.query("notes.copyCount") == {"count": 40}

            await asyncio.gather(*(owner.put("v1:notes:note", f"n{n}", {}) for n in range(40)))
            await eventually(all_copied)
        assert site.pods("database") == []
        site.assert_never_crashed()


def test_rendering_gives_the_same_valid_objects_each_time(cluster):
    def render(*values):
        options = (word for value in values for word in ("--set", value))
        return run("helm", "template", "books", CHART, *options, env=cluster.env)

    everything = (
        "ingress.enabled=true,ingress.host=books.example,ingress.tlsSecretName=tls",
        "networkPolicy.enginesFrom[0].podSelector.matchLabels.app=gateway",
        "crds.install=false,workers.enabled=true",
    )
    assert render(*everything) == render(*everything)
    kinds = {body["kind"] for body in yaml.safe_load_all(render(*everything)) if body}
    assert {"Ingress", "NetworkPolicy", "PodDisruptionBudget"} <= kinds
    assert not kinds & {"Secret", "ClusterRole", "CustomResourceDefinition"}
    cluster.kubectl("apply", "--dry-run=server", "-f-", input=render(*everything))
    with pytest.raises(CommandFailed, match="nodeSelectr"):
        render("roles.agent.nodeSelectr.pool=agents")
