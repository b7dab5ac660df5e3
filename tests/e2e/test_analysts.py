"""Views and declared keys from YAML, through `memql check`, `memql dev` and a real psql."""

import asyncio
import re

import pytest

from memql.client import Client
from memql.errors import Unauthenticated
from memql.store.embedded import BINARIES
from tests.harness import eventually, memql

KEY = "0123456789abcdef" * 2
RESOURCES = f"""
apiVersion: memql.io/v1alpha1
kind: Bundle
metadata: {{name: bank}}
spec:
  views: [creditLimit]
  files:
    concepts.memql: |
      concept creditLimit {{ maxAmount float  holder string  pin string @secret }}
      concept memo {{ text string }}
---
apiVersion: memql.io/v1alpha1
kind: ApiKey
metadata: {{name: teller}}
spec: {{user: teller, role: writer, domains: [bank], secretRef: {{name: teller}}}}
---
apiVersion: v1
kind: Secret
metadata: {{name: teller}}
stringData: {{key: "{KEY}"}}
"""


@pytest.fixture
def resources(tmp_path):
    file = tmp_path / "project" / "bank.yaml"
    file.parent.mkdir()
    file.write_text(RESOURCES)
    return file


async def psql(url, statement):
    pipe, command = asyncio.subprocess.PIPE, (BINARIES / "psql", "-XAt", url, "-c", statement)
    process = await asyncio.create_subprocess_exec(*command, stdout=pipe, stderr=pipe)
    return b"".join(await process.communicate()).decode().strip()


async def test_psql_as_the_reader_reads_a_view_and_nothing_more(spawn, resources, tmp_path):
    dev = await spawn("dev", resources, "--data", tmp_path / "data", env={"MEMQL_DATABASE_URL": ""})
    url = (await eventually(lambda: re.search("psql '(.*)'", dev.log.read_text())))[1]
    teller = await dev.stack.enter_async_context(Client(dev.url, KEY))
    await teller.put("v1:bank:creditLimit", "a", {"maxAmount": 12.5, "holder": "Ada", "pin": "X"})

    read = 'SELECT id, "createdBy", "maxAmount" * 2, holder FROM bank."creditLimit"'
    assert await psql(url, read) == "a|teller|25.0|Ada"
    assert "does not exist" in await psql(url, 'SELECT pin FROM bank."creditLimit"')
    reachable = """SELECT oid::regclass FROM pg_class
        WHERE relnamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema')
        AND has_table_privilege(oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER')"""
    assert await psql(url, reachable) == 'bank."creditLimit"'
    for statement in (
        "SELECT * FROM memql.rows",
        "SELECT * FROM memql.api_keys",
        "SELECT memql.fence(NULL, NULL, NULL)",
        "CREATE TABLE bank.mine ()",
        "CREATE SCHEMA mine",
        "SET ROLE memql",
    ):
        assert "permission denied" in await psql(url, statement)

    edited = RESOURCES.replace("holder string", "holder string @secret")
    resources.write_text(edited.replace(KEY, KEY[::-1]))

    async def has_followed():
        return "does not exist" in await psql(url, read)

    async def is_rotated():
        return (await dev.http.get("/v1/concepts", headers={"Authorization": bearer})).ok

    bearer = f"Bearer {KEY[::-1]}"
    await eventually(has_followed)
    await eventually(is_rotated)
    await eventually(lambda: is_refused(teller))
    assert "Traceback" not in dev.log.read_text()


async def is_refused(client):
    try:
        await client.concepts()
    except Unauthenticated:
        return True
    return False


async def test_check_judges_views_and_keys_without_repeating_a_key(resources):
    resources.write_text(RESOURCES.replace(KEY, "hunter2").replace("[creditLimit]", "[credit]"))
    checked = await memql("check", resources, "--json")
    codes = [found["code"] for found in checked.json["refusals"]]
    assert (checked.code, codes) == (1, ["view_unknown", "key_too_short"])
    assert "hunter2" not in checked.out + checked.err

    resources.write_text(RESOURCES.rpartition("---")[0])
    checked = await memql("check", resources, "--json")
    assert (checked.code, checked.json["warnings"][0]["code"]) == (0, "secret_missing")
