import contextlib

import pytest

from tests.e2e.depot import Depot


@pytest.fixture
async def depot(tmp_path):
    async with contextlib.AsyncExitStack() as stack:
        yield await Depot(tmp_path / "project").open(stack)
