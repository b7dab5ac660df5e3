"""What a manifest may say, and how each fault in one is named."""

import pytest
import yaml

from memql.errors import MemqlError
from memql.pipelines import compiler
from memql.pipelines.globs import Bucket
from memql.pipelines.source.package import read_package
from memql.resources.pipeline import PipelineSpec
from memql.runtime.admission import compile_source
from tests.harness import memql, program_source
from tests.unit.pipelines.support import manifest, recipe, stage

SELECT = {"buckets": {"code": ["src/**", "!src/**/*.md"], "docs": ["docs"]}, "full": ["Makefile"]}


def with_step(**fields):
    return manifest(stage("test", unit={"run": "true", **fields}))


def with_stage(**fields):
    return manifest(stage("test", unit="true") | fields)


@pytest.fixture(scope="module")
def program():
    detached = recipe('  publish "t.x" { n: 1 }', "detached")
    return compile_source(program_source({"t": recipe("  return"), "u": detached}))


@pytest.mark.parametrize(
    ("block", "code", "said"),
    [
        (with_step(rnu="x"), "package_manifest_invalid", "steps[0].rnu: unknown field; did you"),
        (manifest(), "pipeline_stage_invalid", "pipeline.stages"),
        (with_stage(name="Test"), "pipeline_stage_invalid", "stages[0].name"),
        (with_stage(channel="team"), "pipeline_stage_invalid", "either steps or a channel"),
        (with_stage(needs=["test"]), "pipeline_stage_invalid", "no earlier stage is named 'test'"),
        (manifest(*[stage("a", b="x")] * 2), "pipeline_stage_invalid", "two stages are named a"),
        (with_stage(on=["pushed"]), "pipeline_event_unknown", "'push'"),
        (with_stage(steps=[{"name": "a", "run": "x"}] * 2), "pipeline_step_invalid", "two steps"),
        (with_stage(steps=["make"]), "pipeline_step_invalid", "expected a block"),
        (with_step(name=311), "pipeline_step_invalid", "put it in quotes"),
        (with_stage(on="push"), "pipeline_event_unknown", "put it in [brackets]"),
        (with_step(run=" "), "pipeline_step_invalid", "steps[0].run"),
        (with_step() | {"image": None}, "pipeline_step_invalid", "give the step an image"),
        (with_step(timeout="3h"), "pipeline_step_invalid", "from 1s to 2h"),
        (with_step(platform="darwin/arm64"), "pipeline_step_invalid", "linux/arm64"),
        (with_step(artifacts=["../key"]), "pipeline_step_invalid", "no .."),
        (with_step(artifacts=["/etc/passwd"]), "pipeline_step_invalid", "no leading /"),
        (with_step(services=["db"]), "pipeline_service_unknown", "services has no 'db'"),
        (with_step(when={"bucket": "code"}), "pipeline_select_missing", "select.buckets"),
        (with_step(when={"bucket": "cod"}) | {"select": SELECT}, "pipeline_bucket_unknown", "code"),
        (with_step() | {"select": {"buckets": {"a": ["!x"]}}}, "pipeline_select_invalid", "!"),
        (with_step() | {"select": {"full": ["*.{c,h}"]}}, "pipeline_select_invalid", "one by one"),
        (with_step(secrets=["token"]), "pipeline_secret_invalid", "secrets[0]"),
        (with_step(secrets=["MEMQL_KEY"]), "pipeline_secret_invalid", "the engine's own"),
        (with_step(secrets=["TOKEN"]), "pipeline_secret_not_allowed", "add it to spec.secrets"),
        (with_step(imagePullSecret="hub"), "pipeline_secret_not_allowed", "spec.imagePullSecrets"),
        (with_stage(steps=[], channel="team"), "pipeline_channel_not_allowed", "spec.channels"),
        (with_step() | {"workflow": "mien"}, "pipeline_workflow_invalid", "did you mean `mine`"),
        (with_step() | {"workflow": "u.detached"}, "pipeline_workflow_invalid", "publishes"),
        (
            with_step() | {"workflow": "runPipelineStage"},
            "pipeline_workflow_invalid",
            "needs stage",
        ),
        (with_step() | {"workflow": "routeInbound"}, "pipeline_workflow_invalid", "@template"),
        (with_step() | {"workflow": recipe("")}, "pipeline_workflow_invalid", "pipeline.workflow"),
        (with_step() | {"select": {"go": "import-graph"}}, "pipeline_key_unsupported", "select.go"),
        (with_step() | {"caches": ["go"]}, "pipeline_key_unsupported", "pipeline.caches"),
        (with_step(packages="affected"), "pipeline_key_unsupported", "steps[0].packages"),
        (with_step(shards=4), "pipeline_key_unsupported", "steps[0].shards"),
        (with_step(placement="fleet"), "pipeline_key_unsupported", "placement: desktop workers"),
        (with_step(execution="native"), "pipeline_key_unsupported", "execution: desktop workers"),
        (with_step(needs={"gpu": True}), "pipeline_key_unsupported", "steps[0].needs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_refused_with_its_code_and_its_place(program, block, code, said):
    [fault] = compiler.faults(PipelineSpec.model_validate({"pipeline": block}), program)
    assert fault.code == code
    assert said in fault.message


def test_a_template_that_needs_what_it_will_not_be_given_is_refused(program):
    spec = {"pipeline": with_step(), "templates": {"notificationCopy": "t.mine"}}
    [fault] = compiler.faults(PipelineSpec.model_validate(spec), program)
    assert "t.mine needs stages, and is given only eventName, outcome" in fault.message


def test_a_refusal_names_its_stage_and_step(program):
    for block in (with_step(timeout="soon"), with_step(services=["db"]), with_step(secrets=["A"])):
        [fault] = compiler.faults(PipelineSpec.model_validate({"pipeline": block}), program)
        assert fault.scope == "test/unit"


@pytest.mark.parametrize(
    "spec", [{"pipeline": with_step(run="\0")}, {"source": {"url": "git://a/b", "path": "\0"}}]
)
def test_a_spec_that_could_not_be_stored_is_refused(spec):
    with pytest.raises(ValueError, match="NUL"):
        PipelineSpec.model_validate(spec)


@pytest.mark.parametrize("key", ["on", "'on'", "'true'"])
def test_on_is_understood_however_yaml_and_kubectl_have_read_it(key):
    text = f"image: i\nstages: [{{name: a, {key}: [release], steps: [{{name: b, run: false}}]}}]"
    spec = PipelineSpec.model_validate({"pipeline": yaml.safe_load(text)})
    [only] = compiler.read(spec.pipeline).stages
    assert (only.on, only.steps[0].run) == (["release"], "false")


def test_a_stage_left_out_passes_its_needs_on():
    block = manifest(
        stage("build", x="true"),
        stage("soak", ["build"], x="true") | {"on": ["full"]},
        stage("ship", ["soak"], x="true"),
    )
    read = compiler.read(block)
    steps = compiler.compile_steps(read, compiler.stages_for(read, "pull_request", "affected"))
    assert [(s.key, s.stage_index, s.needs) for s in steps] == [
        ("build.x", 0, []),
        ("ship.x", 1, ["build"]),
    ]


@pytest.mark.parametrize(
    ("changed", "skipped"),
    [
        (["src/a/b.py"], {"test.docs"}),
        (["src/a/notes.md", "docs/x/y.md"], {"test.code"}),
        (["README.md"], {"test.code", "test.docs"}),
        (["README.md", "Makefile"], set()),
        (["README.md", "memql-package.yaml"], set()),
        ([], set()),
    ],
)
def test_a_step_is_unaffected_only_if_known_changes_all_miss_its_bucket(changed, skipped):
    steps = {name: {"run": "true", "when": {"bucket": name}} for name in ("code", "docs")}
    read = compiler.read(manifest(stage("test", always="true", **steps), select=SELECT))
    assert compiler.unaffected(read, changed, "./memql-package.yaml").keys() == skipped


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("*.py", "a.py", "src/a.py"),
        ("**/*.py", "a.py", "a.pyc"),
        ("src/**/t?st", "src/a/b/test/x", "src/toast"),
        ("./docs/", "docs/a/b", "docs2/a"),
    ],
)
def test_globs_start_at_the_root(pattern, inside, outside):
    assert Bucket([pattern]).has_any([inside])
    assert not Bucket([pattern]).has_any([outside])


DOUBLING = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n}: &a{n} {{<<: [*a{n - 1}, *a{n - 1}]}}\n" for n in range(1, 60)
)


@pytest.mark.parametrize(
    ("content", "code", "said"),
    [
        (None, "pipeline_not_declared", "this commit has no m.yaml"),
        (b"", "pipeline_not_declared", "no pipeline block"),
        (b"a: 1\npipeline: [\n", "package_manifest_invalid", "m.yaml:3: not valid YAML"),
        (b"pipeline: caf\xe9", "package_manifest_invalid", "save it as UTF-8"),
        (b"formatVersion: 2\npipeline: {a: 1}", "package_manifest_invalid", "formatVersion 1"),
        (b'pipeline: {image: "\\0"}', "package_manifest_invalid", "NUL"),
        (b"pipeline: {image: 2027-01-02}", "package_manifest_invalid", "image"),
        (b"pipeline: &a {a: *a}", "package_manifest_invalid", "nested too deeply"),
        (b"pipeline:\n  a: 1\n  a: 2", "package_manifest_invalid", "3: not valid YAML: the key"),
        (b"pipeline: {a: 1}\n---\nb: 2", "package_manifest_invalid", "several documents"),
        (DOUBLING.encode(), "package_manifest_invalid", "aliases"),
        (b"#" * 300_000, "package_manifest_invalid", "over 256 KiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_repository_s_file_that_is_no_manifest_is_refused(content, code, said):
    with pytest.raises(MemqlError) as refused:
        read_package(content, "m.yaml")
    assert refused.value.code == code
    assert said in refused.value.message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_repository_s_file_reads_the_same_as_windows_saves_it(encoding):
    text = "---\nname: café\npipeline:\n  run: |\n    a\n    b\n---\n".replace("\n", "\r\n")
    assert read_package(text.encode(encoding), "m.yaml") == ("café", {"run": "a\nb\n"})


async def test_check_points_at_the_line(tmp_path):
    head = "apiVersion: memql.io/v1alpha1\nkind: {}\nmetadata: {{name: p}}\nspec:\n"
    (tmp_path / "p.yaml").write_text(
        head.format("Pipeline")
        + "  pipeline:\n    image: i\n    stages:\n      - name: a\n        steps:\n"
        + "          - name: b\n            run: make\n            shards: 2\n---\n"
        + head.format("PipelineRun")
        + "  pipeline: elsewhere\n"
    )
    checked = await memql("check", tmp_path, "--json")
    [refusal], [warning] = checked.json["refusals"], checked.json["warnings"]
    assert (checked.code, refusal["code"], refusal["line"]) == (1, "pipeline_key_unsupported", 12)
    assert warning["code"] == "pipeline_unknown"
