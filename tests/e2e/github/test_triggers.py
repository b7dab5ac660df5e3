"""Webhooks, pull requests and check runs, between a real engine, a git server and the double."""

import asyncio
import json
import re
from datetime import timedelta
from urllib.parse import urlencode

import aiohttp
import pytest
import yaml

from memql.resources.pipeline import PipelineSpec
from tests.e2e.github.double import TOKEN, app_secret
from tests.e2e.github.events import KEY, event, pull, push, signed
from tests.e2e.github.repository import FULL_NAME, pull_request
from tests.harness import eventually
from tests.manual import blocks
from tests.unit.connectors.support import Server
from tests.unit.effects.support import everything_stored
from tests.unit.pipelines.support import wait_for
from tests.unit.pipelines.triggered import declare, finished, listed, manifest, poll, shown

DEPLOY_KEY = "s3cret-deploy-key"
SECRETS = {
    "app": {"webhookSecret": f"{KEY}\n"},
    "personal": {"token": TOKEN, "webhookSecret": KEY},
    "other": {"webhookSecret": "another-key"},
    "deploy": {"DEPLOY_KEY": DEPLOY_KEY},
}
ENDLESS = "sleep 600"


class Shop:
    def __init__(self, app, git, github):
        self.app, self.git, self.github = app, git, github
        self.base = git.commit()

    def spec(self, command="true", secret="app", repository=FULL_NAME, poll=False):
        github = {"repository": repository, "apiUrl": self.github.url}
        source = {"url": self.git.url, "secretRef": {"name": secret}, "github": github}
        return {"source": source | {"poll": poll}, "pipeline": manifest(command)}

    async def declare(self, *args, **options):
        await declare(self.app, shop=self.spec(*args, **options))

    async def post(self, body, headers):
        async with self.app.http.post("/inbound/pipelines/github", data=body, headers=headers) as r:
            return r.status, await r.json(content_type=None)

    async def deliver(self, body):
        """Gives the ids of its runs."""
        status, reply = await self.post(body, signed(body))
        assert status == 202, reply
        return reply["result"]["runs"]

    async def push(self):
        (run_id,) = await self.deliver(push(self.git.commit()))
        return run_id

    async def check_of(self, run_id):
        """Once it is final, and the engine has nothing more to say."""
        await finished(self.app, run_id)
        await self.reported()
        (check,) = (c for c in self.github.check_runs.values() if c["external_id"] == run_id)
        return check

    async def reported(self):
        query = "SELECT NOT EXISTS (SELECT FROM memql.pipeline_reports)"
        await eventually(lambda: self.app.db.pool.fetchval(query))


@pytest.fixture
async def shop(github, git, start):
    secrets = SECRETS | {"app": SECRETS["app"] | app_secret()}
    shop = Shop(await start({}, secrets=secrets, is_local=True), git, github)
    await shop.declare()
    return shop


async def test_one_commit_opens_one_run_and_one_check_however_it_is_seen(shop):
    await shop.declare(poll=True)
    await poll(shop.app)
    sha = shop.git.commit()
    body = push(sha, message="Caf\u00e9 \u2028\0 menu\n\nMore.")
    form = urlencode({"payload": body}).encode()
    *answers, _ = await asyncio.gather(*map(shop.deliver, (body, body, form)), poll(shop.app))

    (run,) = await listed(shop.app)
    assert answers == [[run["runId"]]] * 3
    check = await shop.check_of(run["runId"])
    assert (check["name"], check["head_sha"]) == ("MemQL / shop", sha)
    assert (check["status"], check["conclusion"]) == ("completed", "success")
    assert "| `test` | 1 succeeded |" in check["output"]["summary"]


async def test_git_gets_a_token_that_only_reads(shop):
    await shop.declare(poll=True)
    await poll(shop.app)
    header = shop.git.requests[-1].headers["Authorization"]
    token = aiohttp.BasicAuth.decode(header).password
    assert shop.github.tokens[token]["permissions"] == {"contents": "read"}


async def test_a_delivery_counts_only_where_it_is_signed_for_and_about(shop):
    specs = {"other-key": shop.spec(secret="other"), "other-repo": shop.spec(repository="acme/b")}
    await declare(shop.app, shop=shop.spec(), twin=shop.spec(), **specs)
    body = push(shop.base)
    for headers in ({}, signed(body, "wrong"), signed(body, ""), signed(body + b" ")):
        status, problem = await shop.post(body, headers)
        assert (status, problem["code"]) == (401, "signature_invalid")
    assert await shop.deliver(push(shop.base, repository="acme/elsewhere")) == []
    assert await listed(shop.app) == []

    status, _ = await shop.post(body, signed(body) | {"X-GitHub-Event": "release"})
    opened = sorted((run["pipeline"], run["event"]) for run in await listed(shop.app))
    assert (status, opened) == (202, [("shop", "push"), ("twin", "push")])


async def test_other_events_open_nothing_and_malformed_ones_are_named(shop):
    closed = pull("closed", pull_request(1, shop.base, shop.base, state="closed"))
    pushes = (push(shop.base, "refs/heads/topic"), push(shop.base, "refs/tags/main"))
    for body in (
        event("ping"),
        event("issues-opened"),
        closed,
        push("0" * 40, deleted=True),
        *pushes,
    ):
        assert await shop.deliver(body) == []
    about = {"action": "opened", "repository": {"full_name": FULL_NAME}}
    for body in (
        b"[]",
        b"{",
        push("--upload-pack=x"),
        json.dumps(about | {"pull_request": 1}).encode(),
    ):
        assert (await shop.post(body, signed(body)))[0] == 400
    assert await listed(shop.app) == []


async def test_a_release_and_a_merge_group_each_run_once(shop):
    shop.git.git("tag", "--message=One", "v1.0")
    published = event("release-published", release={"id": 7, "tag_name": "v1.0"})
    (release,) = await shop.deliver(published)
    run = await finished(shop.app, release)
    assert (run["event"], run["sha"], run["version"]) == ("release", shop.base, "v1.0")
    assert await shop.deliver(published) == [release]

    group = {"head_sha": shop.base, "base_sha": shop.base, "head_ref": "refs/heads/queue/pr-1"}
    (queued,) = await shop.deliver(event("merge-group-checks-requested", merge_group=group))
    assert (await shop.check_of(queued))["conclusion"] == "success"
    assert [run["event"] for run in await listed(shop.app)] == ["merge_group", "release"]


async def test_a_fork_does_not_run_and_its_check_fails(shop):
    from_fork = pull_request(1, shop.base, shop.base, fork=True)
    (run_id,) = await shop.deliver(pull("opened", from_fork))
    check, run = await shop.check_of(run_id), await shown(shop.app, run_id)
    assert (check["conclusion"], run["conclusion"], run["steps"]) == ("failure", "refused", [])
    assert "pipeline_fork_refused" in check["output"]["summary"]
    again = event("check-suite-rerequested", check_suite={"head_sha": shop.base})
    assert await shop.deliver(again) == shop.git.requests == []

    (own,) = await shop.deliver(pull("opened", pull_request(2, shop.base, shop.base)))
    assert (await finished(shop.app, own))["conclusion"] == "success"


async def test_a_new_head_cancels_only_that_pull_requests_older_runs(shop):
    await shop.declare(ENDLESS)
    first, second, third, apart = (shop.git.commit() for _ in range(4))

    async def moved(number, sha, before):
        described = pull_request(number, sha, shop.base)
        return (await shop.deliver(pull("synchronize", described, before=before)))[0]

    (pushed,) = await shop.deliver(push(first))
    oldest, other = await moved(1, first, shop.base), await moved(2, apart, shop.base)
    newest = await moved(1, third, second)
    await moved(1, second, first)  # which GitHub sent earlier, and arrives late

    assert (await shop.check_of(oldest))["conclusion"] == "cancelled"
    for run_id in (pushed, other, newest):
        assert "cancelledBy" not in await shown(shop.app, run_id)


async def test_the_poll_follows_open_pull_requests(shop):
    pulls, shop.github.page_size = shop.github.pulls, 1
    shop.git.git("switch", "--create", "topic")
    old, first, second, theirs = (shop.git.commit() for _ in range(4))
    shop.git.git("switch", "main")
    pulls[1] = pull_request(1, old, shop.base)
    await shop.declare(ENDLESS, poll=True)
    assert await poll(shop.app) == []

    pulls[2] = pull_request(2, first, shop.base)
    pulls[3] = pull_request(3, theirs, shop.base, fork=True)
    fork, own = await poll(shop.app)
    assert (own["pullRequest"], own["sha"], own["event"]) == (2, first, "pull_request")
    assert (await finished(shop.app, fork["runId"]))["conclusion"] == "refused"

    pulls[2] = pull_request(2, second, shop.base)
    assert [run["sha"] for run in await poll(shop.app)] == [second]
    assert (await finished(shop.app, own["runId"]))["conclusion"] == "cancelled"


async def test_asking_for_a_check_again_opens_one_more_attempt(shop):
    check = await shop.check_of(await shop.push())
    facts = {key: check[key] for key in ("head_sha", "external_id")}
    asked = event("check-run-rerequested", action="rerequested", check_run=facts)
    (second,) = await shop.deliver(asked)
    await shop.check_of(second)
    assert await shop.deliver(asked) == [second]

    suite = event("check-suite-rerequested", check_suite={"head_sha": check["head_sha"]})
    assert await shop.deliver(suite) == await shop.deliver(suite)
    assert [run["attempt"] for run in await listed(shop.app)] == [3, 2, 1]


async def test_a_failed_step_shows_the_masked_end_of_its_log(shop):
    spec = shop.spec('seq 100; echo "the key is $DEPLOY_KEY"; exit 3')
    spec["pipeline"]["stages"][0]["steps"][0]["secrets"] = ["DEPLOY_KEY"]
    await declare(shop.app, shop=spec | {"secrets": {"DEPLOY_KEY": {"name": "deploy"}}})
    check = await shop.check_of(await shop.push())

    assert (check["conclusion"], check["output"]["title"]) == ("failure", "Failed in test")
    assert "exited with 3" in check["output"]["text"] and "    1\n" not in check["output"]["text"]
    assert check["output"]["text"].endswith("    100\n    the key is ***\n\n")
    stored = await everything_stored(shop.app.db)
    assert not any(token in stored for token in shop.github.tokens)


async def test_a_403_stops_no_run_and_is_not_asked_again(shop):
    await shop.declare(secret="personal")
    assert (await finished(shop.app, await shop.push()))["conclusion"] == "success"
    await shop.reported()
    assert "checks/create" in shop.github.requests and shop.github.check_runs == {}


async def test_a_rate_limit_on_reports_stops_no_clone(shop):
    shop.github.token_lifetime = timedelta(minutes=1)  # so that each clone needs a new one
    shop.github.refuse("checks/create", 403, headers={"Retry-After": "600"})
    for _ in range(2):
        assert (await finished(shop.app, await shop.push()))["conclusion"] == "success"
        await eventually(lambda: "checks/create" in shop.github.requests)
    assert shop.github.requests.count("checks/create") == 1


async def test_a_lost_creation_and_a_lost_verdict_are_both_made_good(shop):
    earlier = await shop.check_of(await shop.push())
    shop.github.lose("checks/create", "after")
    shop.github.lose("checks/update", "before")
    shop.github.refuse("checks/update", 429, headers={"Retry-After": "1"})
    rerun = await shop.app.client.builtin("pipelines.pipelinesRerun", runId=earlier["external_id"])

    assert (await shop.check_of(rerun["runId"]))["conclusion"] == "success"
    assert len(shop.github.check_runs) == 2


async def test_a_verdict_reached_during_a_report_is_sent_after_it(shop, tmp_path):
    await shop.declare(wait_for(tmp_path / "go"))
    held = shop.github.hold("checks/update", "after")
    run_id = await shop.push()
    await held.reached.wait()
    (check,) = shop.github.check_runs.values()
    assert (check["status"], check["output"]["title"]) == ("in_progress", "Running test")

    (tmp_path / "go").touch()
    await finished(shop.app, run_id)
    held.released.set()
    assert (await shop.check_of(run_id))["conclusion"] == "success"


async def test_the_manuals_example_runs_reports_and_notifies(github, git, start):
    resource, commands = blocks("pipelines/pipeline-triggers.md", "yaml|sh")
    spec = yaml.safe_load(resource)["spec"]
    named = PipelineSpec.model_validate(spec).source.on_github.repository
    spec["source"] |= {"url": git.url, "github": {"repository": named, "apiUrl": github.url}}
    package = {
        "formatVersion": 1,
        "pipeline": manifest("true", {"name": "tell", "channel": "team"}),
    }
    git.commit(files={"memql-package.yaml": yaml.safe_dump(package)})

    async with Server(lambda _: 200) as chat:
        values = {**app_secret(), "webhookSecret": KEY, "url": chat.url}
        secrets = {
            command.split()[0]: {key: values[key] for key in re.findall(r"=(\w+)=", command)}
            for command in commands.split("kubectl create secret generic ")[1:]
        }
        shop = Shop(await start({}, secrets=secrets, is_local=True), git, github)
        await declare(shop.app, shop=spec)
        assert (await shop.check_of(await shop.push()))["conclusion"] == "success"
        assert len(chat.seen) == 1
