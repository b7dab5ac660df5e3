"""Reads that share a round trip get the answers that they would get alone."""

import asyncio

import pytest
from asyncpg import DivisionByZeroError

from memql.store.reads import rounds

DIVIDE = "SELECT 60 / $1::int, now()"
"""`now()` is the start of the round."""


@pytest.fixture
def reads(db, monkeypatch):
    monkeypatch.setattr(rounds, "ROUND_SECONDS", 60)
    return rounds.Rounds(db)


async def test_a_statement_shares_rounds_once_it_is_known_to_be_quick(reads):
    first = await asyncio.gather(*(reads.fetch(DIVIDE, [n]) for n in (1, 2, 3)))
    later = await asyncio.gather(*(reads.fetch(DIVIDE, [n]) for n in (4, 5, 6)))

    assert [quotient for quotient, _ in (*first, *later)] == [60, 30, 20, 15, 12, 10]
    assert len({started for _, started in first}) == 3
    assert len({started for _, started in later}) == 1


async def test_a_read_that_fails_fails_alone(reads):
    await reads.fetch(DIVIDE, [1])

    before, failed, after = await asyncio.gather(
        *(reads.fetch(DIVIDE, [n]) for n in (2, 0, 3)), return_exceptions=True
    )

    assert (before[0], type(failed), after[0]) == (30, DivisionByZeroError, 20)


async def test_a_read_that_hangs_does_not_keep_the_others_in_its_round(db, reads, monkeypatch):
    monkeypatch.setattr(rounds, "SHARED_SECONDS", 0.05)
    wait = "SELECT $1::bigint, pg_advisory_xact_lock_shared($1)"
    await reads.fetch(wait, [1])
    async with db.session() as other:
        await other.execute("SELECT pg_advisory_lock(7)")
        hanging, quick = reads.fetch(wait, [7]), reads.fetch(wait, [2])

        assert (await quick)[0] == 2
        assert not hanging.done()

    assert (await hanging)[0] == 7
