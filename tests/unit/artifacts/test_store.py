"""The artifact store's promises: identity, verified bytes, quota, pins and retirement."""

import asyncio
import hashlib
import os
import shutil
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer, TestServer

from memql.effects.artifacts import catalog, pins, store, volume_client, volume_server
from memql.effects.artifacts.records import MAX_BYTES, Content, Producer
from memql.effects.artifacts.store import Artifacts
from memql.errors import Conflict, Invalid, NotFound, TooLarge, Unavailable
from tests.harness import eventually, free_port

STEP = Producer("ana", "run-1", "test.unit")


def content(data, path="a"):
    return Content(path, len(data), hashlib.sha256(data).hexdigest())


async def stream(data):
    yield data


class Slow:
    """An upload that has sent all its bytes, and ends when it is told to."""

    def __init__(self, artifacts, data, path="a"):
        self.began, self._go = asyncio.Event(), asyncio.Event()
        self.task = asyncio.create_task(artifacts.put(STEP, content(data, path), self._send(data)))

    async def _send(self, data):
        yield data[:-1]
        yield data[-1:]
        self.began.set()
        await self._go.wait()

    async def finish(self):
        self._go.set()
        return await self.task


async def bytes_of(artifacts, artifact):
    return b"".join([chunk async for chunk in artifacts.read(artifact)])


async def age_every_try(db):
    await db.pool.execute(
        "UPDATE memql.artifact_objects SET expires_at = expires_at - '2h'::interval"
    )


@pytest.fixture
async def connection(db):
    async with db.pool.acquire() as connection:
        yield connection


@pytest.fixture
def configured(db, monkeypatch):
    def configured(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"MEMQL_ARTIFACT_{name.upper()}", value)
        return Artifacts(db)

    return configured


async def test_an_identity_takes_one_content_for_good(artifacts, files):
    first = await artifacts.put_bytes(STEP, "a", b"one")
    assert await artifacts.put(STEP, content(b"one"), stream(b"never read")) == first
    for data, media_type in ((b"two", None), (b"one", "text/plain")):
        with pytest.raises(Conflict, match="artifact_conflict"):
            await artifacts.put_bytes(STEP, "a", data, media_type)
    again = await artifacts.put_bytes(Producer("ana", "run-1", "test.unit", 2), "a", b"two")
    assert [await bytes_of(artifacts, each) for each in (first, again)] == [b"one", b"two"]
    async with artifacts.private_copy(first) as copy:
        assert copy.read_bytes() == b"one"
    assert len(files()) == 2 and not copy.exists()


@pytest.mark.parametrize("sent", [b"", b"righ", b"wrong", b"right, and more"])
async def test_other_bytes_than_were_stated_are_kept_nowhere(artifacts, files, db, sent):
    with pytest.raises(Invalid, match="artifact_mismatch"):
        await artifacts.put(STEP, content(b"right"), stream(sent))
    await eventually(lambda: not files())
    assert await catalog.of_run(artifacts.db, "run-1") == [] and not await catalog.is_used(db)
    assert (await artifacts.put(STEP, content(b"right"), stream(b"right"))).status == "ready"


@pytest.mark.parametrize(
    "path",
    ["", "/etc/passwd", "../a", "a/../../b", "a//b", "..\\a", "a\n", "a\0", "\udc80", "é" * 513],
)
def test_a_path_that_is_not_plainly_relative_is_refused(path):
    with pytest.raises(Invalid, match="artifact_path_invalid"):
        content(b"", path)


async def test_a_file_past_the_limit_is_refused_unread(artifacts, tmp_path):
    with (tmp_path / "huge").open("wb") as unreadable:
        unreadable.truncate(MAX_BYTES + 1)
        with pytest.raises(TooLarge, match="2 GiB"):
            await artifacts.put_file(STEP, "huge", unreadable)


async def test_storage_that_damages_what_it_is_sent_earns_no_receipt(artifacts, files):
    upload = Slow(artifacts, bytes(6 << 20))
    await upload.began.wait()
    [partial] = await eventually(lambda: [f for f in files() if f.stat().st_size >= 5 << 20])
    with partial.open("r+b") as file:
        file.write(b"x")
    with pytest.raises(Conflict, match="artifact_corrupt"):
        await upload.finish()
    assert files() == [] and await catalog.of_run(artifacts.db, "run-1") == []


async def test_of_two_uploads_at_once_the_first_to_finish_is_kept(artifacts, files):
    late = Slow(artifacts, b"same")
    await late.began.wait()
    first = await artifacts.put(STEP, content(b"same"), stream(b"same"))
    kept = [file for file in files() if "#" not in file.name]
    assert await late.finish() == first
    assert files() == kept


async def test_quota_is_reserved_first_for_each_owner_and_freed_by_retirement(configured):
    artifacts = configured(quota="10B")
    pending = Slow(artifacts, b"123456")
    await pending.began.wait()
    with pytest.raises(Conflict, match="ana keeps 6 B of 10 B"):
        await artifacts.put_bytes(STEP, "b", b"12345")
    await artifacts.put_bytes(Producer("ben", "run-2", "x"), "b", b"12345")
    await artifacts.retire((await pending.finish()).id)

    many = (artifacts.put_bytes(STEP, f"part-{n}", b"123") for n in range(8))
    outcomes = await asyncio.gather(*many, return_exceptions=True)
    assert sum(not isinstance(outcome, Conflict) for outcome in outcomes) == 3


async def test_what_a_crash_left_half_written_is_swept_and_blocks_no_retry(app, configured, files):
    artifacts = configured(quota="4B")
    crashed = await catalog.intend(app.db, STEP, content(b"full"), None)
    key = await catalog.reserve(app.db, crashed, 4)
    half = Path(os.environ["MEMQL_ARTIFACT_DIRECTORY"], f"{key}#1")
    half.parent.mkdir()
    half.write_bytes(b"fu")

    stored = await artifacts.put_bytes(STEP, "a", b"full")
    await app.engine.artifact_service.sweep()
    assert half.exists(), "its writer might still be at work"
    await age_every_try(app.db)
    await app.engine.artifact_service.sweep()
    assert [file.read_bytes() for file in files()] == [b"full"]
    await artifacts.verify(stored)
    async with app.http.get("/metrics") as metrics:
        assert "\nmemql_artifact_bytes 4.0\n" in await metrics.text()


async def test_tries_that_storage_failed_use_up_no_quota(configured):
    async def full_disk(request):
        if request.method == "PUT":
            return web.Response(status=503, text="No space left on device")
        return web.Response(status=404)

    async with RawTestServer(full_disk) as volume:
        artifacts = configured(quota="4B", volume_url=str(volume.make_url("")), volume_key="k")
        for _ in range(3):
            with pytest.raises(Unavailable, match="No space left"):
                await artifacts.put_bytes(STEP, "a", b"full")


async def test_a_small_artifact_does_not_wait_behind_large_ones(configured, monkeypatch):
    monkeypatch.setattr(store, "LARGE_WRITES", 1)
    artifacts = configured()
    first = Slow(artifacts, bytes(5 << 20), "first")
    await first.began.wait()
    second = Slow(artifacts, bytes(5 << 20), "second")
    await eventually(lambda: artifacts.db.pool.fetchval("SELECT count(*) = 2 FROM memql.artifacts"))
    await artifacts.put_bytes(STEP, "small", b"small")
    assert not second.began.is_set()
    await asyncio.gather(first.finish(), second.finish())


async def test_a_writer_that_outlived_its_try_cannot_commit(artifacts, db):
    frozen = Slow(artifacts, b"late")
    await frozen.began.wait()
    await age_every_try(db)
    with pytest.raises(Unavailable, match="artifact_overdue"):
        await frozen.finish()
    assert await catalog.of_run(artifacts.db, "run-1") == []


async def test_a_tombstone_stops_a_writer_that_is_late(artifacts, files):
    late = Slow(artifacts, b"late")
    await late.began.wait()
    await artifacts.retire(STEP.id_of("a"))
    with pytest.raises(Conflict, match="artifact_retired"):
        await late.finish()
    with pytest.raises(Conflict, match="artifact_retired"):
        await artifacts.put_bytes(STEP, "a", b"late")
    assert files() == []


async def test_a_pinned_artifact_outlives_its_run_until_it_is_released(app, connection, files):
    artifacts, sweep = app.engine.artifacts, app.engine.artifact_service.sweep
    pinned = await artifacts.put_bytes(STEP, "a", b"pinned")
    await artifacts.put_bytes(STEP, "b", b"loose")
    for _ in range(2):
        await pins.pin(connection, "release 1", [pinned.id])
    with pytest.raises(Conflict, match="release 1 still needs it"):
        await artifacts.retire(pinned.id)
    await catalog.let_go(connection, "run-1")
    await sweep()
    assert await catalog.of_run(artifacts.db, "run-1") == [
        await pins.require(connection, "release 1", pinned.id)
    ]

    await pins.release(connection, "release 1")
    await sweep()
    assert files() == [] and not await catalog.is_used(app.db)
    with pytest.raises(Conflict, match="artifact_not_pinned"):
        await pins.require(connection, "release 1", pinned.id)


async def test_a_reference_pins_one_set_wholly_and_never_after_its_release(artifacts, connection):
    a, b, gone = [(await artifacts.put_bytes(STEP, path, b"")).id for path in ("a", "b", "gone")]
    await artifacts.retire(gone)
    with pytest.raises(Conflict, match="artifact_retired"):
        await pins.pin(connection, "one", [b, gone])
    await pins.pin(connection, "one", [a])
    with pytest.raises(Conflict, match="artifact_reference_conflict"):
        await pins.pin(connection, "one", [a, b])

    await pins.release(connection, "early")
    with pytest.raises(Conflict, match="artifact_reference_released"):
        await pins.pin(connection, "early", [b])
    await artifacts.retire(b)


async def test_retirement_waits_for_a_pin_that_is_under_way(artifacts, db):
    artifact = await artifacts.put_bytes(STEP, "a", b"a")
    async with db.transaction() as connection:
        await pins.pin(connection, "one", [artifact.id])
        retiring = asyncio.create_task(artifacts.retire(artifact.id))
        await eventually(
            lambda: db.pool.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted")
        )
    with pytest.raises(Conflict, match="artifact_pinned"):
        await retiring


async def test_a_copy_of_the_directory_serves_the_same_receipts(artifacts, configured, tmp_path):
    artifact = await artifacts.put_bytes(STEP, "a", b"kept")
    original, moved = artifacts.settings.directory, configured(directory=str(tmp_path / "new"))
    with pytest.raises(NotFound, match="artifact_lost"):
        await moved.verify(artifact)
    shutil.copytree(original, tmp_path / "new", dirs_exist_ok=True)
    assert await bytes_of(moved, artifact) == b"kept"


async def test_a_volume_is_waited_for_and_opens_only_to_its_key(configured, tmp_path):
    port = free_port()
    artifacts = configured(volume_url=f"http://127.0.0.1:{port}", volume_key="right")
    storing = asyncio.create_task(artifacts.put_bytes(STEP, "a", b"early"))
    await eventually(lambda: catalog.is_used(artifacts.db))  # at which the operator starts its pod
    async with TestServer(volume_server.application(tmp_path, "right"), port=port) as server:
        async with aiohttp.request("GET", server.make_url("/metrics")) as metrics:
            assert "\nmemql_artifact_volume_used_ratio 0." in await metrics.text()
        artifact = await storing
        assert await bytes_of(artifacts, artifact) == b"early"
        stranger = configured(volume_key="wrong")
        with pytest.raises(Unavailable, match="another MEMQL_ARTIFACT_VOLUME_KEY"):
            await stranger.verify(artifact)
        with pytest.raises(Unavailable, match="another MEMQL_ARTIFACT_VOLUME_KEY"):
            await stranger.put_bytes(STEP, "b", b"b")
        with pytest.raises(Invalid, match="artifact_mismatch"):
            await artifacts.put(STEP, content(b"right", "c"), stream(b"wrong"))


async def test_quota_is_not_freed_while_the_bytes_cannot_be_deleted(app, configured, monkeypatch):
    artifact = await app.engine.artifacts.put_bytes(STEP, "a", b"a")
    monkeypatch.setattr(volume_client, "START_SECONDS", 0.1)
    away = configured(volume_url=f"http://127.0.0.1:{free_port()}", volume_key="k")
    with pytest.raises(Unavailable, match="its pod does not answer"):
        await away.retire(artifact.id)
    assert await catalog.is_used(app.db)
    await app.engine.artifact_service.sweep()
    assert not await catalog.is_used(app.db)
