"""The package as a user installs it, and the demo that a newcomer runs first."""

import json
import subprocess
import sys
import urllib.request

import pytest

from tests.harness import ROOT, SHOP


@pytest.mark.timeout(600)
def test_an_install_outside_the_checkout_gives_a_working_memql_dev(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    programs = tmp_path / "venv" / "bin"
    constraints = ("--constraint", ROOT / "constraints.txt")
    subprocess.run([programs / "pip", "install", "--quiet", *constraints, ROOT], check=True)

    command = [programs / "memql", "dev", SHOP, "--port", "0", "--json"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as dev:
        try:
            started = json.loads(dev.stdout.readline())
            request = urllib.request.Request(
                f"{started['url']}/v1/mutation/shop.setPrice",
                b'{"productId": "kettle", "cents": 1}',
                {"Authorization": f"Bearer {started['key']}"},
            )
            assert json.load(urllib.request.urlopen(request))["result"]["id"] == "kettle"
        finally:
            dev.terminate()
    assert dev.returncode == 0
    assert (tmp_path / ".memql" / "postgres").is_dir()


def test_the_demo_passes():
    demo = subprocess.run([sys.executable, SHOP / "demo.py"], capture_output=True, text=True)

    assert (demo.returncode, demo.stderr) == (0, "")
    assert "Everything held" in demo.stdout
