import os
from pathlib import Path

import pytest

from memql.effects.artifacts.store import Artifacts


@pytest.fixture
def artifacts(db):
    return Artifacts(db)


@pytest.fixture
def files(database_url):
    """Gives every file that the test's artifact directory holds."""
    root = Path(os.environ["MEMQL_ARTIFACT_DIRECTORY"])
    return lambda: [file for file in root.rglob("*") if file.is_file()]


@pytest.fixture
async def app(start):
    return await start({})
