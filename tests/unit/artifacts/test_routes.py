"""Artifacts over HTTP and from the command line."""

import asyncio
import hashlib
import io
import os
from datetime import timedelta

import aiohttp
import pytest
from yarl import URL

from memql.client import Client
from memql.effects.artifacts import catalog, grants
from memql.effects.artifacts.records import Producer
from memql.effects.artifacts.uploads import upload
from memql.errors import Conflict, Forbidden, NotFound, TooLarge, Unauthenticated
from tests.harness import OWNER_KEY, eventually

STEP = Producer("ana", "run-1", "test.unit")
HOUR = timedelta(hours=1)
AS_OWNER = {"Authorization": f"Bearer {OWNER_KEY}"}


async def downloaded(client, artifact_id):
    return b"".join([chunk async for chunk in client.artifact(artifact_id)])


@pytest.mark.parametrize("size", [0, 5, 6 << 20])
async def test_a_token_uploads_for_its_step_and_a_repeat_gives_the_same_receipt(app, size):
    token, data = await grants.issue(app.db, STEP, HOUR, 8 << 20), os.urandom(size)
    receipt = await upload(app.url, token, "out/a b+c&.txt", io.BytesIO(data))
    assert receipt == await upload(app.url, token, "out/a b+c&.txt", io.BytesIO(data))
    [stored] = await catalog.of_run(app.db, "run-1", "test.unit", 1)
    assert stored.shown() == receipt
    assert (stored.owner, stored.path, stored.media_type) == ("ana", "out/a b+c&.txt", "text/plain")
    assert await downloaded(app.client, stored.id) == data


async def test_a_token_is_good_for_nothing_else_and_a_key_is_no_token(app):
    token = await grants.issue(app.db, STEP, HOUR, 100)
    receipt = await upload(app.url, token, "a", io.BytesIO(b"a"))
    async with Client(app.url, token) as step:
        with pytest.raises(Unauthenticated):
            await downloaded(step, receipt["id"])

    expired = await grants.issue(app.db, Producer("ana", "run-2", "x"), -HOUR, 100)
    await grants.revoke(app.db, STEP)
    for refused in (token, expired, OWNER_KEY):
        with pytest.raises(Unauthenticated):
            await upload(app.url, refused, "b", io.BytesIO(b"b"))


async def test_a_token_bounds_all_of_a_steps_files_together(app, files):
    token = await grants.issue(app.db, STEP, HOUR, 100)
    await upload(app.url, token, "a", io.BytesIO(b"a" * 60))
    with pytest.raises(TooLarge, match="past 100 B"):
        await upload(app.url, token, "b", io.BytesIO(b"b" * (30 << 20)))
    await upload(app.url, token, "c", io.BytesIO(b"c" * 40))
    assert len(files()) == 2


async def test_an_upload_that_breaks_off_leaves_nothing_and_can_be_sent_again(app, files):
    data = os.urandom(12 << 20)
    token = await grants.issue(app.db, STEP, HOUR, len(data))
    _, writer = await asyncio.open_connection("127.0.0.1", URL(app.url).port)
    writer.write(
        f"PUT /artifacts?path=big&sha256={hashlib.sha256(data).hexdigest()} HTTP/1.1\r\n"
        f"Host: memql\r\nAuthorization: Bearer {token}\r\n"
        f"Content-Length: {len(data)}\r\n\r\n".encode()
        + data[:-1]
    )
    await eventually(files)
    writer.close()
    await eventually(lambda: not files())
    receipt = await upload(app.url, token, "big", io.BytesIO(data))
    assert await downloaded(app.client, receipt["id"]) == data


async def test_an_artifact_is_for_its_owner_and_those_who_may_read_runs(app):
    artifact = await app.engine.artifacts.put_bytes(STEP, "a", b"private")
    ana, ben = await app.client_for("ana", "reader"), await app.client_for("ben", "writer")
    assert await downloaded(ana, artifact.id) == b"private"
    assert await ana.builtin("platform.listArtifacts") == [artifact.shown()]
    row = await app.client.get("v1:platform:artifact", artifact.id)
    assert row.payload["sha256"] == artifact.sha256

    assert await ben.builtin("platform.listArtifacts") == []
    with pytest.raises(NotFound):
        await downloaded(ben, artifact.id)
    with pytest.raises(NotFound):
        await ben.builtin("platform.retireArtifact", artifactId=artifact.id)
    with pytest.raises(Forbidden):
        await ana.builtin("platform.retireArtifact", artifactId=artifact.id)

    cy = await app.client_for("cy", "admin")
    assert await cy.builtin("platform.listArtifacts") == [artifact.shown()]
    assert await downloaded(cy, artifact.id) == b"private"
    with pytest.raises(Forbidden, match="artifact_not_yours"):
        await cy.builtin("platform.retireArtifact", artifactId=artifact.id)

    limited = {"user": "ana", "role": "owner", "domains": ["identity"]}
    made = await app.client.request("POST", ("v1", "keys"), limited)
    async with Client(app.url, made.result["key"]) as client:
        with pytest.raises(Forbidden):
            await downloaded(client, artifact.id)


async def test_a_private_artifact_is_kept_from_the_clusters_owners_too(app):
    artifact = await app.engine.artifacts.put_bytes(STEP, "a", b"mine", is_private=True)
    assert await downloaded(await app.client_for("ana"), artifact.id) == b"mine"
    with pytest.raises(Forbidden, match="artifact_private"):
        await downloaded(app.client, artifact.id)
    developer = await app.client_for("ben", "developer")
    assert await developer.builtin("platform.listArtifacts") == []
    with pytest.raises(NotFound):
        await developer.builtin("platform.showArtifact", artifactId=artifact.id)


async def test_a_download_is_never_active_content_and_its_name_stays_text(app):
    page = await app.engine.artifacts.put_bytes(STEP, 'site/é"; x=y.html', b"<script></script>")
    async with app.http.get(f"/v1/artifacts/{page.id}", headers=AS_OWNER) as response:
        assert page.media_type == "text/html"
        assert response.content_type == "application/octet-stream"
        assert response.headers["X-Content-Type-Options"] == "nosniff"
        assert response.content_disposition.type == "attachment"
        assert response.content_disposition.filename == 'é"; x=y.html'


async def test_damaged_bytes_never_download_whole(app, files, tmp_path):
    small = await app.engine.artifacts.put_bytes(STEP, "small", b"s" * 10)
    large = await app.engine.artifacts.put_bytes(STEP, "large", b"l" * (4 << 20))
    for file in files():
        file.write_bytes(b"x" + file.read_bytes()[1:])

    with pytest.raises(Conflict, match="artifact_corrupt"):
        await downloaded(app.client, small.id)
    async with app.http.get(f"/v1/artifacts/{large.id}", headers=AS_OWNER) as response:
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.read()

    (kept := tmp_path / "kept").write_text("as it was")
    failed = await app.cli("artifact", "get", large.id, "-o", kept)
    assert (failed.code, kept.read_text()) == (1, "as it was")
    assert "download broke off" in failed.err


async def test_the_command_lists_downloads_and_retires(app, tmp_path, monkeypatch, files):
    monkeypatch.chdir(tmp_path)
    report = await app.engine.artifacts.put_bytes(STEP, "out/report.txt", b"fine\n")
    await app.engine.artifacts.put_bytes(Producer("ana", "run-2", "x"), "other", b"")
    listed = await app.cli("artifact", "list", "--run", "run-1", "--json")
    assert listed.json == [report.shown()]

    assert (await app.cli("artifact", "get", report.id)).code == 0
    assert (tmp_path / "report.txt").read_text() == "fine\n"
    assert "file_exists" in (await app.cli("artifact", "get", report.id)).err
    assert (await app.cli("artifact", "get", report.id, "-o", "-")).out == "fine\n"

    assert (await app.cli("artifact", "retire", report.id, "--json")).json["status"] == "retired"
    assert len(files()) == 1
    with pytest.raises(Conflict, match="artifact_retired"):
        await downloaded(app.client, report.id)
