import re

import pytest

from memql.pipelines.steps import Service
from memql_operator.installation import Role, Steps
from memql_operator.steps.jobs import JobRenderer, job_name
from tests.unit.operator.intents import intent

EVERYTHING = {
    "source": {"url": "https://git.example/shop.git"},
    "services": [Service(name="db", image="postgres:18", env={"A": "$(B)"}, ready="test $$")],
    "secrets": ["TOKEN"],
    "artifacts": ["out/*"],
}


@pytest.fixture
def hardened(installation):
    return installation.model_copy(
        update={
            "pod_security_context": {"runAsNonRoot": True, "runAsUser": 10001, "fsGroup": 10001},
            "security_context": {"readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}},
        }
    )


def pod(installation, **given):
    return JobRenderer(installation, intent(**given)).job({})["spec"]["template"]["spec"]


def containers(installation, **given):
    spec = pod(installation, **given)
    return {one["name"]: one for one in (*spec["initContainers"], *spec["containers"])}


def test_a_job_has_one_valid_name_for_each_run_and_step():
    longest = "a" * 39 + "-." + "b" * 40
    names = [job_name(intent(run_id=run, key=longest + end)) for run in (1, 2) for end in "xy"]
    assert len(set(names)) == 4
    assert all(re.fullmatch(r"[a-z0-9][-a-z0-9]{0,55}[a-z0-9]", name) for name in names)
    assert job_name(intent()) == job_name(intent())


def test_a_plain_step_is_one_container_with_no_way_into_the_cluster(installation):
    spec = pod(installation)
    assert list(containers(installation)) == ["command"]
    assert (spec["automountServiceAccountToken"], spec["enableServiceLinks"]) == (False, False)
    assert all("emptyDir" in volume for volume in spec["volumes"])
    assert "secretKeyRef" not in str(spec)
    assert "MEMQL_LOG_LEVEL" not in str(spec)


def test_each_container_has_its_own_credential_and_no_folder_where_another_keeps_one(installation):
    def keys(container):
        return [v["valueFrom"]["secretKeyRef"]["key"] for v in container["env"] if "valueFrom" in v]

    def volumes(name):
        return {mount["name"] for mount in found[name].get("volumeMounts", ())}

    found = containers(installation, **EVERYTHING)
    assert [(name, keys(container)) for name, container in found.items()] == [
        ("clone", ["clone"]),
        ("service-db", []),
        ("command", ["TOKEN"]),
        ("collect", ["collect"]),
    ]
    assert volumes("command") & (volumes("clone") | volumes("collect")) == {"workspace"}
    assert volumes("service-db") == set()


def test_the_kubelet_is_kept_from_expanding_dollars(installation):
    found = containers(installation, run="echo $(TOKEN) $$", **EVERYTHING)
    assert found["command"]["command"][-1] == "echo $$(TOKEN) $$$$"
    assert found["service-db"]["env"] == [{"name": "A", "value": "$$(B)"}]
    assert found["service-db"]["startupProbe"]["exec"]["command"][-1] == "test $$$$"


def test_a_step_is_placed_by_its_role_and_sized_as_it_asks(installation):
    usual = {"requests": {"cpu": "100m"}, "limits": {"memory": "4Gi"}}
    installation.roles["step"] = Role(nodeSelector={"pool": "ci"}, resources=usual)
    spec = pod(installation, platform="linux/arm64", memory_mib=8192, image_pull_secret="mine")
    assert spec["nodeSelector"] == {"pool": "ci", "kubernetes.io/arch": "arm64"}
    assert spec["imagePullSecrets"] == [{"name": "mine"}, {"name": "registry"}]
    assert spec["containers"][0]["resources"] == {
        "requests": {"cpu": "100m", "memory": "8192Mi"},
        "limits": {"memory": "8192Mi"},
    }


def test_any_image_runs_as_the_installations_user_unless_the_values_say_otherwise(hardened):
    assert pod(hardened)["securityContext"]["runAsUser"] == 10001
    assert containers(hardened)["command"]["securityContext"]["capabilities"] == {"drop": ["ALL"]}

    relaxed = hardened.model_copy(update={"steps": Steps(imageUser=True)})
    assert pod(relaxed)["securityContext"] == {"fsGroup": 10001}
    found = containers(relaxed, **EVERYTHING)
    users = {name: one["securityContext"].get("runAsUser") for name, one in found.items()}
    assert users == {"clone": 10001, "service-db": None, "command": None, "collect": 10001}
