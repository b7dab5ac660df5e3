"""Runs in a pod, with servers/git.py as `gitserver`: serves the files in its first argument."""

import json
import sys
from pathlib import Path

from aiohttp import web
from gitserver import GitServer


class InPod(GitServer):
    def serve(self, port):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._answer)
        web.run_app(app, port=port)


if __name__ == "__main__":
    server = InPod(Path("/tmp/git"), token=Path("/given/token").read_text())
    print(server.commit("Add the tests", json.loads(sys.argv[1])), flush=True)
    server.serve(8099)
