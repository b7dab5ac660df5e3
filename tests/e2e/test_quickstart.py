"""docs/quickstart.md, as far as the cluster."""

from tests.harness import OWNER_KEY, eventually
from tests.manual import blocks, shell


async def test_the_quickstart_works_as_written(spawn, tmp_path):
    make, run, write, webhook, look, _ = blocks("quickstart.md", "sh")
    await shell(make, tmp_path)
    assert run == "memql dev my-project\n"
    dev = await spawn("dev", tmp_path / "my-project", "--data", tmp_path / "data")
    exported = {"MEMQL_URL": dev.url, "MEMQL_KEY": OWNER_KEY}

    await shell(write + webhook, tmp_path, **exported)

    async def has_both_tasks():
        return len((await dev.client.call("query", "app.openTasks", {})).result) == 2

    await eventually(has_both_tasks)
    shown = await shell(look, tmp_path, **exported)
    for text in ('"name": "Acme"', "Welcome Acme", "v1:app:customer", "mirror_write_refused"):
        assert text in shown
    assert "WARN" not in dev.log.read_text().upper()
