import pytest

from tests.unit.pipelines.support import Ci


@pytest.fixture
def start_ci(start, tmp_path, monkeypatch):
    """Steps make their directories under `tmp_path / "steps"`."""
    (tmp_path / "steps").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "steps"))

    async def start_ci(domains=None, **options):
        return Ci(await start(domains or {}, **{"is_local": True, **options}))

    return start_ci


@pytest.fixture
async def ci(start_ci):
    return await start_ci()
