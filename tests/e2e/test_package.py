"""The package and the chart as a user installs them, and the demo that a newcomer runs first."""

import json
import os
import subprocess
import sys
import zipfile

import pytest

from tests.harness import ROOT, SHOP
from tests.manual import blocks
from tests.servers.prometheus import needs_tools

CHART = ROOT / "charts" / "memql"


def run(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, so that a file which either leaves out is missed."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    [built] = folder.glob("*.whl")
    return built


def test_the_wheel_has_every_source_file(wheel):
    tracked = run("git", "ls-files", "engine", "operator", "dsl", cwd=ROOT).splitlines()
    wanted = {
        f"memql/{path}" if path.startswith("dsl/") else path.partition("/")[2]
        for path in tracked
        if (ROOT / path).is_file()
    }
    with zipfile.ZipFile(wheel) as archive:
        assert wanted - set(archive.namelist()) == set()


@pytest.mark.timeout(600)
def test_the_wheel_does_the_main_job_outside_the_checkout(wheel, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    pip, memql = (tmp_path / "venv" / "bin" / name for name in ("pip", "memql"))
    run(pip, "install", "--quiet", "--constraint", ROOT / "constraints.txt", wheel)
    env = {name: value for name, value in os.environ.items() if not name.startswith("MEMQL_")}
    here = {"cwd": tmp_path, "env": env}

    run(memql, "init", "mine", **here)
    (tmp_path / "mine" / "report.yaml").write_text(blocks("pipelines/artifacts.md", "yaml")[0])
    run(memql, "check", "mine", **here)
    command = [memql, "dev", "mine", "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **here) as dev:
        try:
            started = json.loads(dev.stdout.readline())
            env |= {"MEMQL_URL": started["url"], "MEMQL_KEY": started["key"]}
            run(memql, "call", "mutation", "app.addTask", "id=1", "title=Hello", **here)
            tasks = run(memql, "call", "query", "app.openTasks", **here)
            ran = json.loads(run(memql, "pipeline", "run", "report", "--json", **here))
        finally:
            dev.terminate()
    assert ("Hello" in tasks, ran["conclusion"], dev.returncode) == (True, "success", 0)
    assert (tmp_path / ".memql" / "postgres").is_dir()


@needs_tools
def test_the_packaged_chart_lints_and_renders_as_its_folder_does(tmp_path):
    run("helm", "package", CHART, "--destination", tmp_path)
    [package] = tmp_path.iterdir()
    run("helm", "lint", "--strict", package)

    optional = "monitoring.alerts.enabled=true,monitoring.dashboard.enabled=true"
    packaged, folder = (
        run("helm", "template", "memql", chart, "--set", optional) for chart in (package, CHART)
    )
    assert packaged == folder
    assert "kind: CustomResourceDefinition" in packaged


def test_the_demo_passes():
    demo = subprocess.run([sys.executable, SHOP / "demo.py"], capture_output=True, text=True)

    assert (demo.returncode, demo.stderr) == (0, "")
    assert "Everything held" in demo.stdout
