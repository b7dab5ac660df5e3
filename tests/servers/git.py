"""A real git server on loopback: `git http-backend` behind HTTP, and a way to commit to it."""

import asyncio
import base64
import contextlib
import os
import shutil
import subprocess

from aiohttp import web
from aiohttp.test_utils import RawTestServer

ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{who}_NAME": "Test" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "test@example.com" for who in ("AUTHOR", "COMMITTER")},
}


class GitServer:
    """Serves one repository at `url`. With a `token`, only to those who show it."""

    def __init__(self, folder, token=None):
        if not (shutil.which("git") or os.environ.get("CI")):
            import pytest  # here, since the cluster tests run this file in a pod that has none

            pytest.skip("needs git")
        self.folder, self.token = folder / "shop.git", token
        self.redirect_to = None
        self.requests = []
        self.folder.mkdir(parents=True)
        self.git("init", "--initial-branch=main")
        self.git("config", "uploadpack.allowFilter", "true")

    def git(self, *arguments):
        command = ("git", "-C", self.folder, *arguments)
        done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, message="A change", files=None):
        for name, text in (files or {}).items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    @contextlib.asynccontextmanager
    async def running(self):
        async with RawTestServer(self._answer) as server:
            self.url = str(server.make_url("/shop.git"))
            yield self

    async def _answer(self, request):
        self.requests.append(request)
        if self.redirect_to:
            raise web.HTTPFound(self.redirect_to + request.path_qs.removeprefix("/shop.git"))
        shown = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic "))
        if self.token and shown.decode().partition(":")[2] != self.token:
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="git"'})
        variables = {
            "GIT_PROJECT_ROOT": str(self.folder.parent),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": request.query_string,
            "CONTENT_TYPE": request.content_type,
        }
        backend = await asyncio.to_thread(
            subprocess.run,
            ("git", "http-backend"),
            env=ENVIRONMENT | variables,
            input=await request.read(),
            capture_output=True,
        )
        head, _, body = backend.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return web.Response(
            status=int(headers.pop("Status", "200")[:3]), headers=headers, body=body
        )
