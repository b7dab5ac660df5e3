import json

from memql.roles import ROLES
from memql.runtime.admission import compile_source
from memql.store.programs import ProgramSource
from memql_operator.installation import Artifacts, Role
from memql_operator.workloads import Renderer, needed_roles
from tests.unit.operator.objects import secret, snapshot


def renderer(installation, release, *secrets):
    return Renderer(installation, release, snapshot(secrets=secrets).secrets)


def secrets_of(deployment):
    pod = deployment["spec"]["template"]["spec"]
    variables = (entry.get("valueFrom") for entry in pod["containers"][0]["env"])
    return {
        *(volume["secret"]["secretName"] for volume in pod["volumes"] if "secret" in volume),
        *(source["secretKeyRef"]["name"] for source in variables if source),
    }


def test_each_role_gets_only_the_secrets_that_it_needs(installation, release):
    render = renderer(installation, release)
    of_engines = {"acme-database", "acme-artifacts"}
    assert secrets_of(render.engine("bff")) == {*of_engines, "acme-owner", "acme-webhook-keys"}
    assert secrets_of(render.engine("agent")) == of_engines
    assert secrets_of(render.artifact_volume()) == {"acme-artifacts"}
    assert secrets_of(render.drain("crm", "crm-login")) == {"acme-database", "crm-login"}


def test_one_pod_mounts_the_artifact_volume_and_has_none_of_the_engines_settings(
    installation, release
):
    spec = renderer(installation, release).artifact_volume()["spec"]
    assert (spec["replicas"], spec["strategy"]) == (1, {"type": "Recreate"})
    [container] = spec["template"]["spec"]["containers"]
    assert container["envFrom"] == []
    assert all(variable["name"].startswith("MEMQL_ARTIFACT_") for variable in container["env"])


def test_a_buckets_keys_reach_no_drain_and_no_resource(installation, release):
    bucket = Artifacts(s3={"url": "s3://builds", "secretName": "aws"})
    installation = installation.model_copy(update={"artifacts": bucket})
    render = renderer(installation, release)
    assert secrets_of(render.engine("agent")) == {"acme-database", "aws"}
    assert secrets_of(render.drain("crm", None)) == {"acme-database"}
    assert "aws" in installation.own_secrets


def test_a_role_takes_from_the_default_what_it_does_not_set(installation, release):
    def placement(role):
        spec = renderer(installation, release).engine(role)["spec"]
        return spec["replicas"], spec["template"]["spec"]["nodeSelector"]

    assert placement("agent") == (2, {"pool": "agents"})
    assert placement("bff") == (2, {"pool": "general"})


def test_a_roles_own_settings_reach_no_other_role_and_no_resource(installation, release):
    def settings(role):
        pod = renderer(installation, release).engine(role)["spec"]["template"]["spec"]
        return [source["secretRef"]["name"] for source in pod["containers"][0]["envFrom"]]

    installation.roles["planner"] = Role(envSecrets=["providers"])
    assert settings("planner") == ["more-settings", "providers"]
    assert settings("bff") == ["more-settings"]
    assert "providers" in installation.own_secrets


def test_a_role_runs_only_if_something_needs_it_or_its_values_say_so(installation):
    program = compile_source(ProgramSource())
    assert needed_roles(installation, program) == {"bff"}
    assert needed_roles(installation, program, has_goals=True) == {"bff", "planner"}
    installation.roles["planner"] = Role(always=True)
    assert needed_roles(installation, program) == {"bff", "planner"}


def test_a_rotated_secret_replaces_its_drain_and_no_other_pod(installation, release):
    before = renderer(installation, release, secret("crm", token="old"))
    after = renderer(installation, release, secret("crm", token="new"))
    assert before.drain("crm", "crm") != after.drain("crm", "crm")
    assert before.drain("erp", "erp") == after.drain("erp", "erp")
    assert before.engine("bff") == after.engine("bff")


def test_an_engine_leaves_a_lost_node_soon_unless_its_values_say_otherwise(installation, release):
    patient = {"key": "node.kubernetes.io/not-ready", "tolerationSeconds": 900}
    installation.roles["agent"] = Role(tolerations=[patient])
    pod = renderer(installation, release).engine("agent")["spec"]["template"]["spec"]
    waits = [(t["key"].rpartition("/")[2], t["tolerationSeconds"]) for t in pod["tolerations"]]
    assert waits == [("not-ready", 900), ("unreachable", 30)]


def test_the_charts_values_take_every_role(request):
    schema = json.loads((request.config.rootpath / "charts/memql/values.schema.json").read_text())
    assert set(schema["properties"]["roles"]["propertyNames"]["enum"]) >= ROLES
