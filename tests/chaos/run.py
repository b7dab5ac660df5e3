"""One run: start an installation, load it, inflict rounds of faults, and gather the evidence."""

import asyncio
import contextlib
import random
from collections import Counter

from tests.chaos import evidence
from tests.chaos.faults import Faults
from tests.chaos.load import Load
from tests.chaos.program import ORDER, PRICE
from tests.chaos.remote import Remote
from tests.chaos.site import PATIENCE_SECONDS, Site
from tests.harness import eventually


class Run:
    def __init__(self, site, load):
        self.site, self.load = site, load
        self.faults = Faults(site, load)

    async def suffer(self, faults):
        """Inflicts them together. Then every kind of work must move again, with no help."""
        async with asyncio.TaskGroup() as tasks:
            for fault in faults:
                tasks.create_task(self.faults.inflict(fault))
        before = self._progress()

        def has_recovered():
            for name, replica in self.site.replicas.items():
                if replica.engine.process.returncode is not None:
                    raise RuntimeError(f"{name} has exited; see {replica.log}")
            stuck = before.keys() - (self._progress() - before).keys()
            assert not stuck, f"no more of {sorted(stuck)} after {', '.join(map(str, faults))}"
            return True

        await eventually(has_recovered, PATIENCE_SECONDS)

    def _progress(self):
        acknowledged, remote = self.load.acknowledged, self.site.remote
        answered = {kind: acknowledged[kind] for kind in (PRICE, ORDER, "webhook")}
        return Counter(answered, pushes=len(remote.pushes), charges=len(remote.charges))


async def carry_out(folder, seed, script, env=None):
    """`script` is given the `Run` while its load is on. `env` is added to every engine's."""
    async with contextlib.AsyncExitStack() as stack:
        remote = await Remote(random.Random(f"remote {seed}")).open(stack)
        site = Site(folder, remote)
        load = Load(site, random.Random(f"load {seed}"))
        await site.open(stack, env)
        async with load.running():
            await script(Run(site, load))
        return await evidence.gather(site, load)
