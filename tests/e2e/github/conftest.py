import pytest

from tests.servers.git import GitServer
from tests.unit.pipelines.triggered import QUICK_REQUESTS


@pytest.fixture
async def git(tmp_path, monkeypatch):
    for name, value in QUICK_REQUESTS.items():
        monkeypatch.setenv(name, value)
    async with GitServer(tmp_path / "served").running() as server:
        yield server
