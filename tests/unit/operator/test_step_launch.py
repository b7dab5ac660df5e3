"""The moments between two calls, which a test on a cluster cannot aim a crash at."""

import itertools
from collections import defaultdict

import pytest

from memql.pipelines.intents import UNCERTAIN, Intents
from memql.pipelines.records import Trigger
from memql.resources.pipeline import PipelineSpec
from memql_operator.kube import Kind, name_of
from memql_operator.steps.launch import Launched, Launcher
from tests.harness import eventually
from tests.unit.operator.objects import BOOK, secret

STEPS = [{"name": "unit", "run": "true", "secrets": ["TOKEN"]}]
MANIFEST = {"image": "python:3", "stages": [{"name": "test", "steps": STEPS}]}


class Crash(Exception):
    pass


class Objects:
    """Keeps what it is sent, and can end the operator just after its nth write."""

    def __init__(self):
        self.kept = defaultdict(dict, {Kind.SECRET: {"keys": secret("keys", TOKEN="first")}})
        self.crash_after = None
        self.resumed = []
        self._writes = itertools.count(1)

    async def find(self, kind, name):
        return self.kept[kind].get(name)

    async def list(self, kind, _):
        return self.kept[kind]

    async def create(self, kind, body):
        assert name_of(body) not in self.kept[kind]
        body["metadata"]["uid"] = f"uid-{id(body)}"
        self.kept[kind][name_of(body)] = body
        self._written()
        return body

    async def patch(self, kind, name, body):
        self.kept[kind][name]["metadata"] |= body["metadata"]
        self.resumed.append(self.kept[kind][name])
        self._written()

    def _written(self):
        if next(self._writes) == self.crash_after:
            raise Crash


@pytest.fixture
def kube():
    return Objects()


@pytest.fixture
async def launcher(start, kube, installation, release):
    runs = (await start(BOOK)).engine.pipelines.runs
    spec = PipelineSpec.model_validate(
        {"pipeline": MANIFEST, "secrets": {"TOKEN": {"name": "keys"}}}
    )
    await runs.declare({"checks": spec})
    await runs.open("checks", Trigger(), "ada")
    return Launcher(kube, installation, release, runs)


async def taken(launcher):
    [intent] = await eventually(Intents(launcher.runs).take)
    return intent


async def launch(launcher):
    return await launcher.launch(await taken(launcher))


@pytest.mark.parametrize("writes", [1, 2, 3])
async def test_a_successor_starts_the_step_once_wherever_the_operator_died(launcher, kube, writes):
    kube.crash_after = writes
    with pytest.raises(Crash):
        await launch(launcher)
    assert isinstance(await launch(launcher), Launched)
    assert len(kube.resumed) == 1


async def test_an_adopted_step_masks_the_value_that_it_was_given(launcher, kube):
    await launch(launcher)
    kube.kept[Kind.SECRET]["keys"] = secret("keys", TOKEN="second")
    assert (await launch(launcher)).secrets == ["first"]


async def test_a_vanished_job_is_not_run_again_even_by_a_deposed_operator(launcher, kube):
    stale = await taken(launcher)
    await launch(launcher)
    del kube.kept[Kind.SECRET][kube.kept[Kind.JOB].popitem()[0]]
    assert await launch(launcher) == UNCERTAIN
    assert await launcher.launch(stale) == UNCERTAIN
    assert len(kube.resumed) == 1


async def test_a_step_that_lacks_a_secret_or_was_cancelled_gets_no_job(launcher, kube):
    kube.kept[Kind.SECRET].clear()
    assert (await launch(launcher)).code == "pipeline_secret_missing"
    await launcher.runs.cancel((await taken(launcher)).run, "ada")
    assert (await launch(launcher)).status == "cancelled"
    assert kube.kept[Kind.JOB] == {}
