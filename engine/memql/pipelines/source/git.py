"""Reads a git repository with the `git` program. Nothing else here runs it.

Git gets none of this process's configuration or credentials. Its own lie in a private folder for
as long as it runs. Neither a URL nor a ref can reach it as an option.
"""

import asyncio
import base64
import contextlib
import os
import re
import shlex
import signal
import tempfile
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

from memql.effects.masks import mask_of
from memql.errors import Invalid, MemqlError, NotFound, TooLarge, Unavailable
from memql.resources.pipeline_source import REF_CHARACTER, checked_git_url

ASK_SECONDS: Final = 20
FETCH_SECONDS: Final = 120
MAX_OUTPUT_BYTES: Final = 1 << 20
COMPARED_COMMITS: Final = 250
"""How far back a branch's starting point is looked for."""
INHERITED: Final = ("PATH", "GIT_SSL_CAINFO")

_DEFAULT_BRANCH: Final = re.compile(f"ref: refs/heads/({REF_CHARACTER}{{1,255}})")
_COMMIT: Final = re.compile(r"[0-9a-f]{40}")


@dataclass(frozen=True, slots=True)
class Head:
    branch: str
    sha: str


@dataclass(frozen=True)
class Repository:
    url: str
    secret: Mapping[str, str] = field(default_factory=dict, repr=False)
    """A `token` or a `password`, with or without a `username`; or `sshKey` and `knownHosts`."""
    allow_local: bool = False

    def __post_init__(self) -> None:
        try:
            checked_git_url(self.url)
        except ValueError as error:
            raise Invalid("git_url_invalid", f"source.url: {error}") from None
        if self.url.startswith("file:") and not self.allow_local:
            message = "only `memql dev` reads a repository from a folder; give its network URL"
            raise Invalid("git_url_invalid", message)

    async def head(self, branch: str | None = None) -> Head:
        """Of that branch, or else of the default one."""
        found = await self._listed(f"refs/heads/{branch}" if branch else "HEAD")
        if not found:
            message = f"{self.url} has no {f'branch {branch}' if branch else 'default branch'}"
            raise NotFound("git_branch_missing", f"{message}; push it, or set source.branch")
        default = _DEFAULT_BRANCH.fullmatch(found[0])
        return Head(branch or (default[1] if default else "HEAD"), _commit(found[-1]))

    async def tag(self, name: str) -> str:
        """Its commit, even if it is annotated."""
        found = await self._listed(f"refs/tags/{name}", f"refs/tags/{name}^{{}}")
        if not found:
            raise NotFound("git_tag_missing", f"{self.url} has no tag {name}; push it")
        return _commit(found[-1])

    async def file_at(self, sha: str, path: str) -> bytes | None:
        """None if that commit has no regular file there."""
        async with self._scratch(FETCH_SECONDS) as git:
            await git("fetch", "--depth=1", "--filter=blob:none", "origin", _commit(sha))
            entry, _, name = (await git("ls-tree", "-z", sha, "--", path)).partition(b"\t")
            match entry.split():
                case [b"100644" | b"100755", _, blob] if name == f"{Path(path)}\0".encode():
                    return await git("cat-file", "blob", blob.decode())
        return None

    async def title(self, sha: str) -> str:
        """The first line of the commit's message."""
        async with self._scratch(FETCH_SECONDS) as git:
            await git("fetch", "--depth=1", "--filter=tree:0", "origin", _commit(sha))
            return (await git("log", "-1", "--format=%s", sha)).decode(errors="replace").strip()

    async def changed(self, base: str, sha: str) -> list[str] | None:
        """The paths that `sha` changed since it left `base`, or None if that cannot be told."""
        with contextlib.suppress(MemqlError):
            async with self._scratch(FETCH_SECONDS) as git:
                depth, commits = f"--depth={COMPARED_COMMITS}", (_commit(base), _commit(sha))
                await git("fetch", depth, "--filter=blob:none", "origin", *commits)
                paths = await git("diff", "--name-only", "--no-renames", "-z", f"{base}...{sha}")
                return paths.decode(errors="replace").split("\0")[:-1]
        return None

    async def checkout(self, sha: str, folder: Path) -> None:
        """That one commit, with no credential left in the folder. The caller bounds the time."""
        async with self._scratch(None, folder) as git:
            await git("fetch", "--depth=1", "origin", _commit(sha))
            await git("checkout", "--quiet", "--detach", sha)

    async def _listed(self, *refs: str) -> list[str]:
        """What they point to. Git takes each as a pattern, which other names may match too."""
        async with self._scratch(ASK_SECONDS) as git:
            listing = await git("ls-remote", "--symref", "origin", *refs)
        lines = (line.partition("\t") for line in listing.decode(errors="replace").split("\n"))
        return [value for value, _, name in lines if name in refs]

    @contextlib.asynccontextmanager
    async def _scratch(
        self, seconds: float | None, folder: Path | None = None
    ) -> AsyncIterator["_Git"]:
        """An empty repository whose `origin` is this one."""
        with tempfile.TemporaryDirectory(prefix="memql-git-") as name:
            home = Path(name)
            git = _Git(self, folder or home, self._environment(home))
            try:
                async with asyncio.timeout(seconds):
                    await git("init", "--quiet", "--template=", "--initial-branch=main")
                    await git("remote", "add", "--", "origin", self.url)
                    yield git
            except TimeoutError:
                message = f"git got no whole answer from {self.url} within {seconds} s"
                raise Unavailable("git_failed", message) from None

    @property
    def _basic(self) -> str | None:
        password = (self.secret.get("token") or self.secret.get("password") or "").strip()
        user = self.secret.get("username", "x-access-token").strip()
        return base64.b64encode(f"{user}:{password}".encode()).decode() if password else None

    def _environment(self, home: Path) -> dict[str, str]:
        config = {"safe.directory": "*", "gc.auto": "0", "maintenance.auto": "false"}
        if self._basic:  # after a redirect, git would send the header to the new host
            config["http.extraHeader"] = f"Authorization: Basic {self._basic}"
            config["http.followRedirects"] = "false"
        lines = (f"[{name.replace('.', '] ')} = {value}\n" for name, value in config.items())
        files = {
            ".gitconfig": "".join(lines),
            "key": self.secret.get("sshKey", ""),
            "hosts": self.secret.get("knownHosts", ""),
        }
        for name, text in files.items():  # ssh refuses a key with CRLF, or with no last line end
            (home / name).touch(0o600)
            (home / name).write_text("\n".join(text.strip().splitlines()) + "\n")
        ssh = (
            *("ssh", "-F", os.devnull, "-i", f"{home}/key", f"-oUserKnownHostsFile={home}/hosts"),
            *("-oIdentitiesOnly=yes", "-oBatchMode=yes", "-oStrictHostKeyChecking=yes"),
        )
        return {
            **{name: os.environ[name] for name in INHERITED if name in os.environ},
            "HOME": str(home),
            "GIT_ALLOW_PROTOCOL": "https:http:ssh:git" + ":file" * self.allow_local,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_LITERAL_PATHSPECS": "1",
            "GIT_SSH_COMMAND": shlex.join(ssh),
            "GIT_TERMINAL_PROMPT": "0",
        }


@dataclass(frozen=True)
class _Git:
    repository: Repository
    folder: Path
    environment: Mapping[str, str] = field(repr=False)

    async def __call__(self, *arguments: str) -> bytes:
        try:
            process = await asyncio.create_subprocess_exec(
                *("git", *arguments),
                cwd=self.folder,
                env=self.environment,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                start_new_session=True,
            )
        except FileNotFoundError:
            raise Unavailable("git_missing", "a Pipeline with a source needs git") from None
        assert process.stdout and process.stderr
        reads = [asyncio.create_task(_bounded(pipe)) for pipe in (process.stdout, process.stderr)]
        try:
            output, log = await asyncio.gather(*reads)
            if await process.wait():
                raise Unavailable("git_failed", self._explain(arguments[0], log))
            return output
        finally:
            if process.returncode is None:  # with its helpers: ssh, git-remote-https
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await asyncio.gather(*reads, return_exceptions=True)
                await process.communicate()

    def _explain(self, command: str, log: bytes) -> str:
        repository = self.repository
        secrets = (repository.secret.get(key, "") for key in ("token", "password"))
        said = mask_of([*secrets, repository._basic or ""])(log.decode(errors="replace"))
        if "could not read Username" in said:
            said = "the server refused us; check the token or password in source.secretRef"
        return f"git {command} of {repository.url} failed: {' '.join(said.split())[-400:]}"


async def _bounded(stream: asyncio.StreamReader) -> bytes:
    try:
        await stream.readexactly(MAX_OUTPUT_BYTES + 1)
    except asyncio.IncompleteReadError as ended:
        return ended.partial
    raise TooLarge("git_output_too_large", f"git gave more than {MAX_OUTPUT_BYTES >> 20} MiB")


def _commit(sha: str) -> str:
    if not _COMMIT.fullmatch(sha):
        raise Invalid("git_commit_invalid", "a commit is named by all 40 hex digits of its SHA-1")
    return sha
