"""What is refused before a goal exists, and what is frozen when one does."""

import re

import asyncpg
import pytest

from memql.core import core_domains
from memql.errors import Conflict, MemqlError
from memql.spine.goals import any_kept
from tests.manual import blocks
from tests.scenarios.goals import STORE, admit, answer, begin, failure, kind, pursue, until
from tests.servers.models import calls

SPINES = """
use planner.builtins.{ spineRefuse, spineDraftFacts, spineCandidates, spineUseCandidate }

@template automation needy {
  args { n int! }
  return args.n
}
@template automation strays { builtin spineDraftFacts() }
@template automation misnamed { return true }
@template automation misnamedPhases { return { workSpineRecovry: "needy" } }
@template automation eager { return true }
@template automation eagerPhases { builtin spineRefuse(message: "no") }
@template automation idle { return true }
@template automation restless {
  found := builtin spineCandidates(kind: "exact")
  builtin spineUseCandidate(handle: found.candidates.first().handle)
  builtin spineCandidates(kind: "near")
}
"""


async def test_a_bad_goal_is_refused_and_leaves_nothing(store):
    app = await store(mine=SPINES)
    for args, code, complaint in [
        ({"statement": " ?! "}, "argument_invalid", "must say what is wanted"),
        ({"statement": "x" * 4001}, "goal_too_large", "4,000 characters"),
        ({"input": {"x": "x" * 70_000}}, "goal_too_large", "64 KiB"),
        ({"ceilings": {"maxModelCals": 1}}, "ceilings_invalid", "did you mean `maxModelCalls`"),
        ({"ceilings": {"tokenBudget": -1}}, "ceilings_invalid", "greater than or equal to 0"),
        ({"ceilings": {"maxRetries": "lots"}}, "ceilings_invalid", "valid integer"),
        ({"ceilings": {"costCeiling": "1e200000"}}, "ceilings_invalid", "30 digits"),
        ({"spine": "nowhere"}, "construct_unknown", "no template nowhere"),
        ({"spine": "needy"}, "spine_invalid", "needs n"),
        ({"spine": "strays"}, "recipe_operation_unknown", "spineDraftFacts"),
        ({"spine": "misnamed"}, "spine_invalid", "did you mean `workSpineRecovery`"),
        ({"spine": "eager"}, "recipe_operation_unknown", "spineRefuse"),
    ]:
        with pytest.raises(MemqlError, match=re.escape(complaint)) as raised:
            await app.client.builtin("work.createGoal", **{"statement": "go", **args})
        assert raised.value.code == code
    assert not await any_kept(app.db)


async def test_a_spine_must_end_in_exactly_one_plan(store):
    app = await store(mine=SPINES)
    await admit(app.client, "go", template="soldOutTitles")
    for spine in ("idle", "restless"):
        assert failure(await pursue(app.client, "go", spine=spine)) == "spine_invalid"


async def test_a_goal_keeps_its_built_in_recipes_through_an_upgrade(start, db, monkeypatch):
    monkeypatch.setenv("MEMQL_GOAL_MAX_OPEN", "1")
    old = await start(STORE, roles=["bff"])
    goal_id = await begin(old.client, spine="reuseOnly")
    with pytest.raises(Conflict, match="may have 1 unfinished goals"):
        await begin(old.client)
    with pytest.raises(asyncpg.IntegrityConstraintViolationError):
        await db.pool.execute("UPDATE memql.goals SET spine = spine")

    files = core_domains()["planner"]
    reworded = files["automations.memql"].replace("nothing in the catalog", "no entry")
    monkeypatch.setitem(core_domains(), "planner", files | {"automations.memql": reworded})
    new = await start()
    assert (await until(new.client, goal_id))["error"]["message"].startswith("nothing in the")
    assert (await pursue(new.client, spine="reuseOnly"))["error"]["message"].startswith("no entry")


async def test_the_manuals_spine_runs(store, model):
    [source] = blocks("workflows/spine.md", "memql")
    app = await store(mine=source)
    model.will(kind(intent="task"), calls("listSoldOut"), "The kettle.")
    goal = await pursue(app.client, spine="frugal")
    assert (answer(goal), goal["ceilings"]["maxModelCalls"]) == ("The kettle.", 6)
    assert goal["spine"]["phases"]["workSpineRecovery"] == "mine.askMe"
    assert "placeOrder" not in model.offered()


async def test_a_bundle_can_replace_the_default_spine(store):
    app = await store(
        mine="""use planner.automations.{ reuseOnly }
        @template automation defaultWorkSpine { automation reuseOnly() }"""
    )
    goal = await pursue(app.client)
    assert (goal["spine"]["entry"], failure(goal)) == ("mine.defaultWorkSpine", "goal_refused")
