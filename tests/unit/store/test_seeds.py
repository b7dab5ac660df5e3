"""Seeds are written at start, when edited, and for each new user."""

from tests.harness import eventually

SEEDS = """
concept shelf {
  label        string!
  ownerUserId  string
}

@public
mutation shelf createShelf {
  args {
    shelfId      string!
    label        string!
    ownerUserId  string
  }
  insert { id: args.shelfId, label: args.label, ownerUserId: args.ownerUserId }
}

query shelf shelves { paginate 10 }

@scope("global")
seed shelf front {
  id: "front"
  label: "Front"
}

@scope("perUser")
seed shelf mine { label: "Mine" }
"""


async def shelves(app):
    return {row["id"]: row["payload"] for row in await app.client.query("t.shelves")}


async def test_seeds_are_there_once_ready_and_for_each_new_user(start):
    app = await start(SEEDS)
    await app.client_for("kim")

    assert await shelves(app) == {
        "front": {"label": "Front"},
        "mine-owner": {"label": "Mine", "ownerUserId": "owner"},
        "mine-kim": {"label": "Mine", "ownerUserId": "kim"},
    }


async def test_another_start_appends_nothing(start):
    app = await start(SEEDS)
    await start()

    assert len(await app.client.history("v1:t:shelf", "front")) == 1


async def test_a_swap_writes_only_the_seeds_that_it_edits(start):
    app = await start(SEEDS)
    await app.client.put("v1:t:shelf", "front", {"label": "Renamed"})

    await app.apply(SEEDS.replace('"Mine"', '"Yours"'))

    async def edited():
        return (await shelves(app))["mine-owner"]["label"] == "Yours"

    await eventually(edited)
    assert (await shelves(app))["front"] == {"label": "Renamed"}
