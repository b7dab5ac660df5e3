"""Reading repositories from real git servers."""

import asyncio
import shlex
import shutil
from subprocess import PIPE

import asyncssh
import pytest

from memql.pipelines.source import git
from memql.pipelines.source.git import Head, Repository
from memql.resources.pipeline_source import Source
from tests.harness import eventually, free_port
from tests.servers.git import ENVIRONMENT, GitServer
from tests.unit.effects.support import raises

TOKEN = "glpat-0123456789"


@pytest.fixture
async def server(tmp_path):
    async with GitServer(tmp_path / "served").running() as server:
        yield server


async def test_branches_and_tags_resolve_by_their_exact_names(server):
    repository = Repository(server.url)
    with raises("git_branch_missing"):
        await repository.head()
    first, second = server.commit(), server.commit("Add a kettle\n\nIt boils.")
    server.git("branch", "nested/refs/heads/dev", first)
    server.git("tag", "light", first)
    server.git("tag", "--message=One", "v1", first)

    assert await repository.head() == await repository.head("main") == Head("main", second)
    assert [await repository.tag(name) for name in ("light", "v1")] == [first, first]
    assert await repository.title(second) == "Add a kettle"
    for branch in ("dev", "*", "--upload-pack=false"):
        with raises("git_branch_missing"):
            await repository.head(branch)
    with raises("git_tag_missing"):
        await repository.tag("v")


async def test_a_file_is_read_as_it_was_at_a_commit(server):
    (server.folder / "link").symlink_to("ci/p.yaml")
    old = server.commit(files={"ci/p.yaml": "old", "big": "x" * (git.MAX_OUTPUT_BYTES * 2)})
    server.commit(files={"ci/p.yaml": "new"})
    repository = Repository(server.url)

    assert await repository.file_at(old, "ci/p.yaml") == b"old"
    for path in ("missing", "link", "ci", "ci/", ".", "*", "--help"):
        assert await repository.file_at(old, path) is None
    with raises("git_output_too_large"):
        await repository.file_at(old, "big")
    with raises("git_commit_invalid"):
        await repository.file_at("--upload-pack=false", "big")


async def test_changes_are_counted_from_where_a_branch_began(server):
    server.commit(files={"a": "1", "b": "1"})
    server.git("switch", "--create", "topic")
    server.git("mv", "a", "café a")
    topic = server.commit()
    server.git("switch", "main")
    base = server.commit(files={"b": "2"})

    assert await Repository(server.url).changed(base, topic) == ["a", "café a"]
    assert await Repository(server.url).changed("0" * 40, topic) is None


async def test_a_credential_is_used_and_left_nowhere(server, tmp_path):
    sha, server.token = server.commit(files={"a": "1"}), TOKEN
    folder = tmp_path / "workspace"
    folder.mkdir()
    await Repository(server.url, {"token": f"{TOKEN}\n"}).checkout(sha, folder)

    assert (folder / "a").read_text() == "1"
    header = server.requests[-1].headers["Authorization"].split()[1]
    kept = b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())
    assert TOKEN.encode() not in kept and header.encode() not in kept
    for secret in ({}, {"username": "ana", "password": "wrong"}):
        with raises("git_failed", "check the token or password"):
            await Repository(server.url, secret).head()


async def test_a_credential_follows_no_redirect(server, tmp_path):
    async with GitServer(tmp_path / "elsewhere").running() as other:
        sha, server.redirect_to = other.commit(), other.url
        with raises("git_failed", "302"):
            await Repository(server.url, {"token": TOKEN}).head()
        assert other.requests == []
        assert (await Repository(server.url).head()).sha == sha


async def test_the_git_protocol_works_too(server):
    sha, port = server.commit(), free_port()
    daemon = await asyncio.create_subprocess_exec(
        *(f"{server.git('--exec-path')}/git-daemon", "--listen=127.0.0.1", f"--port={port}"),
        *("--export-all", f"--base-path={server.folder.parent}"),
        env=ENVIRONMENT,
    )
    try:
        repository = Repository(f"git://127.0.0.1:{port}/shop.git")
        assert await eventually(lambda: repository.changed(sha, server.commit(files={"a": "1"})))
    finally:
        daemon.kill()
        await daemon.wait()


@pytest.mark.skipif(not shutil.which("ssh"), reason="needs ssh")
async def test_ssh_takes_a_key_as_people_save_it_and_only_a_known_host(server):
    async def pump(source, sink):
        while chunk := await source.read(1 << 16):
            sink.write(chunk)
        sink.write_eof()

    async def upload_pack(session):
        command = ("git", "upload-pack", shlex.split(session.command)[1])
        process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE)
        await asyncio.gather(
            pump(session.stdin, process.stdin), pump(process.stdout, session.stdout)
        )
        session.exit(await process.wait())

    def public(key):
        return key.export_public_key().decode()

    sha = server.commit()
    host, ours, other = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(3))
    async with asyncssh.listen(
        "127.0.0.1",
        port=0,
        server_host_keys=[host],
        authorized_client_keys=asyncssh.import_authorized_keys(public(ours)),
        process_factory=upload_pack,
        encoding=None,
    ) as ssh:
        url = f"ssh://git@127.0.0.1:{ssh.get_port()}{server.folder}"
        key = ours.export_private_key().decode().strip().replace("\n", "\r\n")

        def trusting(known):
            hosts = f"[127.0.0.1]:{ssh.get_port()} {public(known)}"
            return Repository(url, {"sshKey": key, "knownHosts": hosts})

        assert (await trusting(host).head()).sha == sha
        with raises("git_failed", "Host key verification failed"):
            await trusting(other).head()


async def test_a_server_that_never_answers_is_given_up_on(monkeypatch):
    monkeypatch.setattr(git, "ASK_SECONDS", 0.5)
    held = []
    async with await asyncio.start_server(lambda *ends: held.append(ends), "127.0.0.1") as silent:
        with raises("git_failed", "within 0.5 s"):
            await Repository(f"http://127.0.0.1:{silent.sockets[0].getsockname()[1]}/a").head()
        for _, writer in held:
            writer.close()


async def test_a_folder_is_read_only_where_that_is_allowed(server):
    sha, url = server.commit(), server.folder.as_uri()
    assert (await Repository(url, allow_local=True).head()).sha == sha
    with raises("git_url_invalid", "memql dev"):
        Repository(url)


@pytest.mark.parametrize(
    "url",
    [
        "ext::sh -c true",
        "fd::3",
        "--upload-pack=true",
        "ssh://-oProxyCommand=true/a",
        "git@example.invalid:-a",
        "/srv/shop.git",
        "https://ana:secret@example.invalid/a",
        "https://example.invalid/a\n",
    ],
)
def test_a_url_is_never_a_command_an_option_or_a_credential(url):
    with raises("git_url_invalid") as caught:
        Repository(url, allow_local=True)
    assert "ana:secret" not in caught.value.message


def test_a_github_url_names_its_repository():
    def named(url):
        github = Source(url=url).on_github
        return github and github.repository

    for url in (
        "https://github.com/a/b.c",
        "https://GitHub.com/a/b.c.git/",
        "git@github.com:a/b.c",
    ):
        assert named(url) == "a/b.c"
    assert named("https://github.com.example.invalid/a/b") is None
