"""Effects with real processes: engines that are killed, and the two example workers."""

import asyncio
import contextlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.harness import ROOT, eventually, free_port, install
from tests.unit.effects.support import BUNDLE, Service, effects, only_effect, raises

EXAMPLE = ROOT / "examples" / "workers"
PRINT = "integration.labels.print"


@pytest.fixture(scope="session")
def python():
    return sys.executable, EXAMPLE / "python" / "printer.py"


@pytest.fixture(scope="session")
def javascript(tmp_path_factory):
    if not (shutil.which("npm") or os.environ.get("CI")):
        pytest.skip("needs Node.js and npm")
    folder = tmp_path_factory.mktemp("javascript")
    ignore = shutil.ignore_patterns("node_modules")
    shutil.copytree(EXAMPLE / "javascript", folder, ignore=ignore, dirs_exist_ok=True)
    subprocess.run(["npm", "install", "--ignore-scripts", "--no-audit"], cwd=folder, check=True)
    return "node", folder / "printer.js"


@pytest.fixture(params=["python", "javascript"])
def command(request):
    return request.getfixturevalue(request.param)


@dataclass
class Office:
    """The example bundle under `memql dev`, and a worker that prints into `folder`."""

    spawn: object
    command: tuple
    folder: Path
    stack: contextlib.AsyncExitStack
    address: str

    async def start_engine(self, **env):
        env["MEMQL_EFFECT_WORKER_ADDRESS"] = self.address
        self.engine = await self.spawn("dev", EXAMPLE / "labels", env=env)

    async def start_worker(self):
        token = (await self.engine.cli("worker", "add", "printer", PRINT)).out.strip()
        env = {"MEMQL_WORKER_URL": f"http://{self.address}", "MEMQL_WORKER_TOKEN": token}
        self.worker = await asyncio.create_subprocess_exec(
            *self.command, env={**os.environ, **env, "LABELS": str(self.folder)}
        )
        self.stack.push_async_callback(kill, self.worker)
        await eventually(self._has_dialled)

    async def ship_while_paused(self):
        """Returns once the worker is in the middle of the call."""
        (self.folder / "paused").touch()
        shipping = asyncio.create_task(self.ship("12 Quay St"))
        await eventually(self._is_waiting)
        return asyncio.gather(shipping, return_exceptions=True)

    def ship(self, address):
        return self.engine.client.automation("labels.ship", address=address)

    def resume(self):
        (self.folder / "paused").unlink()

    def labels(self):
        return [file.read_text() for file in self.folder.glob("*.txt")]

    async def _has_dialled(self):
        return "seenAt" in (await self.engine.client.builtin("platform.listWorkers"))[0]

    async def _is_waiting(self):
        return "waiting" in (await only_effect(self.engine, "acting")).get("output", "")


@pytest.fixture
def office(spawn, command, tmp_path, stacks):
    return Office(spawn, command, tmp_path, stacks(), f"127.0.0.1:{free_port()}")


async def kill(process):
    with contextlib.suppress(ProcessLookupError):
        process.kill()
    await process.wait()


def runs(engine, **filters):
    return engine.client.builtin("platform.listRuns", **filters)


async def test_a_worker_prints_fails_is_cancelled_and_is_removed(office):
    await office.start_engine()
    await office.start_worker()
    engine = office.engine

    file = await office.ship("Åse, 1 Fjordveien")
    assert (office.folder / file).read_text() == "Åse, 1 Fjordveien\n"
    shown = await engine.cli("effect", "show", (await effects(engine))[0]["id"])
    assert shown.out.endswith("waiting for the printer\nprinted\n")

    with raises("worker_failed", "label_blank"):
        await office.ship(" ")

    shipping = await office.ship_while_paused()
    (run,) = await runs(engine, status="running")
    await engine.client.builtin("platform.cancelRun", runId=run["id"])
    await only_effect(engine, "uncertain")
    assert (await shipping)[0].code == "run_cancelled"

    assert PRINT in (await engine.cli("worker", "list")).out
    await engine.cli("worker", "remove", "printer")
    assert await office.worker.wait() == 1
    assert len(office.labels()) == 1


async def test_a_call_that_finishes_while_its_engine_is_dead_is_not_uncertain(office):
    await office.start_engine()
    await office.start_worker()
    shipping = await office.ship_while_paused()
    await office.engine.kill()
    await shipping
    office.resume()
    await eventually(office.labels)

    await office.start_engine()
    await eventually(lambda: runs(office.engine, status="succeeded"))
    effect = await only_effect(office.engine, "succeeded")
    assert (effect["attempts"], effect["output"]) == (1, "waiting for the printer\nprinted\n")
    assert office.labels() == ["12 Quay St\n"]


async def test_a_worker_that_is_told_to_stop_finishes_its_call_first(office):
    await office.start_engine()
    await office.start_worker()
    shipping = await office.ship_while_paused()
    office.worker.terminate()
    office.resume()
    assert (await shipping)[0].endswith(".txt")
    assert await office.worker.wait() == 0


async def test_a_dead_workers_call_is_looked_up_before_it_is_tried_again(office):
    await office.start_engine(MEMQL_EFFECT_WORKER_SECONDS="10")
    await office.start_worker()
    shipping = await office.ship_while_paused()
    await kill(office.worker)
    office.resume()
    await office.start_worker()

    assert (await shipping)[0].endswith(".txt")
    assert (await only_effect(office.engine, "succeeded"))["attempts"] == 2
    assert office.labels() == ["12 Quay St\n"]


async def test_an_engine_killed_just_before_or_after_a_write_never_writes_twice(spawn, db):
    ways = {"confirmed": "api", "keyed": "once", "blind": "api"}
    async with Service().running() as service:
        await install(db, BUNDLE)
        env = {"MEMQL_EFFECT_DESTINATIONS": service.destinations(seconds=8, bounded=True)}
        first = await spawn("serve", "--role", "bff", env=env)
        calls = []
        for way, destination in ways.items():
            for moment in ("before", "after"):
                path = f"/{way}-{moment}"
                service.upsets[("/once" if way == "keyed" else "/v1") + path] = [f"hang {moment}"]
                confirm = f"{path}/receipt" if way == "confirmed" else None
                args = {"destination": destination, "path": path, "confirm": confirm}
                calls.append(first.client.automation("t.insist", **args))
        calling = asyncio.gather(*calls, return_exceptions=True)
        await eventually(lambda: len(service.held) == 6)
        await first.kill()
        await calling

        second = await spawn("serve", "--role", "bff", env=env)

        async def have_ended():
            return not await runs(second, status="running")

        await eventually(have_ended)

    assert sorted(service.written) == [
        "/once/keyed-after",
        "/once/keyed-before",
        "/v1/blind-after",
        "/v1/confirmed-after",
        "/v1/confirmed-before",
    ]
    failed = await runs(second, status="failed")
    assert [run["error"]["code"] for run in failed] == ["effect_uncertain"] * 2
    uncertain = {effect["target"] for effect in await effects(second, status="uncertain")}
    assert uncertain == {"POST api/blind-before", "POST api/blind-after"}


async def test_a_script_runs_beside_the_worker_service_and_leaves_the_log_clean(
    spawn, db, tmp_path
):
    script = tmp_path / "hello"
    script.write_text("""#!/bin/sh\nsleep 600 &\nprintf '{"ok":true,"result":%s}' "$(cat)"\n""")
    script.chmod(0o700)
    await install(db, BUNDLE)
    env = {
        "MEMQL_EFFECT_SCRIPTS": json.dumps({"hello": {"path": str(script)}}),
        "MEMQL_EFFECT_WORKER_ADDRESS": f"127.0.0.1:{free_port()}",
        "MEMQL_LOG_LEVEL": "warning",
    }
    engine = await spawn("serve", "--role", "bff", env=env)
    params = {"text": "x" * 200_000}
    assert await engine.client.automation("t.runScript", script="hello", params=params) == params
    await engine.stop()
    assert (engine.process.returncode, engine.log.read_text()) == (0, "")
