import json
import os
import shutil

import pytest

from tests.e2e.cluster.site import run
from tests.harness import ROOT


@pytest.mark.timeout(900)
@pytest.mark.skipif(not (shutil.which("tilt") or os.environ.get("CI")), reason="needs tilt")
def test_tilt_live_updates_the_operator_and_its_engines(cluster):
    command = ("tilt", "alpha", "tiltfile-result", "--file", ROOT / "Tiltfile")
    result = json.loads(run(*command, env=cluster.env | {"KUBECONFIG": os.devnull}))
    [operator] = (found for found in result["Manifests"] if found["Name"] == "memql-operator")
    [image] = operator["ImageTargets"]
    synced = {sync["containerPath"] for sync in image["LiveUpdateSpec"]["syncs"]}
    assert synced == {"/source/engine", "/source/operator", "/source/dsl"}
    assert operator["DeployTarget"]["kubernetesDiscoveryTemplateSpec"]["extraSelectors"]
