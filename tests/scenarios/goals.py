"""A small business for goals to work on, and ways to follow them."""

from tests.harness import eventually

STORE = """
concept product {
  title   string!
  stock   int!
  margin  int @internal
}

@rowAuthz(owner="ownerUserId")
concept note {
  ownerUserId  string!
  text         string!
}

concept order {
  productId  string!
  cancelled  bool
}

/// The products that have run out.
query product soldOut {
  filter row => row.stock == 0
  sort   "title", "asc"
}

query note allNotes { sort "text", "asc" }
query order orders { sort "productId", "asc" }

mutation product stock {
  args {
    id     string!
    title  string!
    stock  int!
  }
  insert {
    id: args.id
    title: args.title
    stock: args.stock
    margin: 4711
  }
}

@requiresRank("writer")
mutation order reorder {
  args { productId string! }
  insert {
    id: args.productId
    productId: args.productId
  }
}

@requiresRank("writer")
mutation order cancelOrder {
  args { productId string! }
  update {
    id: args.productId
    cancelled: true
  }
}

/// Lists the products that have run out.
@handler(type="function", name="soldOut")
tool listSoldOut { }

@handler(type="function", name="allNotes")
tool readNotes { }

@handler(type="query", query="mutation reorder(productId: args.product)")
tool placeOrder { product string! }

@destructive
@handler(type="function", name="cancelOrder")
tool dropOrder { productId string! }

@template
automation soldOutTitles {
  found := query soldOut()
  return found.select(p => p.title)
}
"""
READING_TOOLS = ["listSoldOut", "readNotes"]

COUNTING = """use t.queries.{ soldOut }

@template
automation countSoldOut {
  found := query soldOut()
  return { soldOut: found.count() }
}
"""


def kind(**given):
    """What a model says when it is asked to classify a goal."""
    usual = {"intent": "reply", "complexity": "trivial", "workload": "lookup"}
    return usual | {"usesData": True, "requiresFile": False, "sectionable": False} | given


def as_file(name="notes.md", *sections):
    return kind(requiresFile=True, sectionable=bool(sections)), {
        "fileName": name,
        "sections": sections,
    }


def authored(*sources):
    """What a model says to have its source run."""
    return kind(intent="automation"), "1. Do it.", *sources


async def fill(client):
    await client.mutation("t.stock", id="kettle", title="Copper kettle", stock=0)
    await client.mutation("t.stock", id="mug", title="Enamel mug", stock=7)


async def begin(client, statement="list the sold-out products", **args):
    return (await client.builtin("work.createGoal", statement=statement, **args))["goalId"]


async def until(client, goal_id, *statuses):
    async def reached():
        goal = await client.builtin("work.showGoal", goalId=goal_id)
        return goal if goal["state"] == "closed" or goal["status"] in statuses else None

    return await eventually(reached)


async def pursue(client, *statement, **args):
    return await until(client, await begin(client, *statement, **args))


async def asking(client, goal_id):
    """The approval that the goal comes to wait for."""

    async def pending():
        goal = await client.builtin("work.showGoal", goalId=goal_id)
        if goal["state"] == "closed":
            raise RuntimeError(f"it ended without asking: {goal}")
        if approval_id := goal.get("approvalId"):
            approval = await client.builtin("platform.showApproval", approvalId=approval_id)
            return approval if approval["status"] == "pending" else None
        return None

    return await eventually(pending)


async def admit(client, statement, **what):
    entry = await client.builtin("work.proposeAutomation", statement=statement, **what)
    await client.builtin("platform.approve", approvalId=entry["approvalId"])
    return entry["entryId"]


def answer(goal):
    assert goal["status"] == "succeeded", goal.get("error")
    return goal["result"]["answer"]


def failure(goal):
    assert (goal["status"], goal["result"]) == ("failed", None), goal
    return goal["error"]["code"]
