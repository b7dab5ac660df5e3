import pytest

from memql.coordination.helm import Release
from memql_operator.installation import Installation


@pytest.fixture
def installation():
    return Installation.model_validate(
        {
            "release": "acme",
            "namespace": "data",
            "image": "localhost/memql:dev",
            "pullPolicy": "IfNotPresent",
            "pullSecrets": [{"name": "registry"}],
            "databaseSecret": "acme-database",
            "bundledDatabase": True,
            "caSecret": "",
            "env": {"MEMQL_LOG_LEVEL": "debug"},
            "envSecrets": ["more-settings"],
            "roles": {
                "default": {"replicas": 2, "nodeSelector": {"pool": "general"}},
                "agent": {"nodeSelector": {"pool": "agents"}},
            },
            "webhookKeyGraceSeconds": 60,
            "podSecurityContext": {},
            "securityContext": {},
        }
    )


@pytest.fixture
def release(installation):
    return Release(name="acme", namespace="data", labels=installation.labels, owner={"uid": "1"})
