"""An erasure reaches what a model has reworded, and what a goal has put to its asker."""

from tests.dumps import tables_holding
from tests.scenarios.goals import asking, begin, kind
from tests.servers.models import calls

BLURBS = {
    "blurb.tmpl": "Describe {{.title}}.",
    "logic.memql": """
use t.queries.{ soldOut }

@level("fast")
@templateFile("blurb.tmpl")
prompt blurb { title string! }

logic describe {
  found := query soldOut()
  said := builtin ai(templateId: "blurb", data: { title: found.first().title })
  return said.reply
}
""",
}


async def erase_kettle(app):
    await app.client.builtin("platform.erase", conceptId="v1:t:product", rowId="kettle")


async def test_a_reply_goes_though_no_journal_ties_it_to_the_row(store, model):
    app = await store(blurbs=BLURBS)
    model.will("A pot of reddish metal.")
    assert await app.client.logic("blurbs.describe") == "A pot of reddish metal."

    await erase_kettle(app)

    assert not await tables_holding(app.db.url, "reddish")


async def test_a_confirmation_that_a_goal_waits_for_loses_its_content(store, model):
    app = await store()
    model.will(kind(intent="task"), calls("listSoldOut"), calls("dropOrder", productId="reddish"))
    approval = await asking(app.client, await begin(app.client, "drop the Copper kettle"))

    await erase_kettle(app)

    for said in ("Copper kettle", "reddish"):
        assert not await tables_holding(app.db.url, said)
    shown = await app.client.builtin("platform.showApproval", approvalId=approval["id"])
    assert shown["status"] == "withdrawn"
