"""Engines in processes of their own are killed, and nothing is lost or done twice."""

import asyncio
import json

import pytest
import yaml

from memql.pipelines.source.access import webhook_keys
from memql.resources.pipeline import PipelineSpec
from tests.e2e.github.double import app_secret
from tests.e2e.github.events import KEY, push, signed
from tests.e2e.github.repository import FULL_NAME
from tests.harness import eventually
from tests.unit.connectors.support import Server
from tests.unit.pipelines.support import Ci, codes
from tests.unit.pipelines.triggered import QUICK_REQUESTS, declare, finished, manifest


@pytest.fixture
def dev(spawn, database_url, tmp_path):
    """Each call starts another `memql dev` on the same database, with the Pipeline `p`."""

    async def dev(spec, secret):
        documents = [
            {"apiVersion": "memql.io/v1alpha1", "kind": "Pipeline", "spec": spec},
            {"apiVersion": "v1", "kind": "Secret", "stringData": secret},
        ]
        file = tmp_path / "pipeline.yaml"
        file.write_text(yaml.safe_dump_all(d | {"metadata": {"name": "p"}} for d in documents))
        options = ("--database-url", database_url, "--data", tmp_path / "data")
        return Ci(await spawn("dev", file, *options, env=QUICK_REQUESTS))

    return dev


async def test_a_notification_is_not_sent_twice(dev):
    async def never_answer(_):
        await asyncio.Future()

    async with Server(never_answer) as chat:
        spec = {
            "pipeline": manifest("true", {"name": "tell", "channel": "team"}),
            "channels": {"team": {"secretRef": {"name": "p"}}},
        }
        first = await dev(spec, {"url": chat.url})
        run = await first.start()
        await eventually(lambda: chat.seen)
        await first.app.kill()

        second = await dev(spec, {"url": chat.url})
        run = await second.ended(run)
        assert codes(run) == {"test.unit": None, "tell.notify": "pipeline_notify_uncertain"}
        assert len(chat.seen) == 1


@pytest.mark.parametrize("moment", ["before", "after"])
async def test_a_check_run_is_created_once(dev, github, git, moment):
    git.commit()
    on_github = {"repository": FULL_NAME, "apiUrl": github.url}
    source = {"url": git.url, "secretRef": {"name": "p"}, "github": on_github}
    spec = {"source": source, "pipeline": manifest()}
    first, held = await dev(spec, app_secret()), github.hold("checks/create", moment)
    run = await first.start()
    await held.reached.wait()
    await first.app.kill()

    await dev(spec, app_secret())
    await eventually(lambda: any("conclusion" in check for check in github.check_runs.values()), 60)
    assert [check["external_id"] for check in github.check_runs.values()] == [run["runId"]]


async def test_a_bff_with_only_its_keyring_answers_once_the_run_is_durable(
    github, git, start, spawn, tmp_path
):
    on_github = {"repository": FULL_NAME, "apiUrl": github.url}
    source = {"url": git.url, "secretRef": {"name": "p"}, "github": on_github}
    spec, secrets = {"source": source, "pipeline": manifest()}, {"p": {"webhookSecret": KEY}}
    await declare(await start({}, roles=["edge"]), p=spec)
    keys = webhook_keys("p", PipelineSpec.model_validate(spec), secrets.get)
    (tmp_path / "keys.json").write_text(json.dumps({"keys": keys}))
    env = {"MEMQL_WEBHOOK_KEYS_FILE": str(tmp_path / "keys.json")}
    bff, body = await spawn("serve", "--role", "bff", env=env), push(git.commit())

    async with bff.http.post("/inbound/pipelines/github", data=body, headers=signed(body)) as reply:
        (run_id,) = (await reply.json())["result"]["runs"]
    await bff.kill()
    successor = await start(secrets=secrets, is_local=True)
    assert (await finished(successor, run_id))["conclusion"] == "success"
