"""The manual's shell and Python examples that no feature's own test runs."""

import re
import shutil
import sys
import textwrap

import pytest
from aiohttp.test_utils import TestServer

from examples.shop.warehouse import stocked
from tests.harness import OWNER_KEY, ROOT, SHOP, eventually, free_port
from tests.manual import blocks, shell

TIDY = """@trigger(schedule="0 0 3 * * *")
automation tidy { return 1 }
"""


@pytest.fixture
async def shop(spawn, stacks, tmp_path):
    """`memql dev` on the shop. It gives a shell with the two variables, beside examples/shop."""
    warehouse = await stacks().enter_async_context(TestServer(stocked().application()))
    connector = shutil.copytree(SHOP, tmp_path / "examples" / "shop") / "warehouse.yaml"
    connector.write_text(connector.read_text().replace(":8099", f":{warehouse.port}"))
    dev = await spawn("dev", connector.parent)
    await eventually(lambda: dev.client.query("shop.products"))

    def run(script):
        return shell(script, tmp_path, MEMQL_URL=dev.url, MEMQL_KEY=OWNER_KEY, CURSOR="")

    return run


async def test_the_api_and_the_change_feed(shop, tmp_path):
    write, keys = blocks("reference/api.md", "sh")
    assert '"cents":4200' in await shop(write)
    *make, revoke = keys.splitlines()
    listed = await shop("\n".join(make))
    [key] = re.findall(r"(?m)^(\w{12}) +storefront", listed)
    await shop(re.sub(r"\w{12}", key, revoke))
    assert '"createdBy":"connector:warehouse"' in await shop(*blocks("data/changes.md", "sh"))

    [example] = blocks("reference/api.md", "python")
    program = (
        f"import asyncio\nasync def main():\n{textwrap.indent(example, ' ')}asyncio.run(main())"
    )
    (tmp_path / "client.py").write_text(program)
    printed = await shop("python client.py")
    assert "v1:shop:product mirror warehouse" in printed
    assert printed.endswith("change it in warehouse\n")


async def test_trying_a_mapping_and_a_reconcile(shop, tmp_path):
    record = '{"id": "mug", "name": "Mug", "stock": 1, "updated_at": "2027-01-01T00:00:00Z"}'
    (tmp_path / "saved.json").write_text(f'{{"event": "product.created", "data": {record}}}')
    listing, webhook, _ = blocks("operations/changing.md", "sh")[0].splitlines()
    assert "kettle" in await shop(listing)
    assert re.search(r"mug +valid", await shop(webhook))

    command, headings, *_ = blocks("data/data-origins.md", "console")[1].splitlines()
    assert headings.split() in [line.split() for line in (await shop(command[2:])).splitlines()]


async def test_a_users_own_automation(shop, tmp_path):
    (tmp_path / "tidy.memql").write_text(TIDY)
    install, show, remove = blocks("workflows/workflows.md", "sh")[1].splitlines()
    await shop(install)
    assert "tidy" in await shop(show)
    await shop(remove)
    assert "tidy" not in await shop(show)


async def test_eval_prints_what_the_page_shows(tmp_path):
    (tmp_path / "shed").mkdir()
    (tmp_path / "shed/automations.memql").write_text(*blocks("reference/language.md", "memql"))
    shown = re.findall(r"\$ (.*)\n(.*\n)", *blocks("reference/language.md", "console"))
    assert len(shown) == 2
    assert [(command, await shell(command, tmp_path)) for command, _ in shown] == shown


async def test_an_engine_starts_with_the_settings_for_effects(spawn, tmp_path):
    exports = [each for each in blocks("workflows/effects.md", "sh") if each.startswith("export")]
    found = dict(re.findall(r"export (\w+)='(.*?)'", "".join(exports), re.DOTALL))
    assert len(found) == 3
    found["MEMQL_EFFECT_SCRIPTS"] = found["MEMQL_EFFECT_SCRIPTS"].replace(
        "/opt/scripts/clear", sys.executable
    )
    (tmp_path / "till").mkdir()
    (tmp_path / "till/automations.memql").write_text(*blocks("workflows/effects.md", "memql"))
    assert await (await spawn("dev", tmp_path / "till", env=found)).is_ready()


async def test_the_example_worker(spawn, tmp_path):
    _, work = blocks("workflows/workers.md", "sh")
    address = f"127.0.0.1:{free_port()}"
    env = {"MEMQL_EFFECT_WORKER_ADDRESS": address}
    dev = await spawn("dev", ROOT / "examples/workers/labels", env=env)
    exported = {"MEMQL_URL": dev.url, "MEMQL_KEY": OWNER_KEY, "LABELS": str(tmp_path)}

    script = f"trap 'kill $!' EXIT\n{work}"
    await shell(script, ROOT, MEMQL_WORKER_URL=f"http://{address}", **exported)

    assert ["12 Quay St" in file.read_text() for file in tmp_path.glob("*.txt")] == [True]


async def test_the_pipeline_commands(spawn, tmp_path):
    (tmp_path / "checks.yaml").write_text(*blocks("pipelines/pipelines.md", "yaml"))
    dev = await spawn("dev", tmp_path / "checks.yaml")
    exported = {"MEMQL_URL": dev.url, "MEMQL_KEY": OWNER_KEY}
    # The last two need a run that is still going, and one that failed.
    run, *others, _, _ = blocks("pipelines/pipelines.md", "sh")[0].splitlines()

    run_id = re.search(r"[0-9a-f-]{36}", await shell(run, tmp_path, **exported))[0]
    printed = await shell("\n".join(others).replace(" ID", f" {run_id}"), tmp_path, **exported)

    assert re.search(r"test\.unit +succeeded", printed)
