import pytest

from tests.scenarios.goals import STORE, fill


@pytest.fixture
def store(start, model):
    """`await store(**domains)` is an engine with the store's data, a provider and those domains."""

    async def open_store(provider=None, **domains):
        app = await start({"t": STORE, "models": provider or model.provider(), **domains})
        await fill(app.client)
        return app

    return open_store
