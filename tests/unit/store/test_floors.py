from types import SimpleNamespace

import pytest

from memql.store import floors
from memql.store.floors import Floor

SLOW = 0.1


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(floors, "time", clock)
    return clock


def scan(floor, clock, queue, whole_seconds=SLOW):
    """Takes the head of what the scan can see, and gives where it started."""
    with floor.scan() as since:
        clock.now += whole_seconds if since == 0 else 0.001
        seen = sorted(position for position in queue if position >= since)
        floor.saw(seen)
    queue.difference_update(seen[:1])
    clock.now += 0.01
    return since


def test_quick_scans_are_all_whole(clock):
    floor, queue = Floor(lag=1), set(range(1, 1000))

    assert {scan(floor, clock, queue, whole_seconds=0.001) for _ in range(999)} == {0}
    assert floor.patience(60) == 60


def test_slow_scans_are_rationed_and_the_others_start_near_the_head(clock):
    floor = Floor(lag=1)
    starts = [scan(floor, clock, {n}) for n in range(1, 3000)]

    late = list(enumerate(starts))[1000:]
    assert 5 < sum(since == 0 for _, since in late) < 20
    assert all(n - since < 200 for n, since in late if since)


def test_an_entry_that_commits_within_the_lag_is_never_passed_by(clock):
    floor, late = Floor(lag=1), {}
    for n in range(1, 3000):
        late[n - 0.5] = clock.now + 0.99
        committed = {position for position, at in late.items() if at <= clock.now}
        with floor.scan() as since:
            clock.now += 0.011 if since else SLOW
            floor.saw([*committed, n])
        assert since <= min(committed, default=n)
        late = {position: at for position, at in late.items() if position not in committed}


def test_an_entry_put_back_below_the_floor_is_found_after_a_bounded_wait(clock):
    floor, queue = Floor(lag=1), {5}
    for n in range(10, 1000):
        scan(floor, clock, {n}, whole_seconds=60 if n == 900 else SLOW)
    assert scan(floor, clock, queue) > 5

    assert floor.patience(60) <= floors.LONGEST_PAUSE
    clock.now += floor.patience(60) + 1e-9
    scan(floor, clock, queue)

    assert not queue
