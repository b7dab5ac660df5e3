"""Pods, nodes and the operator come and go under load, and every write arrives, in order."""

import contextlib
import itertools
import json
import subprocess
from pathlib import Path

import pytest

from tests.e2e.cluster.site import bundle, is_ready, plain_pod, resource, service, until

pytestmark = pytest.mark.timeout(900)

DRAIN_LEASE = "drain:ledger"
COUNTER = '@mirroredTo("ledger")\nconcept counter {\n  value int!\n}'
LEDGER = {
    "baseUrl": "http://ledger:8099",
    "timeout": "2s",
    "domains": [{"concept": "v1:tally:counter", "push": {"path": "/counters"}}],
}


def values(cluster, **more):
    """Everything but the drains stays on the first node, so that the second can be cut off."""
    first = {"nodeSelector": {"kubernetes.io/hostname": cluster.nodes[0]}}
    roles = {"bff": first, "drain": {"replicas": 2}}
    return {"database": {"bundled": first}, "operator": first, "roles": roles, **more}


@pytest.fixture(scope="module")
def site(cluster):
    with cluster.site("test-failover", "acme") as site:
        site.install(values(cluster))
        site.apply(
            plain_pod(
                "ledger", ["python", "-c", "import signal; signal.pause()"], node=cluster.nodes[0]
            ),
            service("ledger", 8099),
            bundle("tally", COUNTER),
            resource("Connector", "ledger", spec={"type": "http", "http": LEDGER}),
        )
        site.settled("connector/ledger")
        site.kubectl("wait", "pod/ledger", "--for=condition=Ready")
        yield site


class Traffic:
    def __init__(self, process):
        self._process = process

    def tell(self, line):
        print(line, file=self._process.stdin, flush=True)

    def look(self, command="look"):
        self.tell(command)
        return json.loads(self._process.stdout.readline())

    def flows(self):
        """Waits until something written from now on has been pushed."""
        seen = self.look()["written"]
        until(lambda: any(n > seen.get(row, 0) + 1 for _, row, n in self.look()["pushes"]))

    def finish(self):
        """Checks what must always hold, and gives the addresses that pushed, in turn."""
        self.flows()
        written = self.look("stop")["written"]
        until(lambda: set(written.items()) <= {(r, n) for _, r, n in self.look()["pushes"]})
        seen = self.look()
        assert seen["failures"] == []
        for row, last in written.items():
            arrived = (count for _, pushed, count in seen["pushes"] if pushed == row)
            # A successor may repeat the push that was in flight, and nothing older.
            assert [count for count, _ in itertools.groupby(arrived)] == list(range(1, last + 1))
        senders = [sender for sender, _ in itertools.groupby(push[0] for push in seen["pushes"])]
        assert len(senders) == len(set(senders)), f"drains overlapped: {senders}"
        return senders


@pytest.fixture
def traffic(site, request):
    until(lambda: [is_ready(pod) for pod in site.pods("drain")] == [True, True])
    script = Path(__file__).with_name("traffic.py").read_text()
    command = [
        "kubectl",
        "-n",
        site.namespace,
        "exec",
        "-i",
        "ledger",
        "--",
        "python",
        "-c",
        script,
    ]
    command += ["http://acme-api:8080", request.node.name[:40]]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=site.cluster.env, **pipes) as process:
        traffic = Traffic(process)
        traffic.tell(site.secret("acme-owner", "key"))
        traffic.flows()
        yield traffic


def active_drain(site):
    return site.get("pod", until(lambda: site.holder(DRAIN_LEASE)))


def name(pod):
    return pod["metadata"]["name"]


def usurp(site, scope):
    site.patch(f"lease/{name(site.lease(scope))}", spec={"holderIdentity": "another"})


@contextlib.contextmanager
def cordoned(site, node):
    site.kubectl("cordon", node)
    try:
        yield
    finally:
        site.kubectl("uncordon", node)


def test_a_deleted_drain_hands_over(site, traffic):
    old = active_drain(site)
    site.kubectl("delete", "pod", name(old))
    assert traffic.finish() == [old["status"]["podIP"], active_drain(site)["status"]["podIP"]]


def test_a_killed_drain_is_succeeded(site, traffic):
    old = active_drain(site)
    site.cluster.kill(old)
    until(lambda: site.get("pod", name(old))["status"]["containerStatuses"][0]["restartCount"])
    assert traffic.finish()[-1] == active_drain(site)["status"]["podIP"]


def test_a_drain_that_is_cut_off_with_its_node_is_deposed(site, traffic):
    first, second = site.cluster.nodes
    with cordoned(site, first):
        site.kubectl("delete", "pods", "-l", "memql.io/role=drain")
        until(lambda: [is_ready(pod) for pod in site.pods("drain")] == [True, True])
    traffic.flows()
    old = active_drain(site)
    with cordoned(site, second):
        site.kubectl(
            "delete", "pod", *(name(p) for p in site.pods("drain") if name(p) != name(old))
        )
        until(lambda: [is_ready(pod) for pod in site.pods("drain")] == [True, True])

    site.cluster.control("cut", second)
    try:
        until(lambda: active_drain(site)["spec"]["nodeName"] == first)
        traffic.flows()
    finally:
        site.cluster.control("heal", second)
    until(lambda: "lost the lease" in site.kubectl("logs", name(old)))
    senders = traffic.finish()
    assert senders[-2:] == [old["status"]["podIP"], active_drain(site)["status"]["podIP"]]


def test_a_lease_that_names_the_wrong_holder_is_corrected(site, traffic):
    holder = name(active_drain(site))
    usurp(site, DRAIN_LEASE)
    until(lambda: site.holder(DRAIN_LEASE) == holder)
    assert len(traffic.finish()) == 1


def test_data_flows_with_no_operator_and_no_leases(site, traffic):
    old, binding = active_drain(site), site.get("rolebinding/acme-engine")
    site.kubectl("scale", "deployment/acme-operator", "--replicas=0")
    site.patch("rolebinding/acme-engine", subjects=[])
    try:
        site.kubectl("delete", "pod", name(old))
        assert len(traffic.finish()) == 2
        assert site.holder(DRAIN_LEASE) == name(old)
    finally:
        site.kubectl("scale", "deployment/acme-operator", "--replicas=1")
        site.patch("rolebinding/acme-engine", subjects=binding["subjects"])
    until(lambda: site.holder(DRAIN_LEASE) in map(name, site.pods("drain")))


def test_an_upgrade_under_load_fails_no_request(site, traffic):
    def engines():
        return {
            name(pod) for pod in site.get("pods", "-l", "memql.io/role in (bff,drain)")["items"]
        }

    before, [database] = engines(), site.pods("database")
    site.install(values(site.cluster, env={"MEMQL_DATABASE_CONNECTIONS": 10}))
    until(lambda: not engines() & before)
    traffic.finish()
    assert site.pods("database")[0]["metadata"]["uid"] == database["metadata"]["uid"]


def test_an_operator_that_loses_its_lease_stands_by_until_it_expires(site):
    [leader] = map(name, site.pods("operator"))
    until(lambda: site.holder("operator") == leader)
    usurp(site, "operator")
    until(lambda: "lease_lost" in site.kubectl("logs", leader))
    site.apply(bundle("memos", "concept memo {\n  text string\n}"))
    site.settled("bundle/memos")
    assert site.holder("operator") != "another"
    assert site.get("pod", leader)["status"]["containerStatuses"][0]["restartCount"] == 0


def test_one_of_two_operators_leads_and_the_other_takes_over(site):
    site.kubectl("scale", "deployment/acme-operator", "--replicas=2")
    until(lambda: [is_ready(pod) for pod in site.pods("operator")] == [True, True])
    operators = {name(pod) for pod in site.pods("operator")}
    leader = until(lambda: site.holder("operator") in operators and site.holder("operator"))
    [standby] = operators - {leader}
    assert "leading" not in site.kubectl("logs", standby)
    site.kubectl("delete", "pod", leader)
    site.apply(bundle("notes", "concept note {\n  text string\n}"))
    site.settled("bundle/notes")
