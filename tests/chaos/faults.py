"""What can go wrong, and the order in which a seed makes it. Each fault heals before it returns."""

import asyncio
import contextlib
import signal
from dataclasses import dataclass

from tests.chaos.program import SHELF
from tests.chaos.site import ENGINES


@dataclass(frozen=True)
class Fault:
    target: str
    kind: str
    after: float = 0
    """Seconds from the start of its round."""
    lasts: float = 0

    def __str__(self):
        return f"{self.target}: {self.kind}"


class Faults:
    def __init__(self, site, load):
        self._site, self._load = site, load

    async def inflict(self, fault):
        await asyncio.sleep(fault.after)
        await KINDS[fault.target][fault.kind](self, fault)

    async def kill(self, fault):
        replica = self._site.replicas[fault.target]
        await replica.engine.kill()
        await replica.start()

    async def restart(self, fault):
        await self._site.replicas[fault.target].start()

    async def freeze(self, fault):
        process = self._site.replicas[fault.target].engine.process
        process.send_signal(signal.SIGSTOP)
        await asyncio.sleep(fault.lasts)
        process.send_signal(signal.SIGCONT)

    async def disconnect(self, fault):
        self._site.replicas[fault.target].relay.cut()

    async def partition(self, fault):
        relay = self._site.replicas[fault.target].relay
        with relay.stalled():
            await asyncio.sleep(fault.lasts)

    async def black_hole(self, fault):
        relay = self._site.replicas[fault.target].relay
        with relay.stalled():
            await asyncio.sleep(fault.lasts)
            relay.cut()

    async def lose_messages(self, fault):
        with self._site.replicas[fault.target].relay.losing(0.05):
            await asyncio.sleep(fault.lasts + 2)

    async def kill_backend(self, fault):
        await self._site.postgres.kill_backend()

    async def end_sessions(self, fault):
        await self._site.postgres.end_sessions()

    async def stop_database(self, fault):
        async with self._site.postgres.stopped(crash=fault.kind == "crash"):
            await asyncio.sleep(fault.lasts / 4)

    async def freeze_database(self, fault):
        async with self._site.postgres.frozen():
            await asyncio.sleep(fault.lasts)

    async def lock_rows(self, fault):
        async with self._site.postgres.locking("r1"):
            await asyncio.sleep(fault.lasts)

    async def upset_remote(self, fault):
        with self._site.remote.in_mood(fault.kind):
            await asyncio.sleep(fault.lasts)

    async def swap(self, fault):
        await self._site.swap()

    async def flip(self, fault):
        """A flip to a mirror holds a client's write of the shelf on the wire until it is done."""
        site, token = self._site, self._load.token()
        if site.eras[-1].is_mirror:
            return await site.flip()
        with contextlib.ExitStack() as traps:
            replica = site.apis[len(site.eras) // 2 % len(site.apis)]
            sprung = traps.enter_context(replica.relay.trapping(token))
            writing = asyncio.create_task(self._load.put(SHELF, token, token, replica))
            waiting = asyncio.create_task(sprung.wait())
            await asyncio.wait([writing, waiting], return_when=asyncio.FIRST_COMPLETED)
            waiting.cancel()
            await site.flip()
            site.eras[-1].met_a_late_write = sprung.is_set()
        return await writing


KINDS = {
    **{
        name: {
            "kill": Faults.kill,
            "restart": Faults.restart,
            "freeze": Faults.freeze,
            "disconnect": Faults.disconnect,
            "partition": Faults.partition,
            "black hole": Faults.black_hole,
            "lose messages": Faults.lose_messages,
        }
        for name in ENGINES
    },
    "database": {
        "crash": Faults.stop_database,
        "restart": Faults.stop_database,
        "freeze": Faults.freeze_database,
        "kill a backend": Faults.kill_backend,
        "end sessions": Faults.end_sessions,
        "lock rows": Faults.lock_rows,
    },
    "remote": dict.fromkeys(["fail", "hang", "hang up", "throttle"], Faults.upset_remote),
    "program": {"swap": Faults.swap, "flip": Faults.flip},
}


def plan(chance, count):
    """Gives rounds of faults that overlap, each on a target of its own.

    Kinds are dealt like cards, so even a short run meets most. One fault in four outlasts a lease.
    """
    decks, rounds = {}, []
    while count:
        targets = chance.sample(sorted(KINDS), min(count, chance.randint(3, 6)))
        rounds.append([])
        for target in targets:
            kinds = sorted(KINDS[target])
            deck = decks.setdefault(tuple(kinds), [])
            deck += [] if deck else chance.sample(kinds, len(kinds))
            lasts = chance.uniform(6.5, 8) if chance.random() < 0.25 else chance.uniform(0.2, 3)
            rounds[-1].append(Fault(target, deck.pop(), chance.uniform(0, 2), lasts))
        count -= len(targets)
    return rounds
