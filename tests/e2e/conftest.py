import contextlib
import os
import shutil

import pytest

from tests.e2e.github.double import Double
from tests.scenarios.depot import Depot


@pytest.fixture
async def depot(tmp_path):
    async with contextlib.AsyncExitStack() as stack:
        yield await Depot(tmp_path / "project").open(stack)


@pytest.fixture
async def github():
    if not (shutil.which("npm") or os.environ.get("CI")):
        pytest.skip("needs npm, to fetch GitHub's OpenAPI description")
    async with Double().running() as double:
        yield double
