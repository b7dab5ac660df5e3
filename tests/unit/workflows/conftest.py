import pytest

from tests.harness import install
from tests.unit.workflows.support import COMMON, Replica, World


@pytest.fixture
def world(monkeypatch):
    monkeypatch.setattr("memql.workflows.runner.DRAIN_SECONDS", 0)
    return World()


@pytest.fixture
def replica(database_url, db, stacks, world):
    """`await replica(text)` installs and serves the text. With none, it is another replica."""

    async def start(text=None, roles=("bff",)):
        if text is not None:
            await install(db, COMMON + text)
        return await Replica.start(stacks(), database_url, world, frozenset(roles))

    return start
