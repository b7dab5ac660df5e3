"""Artifacts in real processes, on each kind of storage. With `-s`, it prints its measures."""

import asyncio
import hashlib
import io
import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import aiohttp
import pytest

from memql.effects.artifacts import grants
from memql.effects.artifacts.records import Content, Producer
from memql.effects.artifacts.store import Artifacts
from memql.effects.artifacts.uploads import upload
from memql.errors import Invalid, Unavailable
from tests.harness import eventually, free_port, install
from tests.manual import blocks
from tests.servers.proxy import Proxy
from tests.servers.registry import run_server
from tests.servers.seaweed import ACCESS_KEY, seaweed  # noqa: F401

STEP = Producer("ana", "run-1", "build.image")
GIB = 1 << 30


@dataclass
class Storage:
    settings: Callable[[str | None], dict]
    """For an engine, which reaches it at the given URL instead of its own."""
    keys: Callable[[], list]
    url: str = ""
    server: asyncio.subprocess.Process | None = None


@pytest.fixture
async def storage(request, stacks, tmp_path):
    root = tmp_path / "volume"

    def files():
        return [file for file in root.rglob("*") if file.is_file()]

    if request.param == "s3":
        bucket = request.getfixturevalue("seaweed").with_new_prefix()
        yield Storage(bucket.settings, bucket.keys, bucket.endpoint)
    elif request.param == "directory":
        yield Storage(lambda _: {"MEMQL_ARTIFACT_DIRECTORY": str(root)}, files)
    else:
        url, key = f"http://127.0.0.1:{(port := free_port())}", {"MEMQL_ARTIFACT_VOLUME_KEY": "k"}
        env = os.environ | key | {"MEMQL_ARTIFACT_DIRECTORY": str(root)}
        command = sys.executable, "-m", "memql.effects.artifacts.volume_server", str(port)
        server = await run_server(stacks(), tmp_path / "log", url, *command, "127.0.0.1", env=env)
        yield Storage(lambda at: key | {"MEMQL_ARTIFACT_VOLUME_URL": at or url}, files, url, server)
    shutil.rmtree(root, ignore_errors=True)


@pytest.fixture
async def bff(spawn, db):
    await install(db, {})
    return lambda settings: spawn("serve", "--role", "bff", env=settings)


@pytest.fixture
async def token(db):
    return await grants.issue(db, STEP, timedelta(hours=1), GIB)


@pytest.fixture
def in_bucket(seaweed, db, monkeypatch):  # noqa: F811
    def in_bucket(**changes):
        for name, value in (seaweed.with_new_prefix().settings() | changes).items():
            monkeypatch.setenv(name, value)
        return Artifacts(db)

    return in_bucket


def megabytes(process, field):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) * 1024 / 1e6


@pytest.mark.timeout(300)
@pytest.mark.parametrize("storage", ["directory", "volume", "s3"], indirect=True)
async def test_a_gibibyte_goes_in_and_out_in_under_100_mb(storage, bff, token, tmp_path):
    engine = await bff(storage.settings(None))
    processes = {"engine": engine.process, "volume": storage.server}
    idle = {name: megabytes(each, "VmRSS") for name, each in processes.items() if each}

    with (tmp_path / "sparse").open("w+b") as file:
        file.truncate(GIB)
        started = time.monotonic()
        receipt = await upload(engine.url, token, "image.tar", file)
    uploaded, digest = time.monotonic(), hashlib.sha256()
    async for chunk in engine.client.artifact(receipt["id"]):
        digest.update(chunk)

    extra = {name: round(megabytes(processes[name], "VmHWM") - idle[name]) for name in idle}
    print(f"\nin {uploaded - started:.1f} s, out {time.monotonic() - uploaded:.1f} s, MB {extra}")
    assert (receipt["size"], receipt["sha256"]) == (GIB, digest.hexdigest())
    assert max(extra.values()) < 100
    await engine.client.builtin("platform.retireArtifact", artifactId=receipt["id"])
    assert storage.keys() == []


@pytest.mark.parametrize("storage", ["volume", "s3"], indirect=True)
@pytest.mark.parametrize("when", ["before", "after"])
async def test_a_second_process_finishes_what_a_killed_one_began(
    storage, when, bff, token, stacks, db
):
    proxy, data = await Proxy(storage.url).open(stacks()), os.urandom(1000)
    # S3 gets its parts by PUT, and joins them on a POST.
    held = proxy.hold(when, *(("PUT", "") if storage.server else ("POST", "uploadId")))
    first, second = await asyncio.gather(*(bff(storage.settings(proxy.url)) for _ in range(2)))
    query = {"path": "app", "sha256": hashlib.sha256(data).hexdigest()}
    headers = {"Authorization": f"Bearer {token}"}
    sending = asyncio.ensure_future(
        first.http.put("/artifacts", params=query, data=data, headers=headers)
    )
    await held.reached.wait()
    await first.kill()
    with pytest.raises(aiohttp.ClientError):
        await sending
    assert await second.client.builtin("platform.listArtifacts") == []

    receipt = await upload(second.url, token, "app", io.BytesIO(data))
    assert b"".join([chunk async for chunk in second.client.artifact(receipt["id"])]) == data
    assert len(storage.keys()) == 1
    if when == "after":
        assert proxy.count("PUT") == 1, "the bytes that had arrived were not adopted"
        return

    held.released.set()  # the dead process's write lands after all
    await eventually(lambda: len(storage.keys()) == 2)
    await db.pool.execute(
        "UPDATE memql.artifact_objects SET expires_at = expires_at - '2h'::interval"
    )
    third = await bff(storage.settings(None))
    await eventually(lambda: len(storage.keys()) == 1)
    assert b"".join([chunk async for chunk in third.client.artifact(receipt["id"])]) == data


async def test_a_refused_upload_is_aborted_in_the_bucket(in_bucket, seaweed):  # noqa: F811
    async def chunks():
        yield b"wrong"
        assert len(seaweed.unfinished_uploads()) == before + 1

    artifacts = in_bucket()
    await artifacts.put_bytes(STEP, "empty", b"")
    before = len(seaweed.unfinished_uploads())
    with pytest.raises(Invalid, match="artifact_mismatch"):
        await artifacts.put(STEP, Content("a", 5, "0" * 64), chunks())
    assert len(seaweed.unfinished_uploads()) == before


async def test_a_wrong_key_is_named_as_the_cause_and_never_shown(in_bucket):
    artifacts = in_bucket(MEMQL_ARTIFACT_S3_SECRET_ACCESS_KEY="was-revoked")
    with pytest.raises(Unavailable, match="refuses our credentials") as failure:
        await artifacts.put_bytes(STEP, "a", b"a")
    assert ACCESS_KEY not in str(failure.value) and "was-revoked" not in str(failure.value)


async def test_the_manual_works_as_written_and_dev_keeps_the_bytes_with_its_data(
    spawn, tmp_path, monkeypatch
):
    resource, commands, *_ = blocks("pipelines/artifacts.md", "yaml|sh")
    (tmp_path / "report.yaml").write_text(resource)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MEMQL_ARTIFACT_DIRECTORY")
    dev = await spawn("dev", "report.yaml")
    run, listing, get, retire = (shlex.split(s, comments=True)[1:] for s in commands.splitlines())

    assert (await dev.cli(*run)).code == 0
    get[-1] = retire[-1] = (await dev.cli(*listing)).out.splitlines()[1].split()[0]
    await dev.cli(*get)
    [kept] = tmp_path.glob(".memql/artifacts/*/*")
    assert (tmp_path / "report.txt").read_text() == kept.read_text() == "fine\n"
    await dev.cli(*retire)
    assert not kept.exists()
