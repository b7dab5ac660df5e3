"""One installation on the test cluster, driven as a user would: through helm and kubectl."""

import base64
import contextlib
import json
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from memql.client import Client
from tests.harness import ROOT

CHART = ROOT / "charts" / "memql"
IMAGE = "localhost/memql:dev"
SCOPE = "memql.io/lease"
PATIENCE = 120


class CommandFailed(AssertionError):
    pass


def run(*command, input=None, env=None):
    done = subprocess.run(
        [str(word) for word in command], input=input, env=env, text=True, capture_output=True
    )
    if done.returncode:
        raise CommandFailed(f"{' '.join(map(str, command))}\n{done.stdout[-3000:]}{done.stderr}")
    return done.stdout


def until(check, timeout=PATIENCE):
    """Like `harness.eventually`, at a pace that suits a check which starts a process."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            value = check()
            assert value, f"still {value!r} after {timeout} s"
            return value
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.4)


def resource(kind, name, **rest):
    version = "v1" if kind in ("ConfigMap", "Secret", "Pod", "Service") else "memql.io/v1alpha1"
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **rest}


def bundle(name, text, **spec):
    return resource("Bundle", name, spec={"files": {"automations.memql": text}, **spec})


def plain_pod(name, command, image=IMAGE, node=None, secret=None):
    """Another system, run from an image that is already on the nodes."""
    container = {
        "name": name,
        "image": image,
        "command": command,
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "given", "mountPath": "/given"}] if secret else [],
    }
    spec = {
        "nodeName": node,
        "terminationGracePeriodSeconds": 1,
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        "volumes": [{"name": "given", "secret": {"secretName": secret}}] if secret else [],
    }
    return resource("Pod", name, spec=spec) | {"metadata": {"name": name, "labels": {"app": name}}}


def service(name, port):
    return resource("Service", name, spec={"selector": {"app": name}, "ports": [{"port": port}]})


def condition(body, type):
    return next((c for c in body["status"].get("conditions", ()) if c["type"] == type), {})


def is_ready(pod):
    return condition(pod, "Ready").get("status") == "True"


class Cluster:
    def __init__(self):
        exports = f'eval "$("{ROOT}/hack/cluster" env)"; echo "$KUBECONFIG"; echo "$PATH"'
        kubeconfig, path = run("bash", "-c", exports).splitlines()
        path = os.pathsep.join([str(Path(sys.executable).parent), path])
        self.env = os.environ | {"KUBECONFIG": kubeconfig, "PATH": path}

    def control(self, *arguments):
        return run(ROOT / "hack" / "cluster", *arguments)

    @contextlib.contextmanager
    def running(self):
        """With this checkout's image. A cluster that was already running is left so."""
        with contextlib.ExitStack() as stack:
            try:
                self.control("running")
            except CommandFailed:
                stack.callback(self.control, "down")
                self.control("up")
            self.control("image", IMAGE, ROOT)
            yield self

    def kill(self, pod):
        container = pod["status"]["containerStatuses"][0]["containerID"].rpartition("/")[2]
        self.control("kill", pod["spec"]["nodeName"], container)

    def kubectl(self, *arguments, input=None):
        return run("kubectl", *arguments, input=input, env=self.env)

    @property
    def nodes(self):
        return sorted(self.kubectl("get", "nodes", "-o", "jsonpath={..metadata.name}").split())

    @contextlib.contextmanager
    def site(self, namespace, release):
        """In a new namespace that admits only `restricted` pods."""
        self.kubectl("delete", "namespace", namespace, "--ignore-not-found")
        self.kubectl("create", "namespace", namespace)
        self.kubectl(
            "label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted"
        )
        site = Site(self, namespace, release)
        try:
            yield site
        finally:
            site.save_logs(ROOT / "build" / "e2e" / namespace)
            self.kubectl("delete", "namespace", namespace, "--wait=false", "--ignore-not-found")


@dataclass
class Site:
    cluster: Cluster
    namespace: str
    release: str

    def kubectl(self, *arguments, input=None):
        return self.cluster.kubectl("--namespace", self.namespace, *arguments, input=input)

    def helm(self, *arguments, input=None):
        command = ("helm", "--namespace", self.namespace, *arguments)
        return run(*command, input=input, env=self.cluster.env)

    def install(self, values=None, chart=CHART):
        """Or upgrade. It takes over the CRDs, which an earlier release has left in the cluster."""
        options = ("--install", "--take-ownership", "--reset-values", "--wait", "--values", "-")
        self.helm("upgrade", self.release, chart, *options, input=json.dumps(values or {}))

    def deploy_example(self, *helm_options):
        run(ROOT / "hack" / "deploy-example", self.namespace, *helm_options, env=self.cluster.env)

    def apply(self, *bodies):
        items = {"apiVersion": "v1", "kind": "List", "items": bodies}
        self.kubectl("apply", "--server-side", "--force-conflicts", "-f-", input=json.dumps(items))

    def patch(self, name, **body):
        self.kubectl("patch", name, "--type", "merge", "--patch", json.dumps(body))

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "-o", "json"))

    def pods(self, role):
        listed = self.get("pods", "-l", f"memql.io/role={role}")["items"]
        return [pod for pod in listed if "deletionTimestamp" not in pod["metadata"]]

    def secret(self, name, key):
        return base64.b64decode(self.get("secret", name)["data"][key]).decode()

    def settled(self, name, reason="Serving", type="Ready"):
        """Waits for a condition of the current generation, and gives the resource."""

        def check():
            body = self.get(name)
            found = condition(body, type)
            wanted = (reason, body["metadata"]["generation"])
            assert (found.get("reason"), found.get("observedGeneration")) == wanted, found
            return body

        return until(check)

    def lease(self, scope):
        leases = self.get("leases")["items"]
        return next(
            (x for x in leases if x["metadata"]["annotations"][SCOPE] == scope), {"spec": {}}
        )

    def holder(self, scope):
        """The pod that the Lease of a scope names."""
        return self.lease(scope)["spec"].get("holderIdentity", "").partition("_")[0]

    def assert_never_crashed(self):
        for pod in self.get("pods")["items"]:
            name = pod["metadata"]["name"]
            for container in pod["status"].get("containerStatuses", ()):
                assert container["restartCount"] == 0, name
            with contextlib.suppress(CommandFailed):  # it has yet to start, or has just gone
                log = self.kubectl("logs", name)
                assert "Traceback" not in log, log

    def save_logs(self, directory):
        directory.mkdir(parents=True, exist_ok=True)
        selector = ("-l", "memql.io/role", "--prefix", "--tail=-1", "--ignore-errors")
        with contextlib.suppress(CommandFailed):
            (directory / "events.txt").write_text(self.kubectl("events"))
            (directory / "pods.txt").write_text(self.kubectl("logs", *selector))

    @contextlib.contextmanager
    def forwarded(self, service, port):
        command = [
            "kubectl",
            "-n",
            self.namespace,
            "port-forward",
            f"service/{service}",
            f":{port}",
        ]
        with subprocess.Popen(command, env=self.cluster.env, stdout=subprocess.PIPE) as process:
            try:
                yield "http://" + re.search(rb"127\S+", process.stdout.readline())[0].decode()
            finally:
                process.terminate()

    @contextlib.asynccontextmanager
    async def owner(self):
        key = self.secret(f"{self.release}-owner", "key")
        with self.forwarded(f"{self.release}-api", 8080) as url:
            async with Client(url, key) as client:
                yield client
