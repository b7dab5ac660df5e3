"""`memql dev`, `serve` and `call` as a person runs them."""

import asyncio
import fcntl
import os
import shutil
import socket

import pytest

from tests.harness import SHOP, eventually, memql

EMBEDDED = {"MEMQL_DATABASE_URL": ""}
NOWHERE = "postgresql://someone:hunter2@127.0.0.1:1/memql"


@pytest.fixture
def shop(tmp_path):
    return shutil.copytree(SHOP / "shop", tmp_path / "project" / "shop").parent


@pytest.fixture
def project(shop):
    yaml = (SHOP / "warehouse.yaml").read_text().replace("127.0.0.1:8099", "127.0.0.1:1")
    (shop / "warehouse.yaml").write_text(yaml)
    return shop


def is_free(folder):
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    finally:
        os.close(descriptor)
    return True


async def test_data_outlives_a_kill_and_the_database_stops_with_the_command(
    spawn, project, tmp_path
):
    private = tmp_path / "private"
    private.mkdir(mode=0o700)
    arguments = ("dev", project, "--data", private / "data")
    first = await spawn(*arguments, env=EMBEDDED)
    called = await first.cli("call", "mutation", "shop.setPrice", "productId=42", "cents=1299")
    assert called.json["payload"] == {"productId": "42", "cents": 1299}
    assert not is_free(private / "data" / "postgres")

    await first.kill()
    second = await spawn(*arguments, env=EMBEDDED)

    assert (await second.client.get("v1:shop:price", "42")).payload["cents"] == 1299
    await second.stop()
    assert second.process.returncode == 0
    assert is_free(private / "data" / "postgres")
    assert private.stat().st_mode & 0o777 == 0o700
    assert "Traceback" not in first.log.read_text() + second.log.read_text()


async def test_a_save_is_served_and_a_bad_one_keeps_the_last_good_version(spawn, project):
    dev = await spawn("dev", project)
    queries = project / "shop" / "queries.memql"

    async def is_served():
        return (await dev.cli("call", "query", "shop.prices")).code == 0

    queries.write_text(queries.read_text() + "\nquery price prices { paginate 5 }\n")
    await eventually(is_served)

    queries.write_text("query price {")
    await eventually(lambda: "queries.memql:1:" in dev.log.read_text())
    assert await is_served()


async def test_bad_input_is_named_with_no_traceback(project, database_url):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        away = {"MEMQL_URL": "http://127.0.0.1:1", "MEMQL_KEY": "k"}
        cases = {
            "connector_not_served": memql("dev", project / "shop"),
            "no such file": memql("dev", project / "absent"),
            "database_unavailable": memql("dev", project, "--database-url", NOWHERE),
            "database_url_invalid": memql("dev", project, "--database-url", "mysql://x"),
            f"port {port}": memql("dev", project, "--database-url", database_url, "--port", port),
            "MEMQL_PORT": memql("dev", project, env={"MEMQL_PORT": "eighty"}),
            "MEMQL_DATABASE_URL": memql("serve", "--role", "bff"),
            "engine_unreachable": memql("call", "query", "shop.products", env=away),
            "name=value": memql("call", "query", "shop.products", "oops", env=away),
        }
        finished = await asyncio.gather(*cases.values())

    for expected, each in zip(cases, finished, strict=True):
        assert (each.code, expected in each.err) == (1, True), each.err
        assert "Traceback" not in each.err
        assert "hunter2" not in each.err


async def test_a_pod_waits_for_its_database_instead_of_crashing(spawn):
    pod = await spawn("serve", "--role", "bff", env={"MEMQL_DATABASE_URL": NOWHERE}, ready=False)

    await eventually(lambda: "database_unavailable" in pod.log.read_text())

    async with pod.http.get("/healthz") as alive:
        assert (alive.status, await pod.is_ready()) == (200, False)
    assert "Traceback" not in pod.log.read_text()
