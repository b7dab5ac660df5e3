import json

import pytest

from tests.unit.effects.support import BUNDLE, Service


@pytest.fixture
async def service():
    async with Service().running() as service:
        yield service


@pytest.fixture
def engine(start, monkeypatch):
    """`await engine(more_source, scripts={...})` starts one with those MEMQL_EFFECT_ settings."""

    async def engine(source="", secrets=None, **settings):
        for name, value in settings.items():
            text = json.dumps(value) if isinstance(value, dict) else str(value)
            monkeypatch.setenv(f"MEMQL_EFFECT_{name.upper()}", text)
        monkeypatch.setenv("MEMQL_SECRETS", json.dumps(secrets or {}))
        return await start(BUNDLE + source, roles=["bff"])

    return engine
