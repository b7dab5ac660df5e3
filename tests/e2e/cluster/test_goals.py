"""An installation has a planner, and a volume for its files, only once a goal needs them."""

import json

import pytest

from tests.e2e.cluster.site import bundle, plain_pod, resource, until
from tests.harness import eventually
from tests.scenarios import goals
from tests.servers.models import calls, says

pytestmark = pytest.mark.timeout(900)

PROVIDER = """
@vendor("OpenAI") @model("scripted")
provider local {
  params { baseUrl "http://ADDRESS:8098/v1" }
  auth { apiKey env("LOCAL_API_KEY") }
}
"""
KEY = "the-providers-key"
SERVER = """
import http.server, sys

key, replies = sys.argv[1], sys.argv[2:]

class Model(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200 if self.headers["Authorization"] == f"Bearer {key}" else 401)
        self.end_headers()
        self.wfile.write(replies.pop(0).encode())

http.server.HTTPServer(("", 8098), Model).serve_forever()
"""


async def test_the_first_goal_gets_a_planner_which_alone_has_the_providers_key(cluster):
    script = [*map(says, goals.as_file("note.md")), calls("listSoldOut"), says("Send kettles.")]
    command = ["python", "-c", SERVER, KEY, *(reply.model_dump_json() for reply in script)]
    with cluster.site("test-goals", "memql") as site:
        site.apply(
            resource("Secret", "providers", stringData={"LOCAL_API_KEY": KEY}),
            plain_pod("model", command),
        )
        site.install({"roles": {"planner": {"envSecrets": ["providers"]}}})
        address = until(lambda: site.get("pod/model")["status"].get("podIP"))
        site.apply(bundle("t", goals.STORE + PROVIDER.replace("ADDRESS", address)))
        site.settled("bundle/t")
        assert site.pods("planner") == site.pods("artifacts") == []
        assert "providers" not in json.dumps(site.pods("bff"))

        async with site.owner() as owner:
            goal_id = await goals.begin(owner, "file a reorder note")

            async def closed():
                goal = await owner.builtin("work.showGoal", goalId=goal_id)
                return goal["state"] == "closed" and goal

            goal = await eventually(closed, timeout=240)
            assert goals.answer(goal) == "Send kettles."
            chunks = owner.artifact(goal["result"]["file"]["artifactId"])
            assert b"".join([chunk async for chunk in chunks]) == b"Send kettles.\n"
        site.assert_never_crashed()
