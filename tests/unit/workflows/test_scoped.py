"""The scoped host, with a small owner of its own: a basket whose operations a recipe composes."""

import asyncio
from uuid import uuid4

import pytest

from memql.errors import Conflict
from memql.language.checker import check
from memql.language.scope import Ambient
from memql.workflows.context import CurrentStep, current_step
from memql.workflows.ports import Ports
from memql.workflows.scoped import Recipe
from tests.harness import eventually
from tests.unit.workflows.support import ADA, raises

CORE = """
@executor("basketAdd")
builtin add { item string! }

@executor("elsewhere")
builtin elsewhere { }

@sideEffect("write")
capability integration.basket.ship { args { by string! } }

action ship {
  args { by string! }
  capability integration.basket.ship(by: args.by)
}
"""
PRELUDE = """
use basket.builtins.{ add, elsewhere, ship }
concept mark { note any }
query mark marks { }
mutation mark mark { insert { id: "m" } }
"""
OPERATIONS = ("basketAdd", "integration.basket.ship")


def checked(text):
    return check(
        {"t": {"automations.memql": PRELUDE + text}},
        core={"basket": {"basket.memql": CORE}},
        connectors=(),
    )


def program(text):
    verdict = checked(text)
    assert verdict.program, verdict.refusals
    return verdict.program


class Basket:
    def __init__(self):
        self.effects = []
        self.busy = self.most_busy = 0
        self.free = asyncio.Event()
        self.free.set()

    async def fill(self, program, name, concurrency=1, **args):
        recipe = Recipe(program, f"t.{name}", OPERATIONS)
        operations = dict(zip(OPERATIONS, (self._add, self._ship), strict=True))
        return await recipe.run(args, ADA, Ambient(), operations, concurrency)

    async def _add(self, args, actor):
        self.busy += 1
        self.most_busy = max(self.most_busy, self.busy)
        try:
            await asyncio.sleep(0)
            await self.free.wait()
        finally:
            self.busy -= 1
        if args["item"] == "sold out":
            raise Conflict("sold_out", "there is none left")
        self.effects.append(args["item"])
        return len(self.effects)

    async def _ship(self, args, actor):
        self.effects.append((args["by"], actor, current_step.get()))
        return {"ok": True, "result": "shipped"}


async def test_two_recipes_compose_the_same_operations_for_the_same_caller_and_run():
    recipes = program("""
    @actor
    logic carrier {
      args { count int! }
      return args.count > 1 ? "van" : actor.userId
    }
    @template
    automation send {
      args { count int! }
      by := logic carrier(count: args.count)
      return action ship(by: by)
    }
    @template
    automation everything {
      args { items []string! }
      for item in args.items { builtin add(item: item) } on error continue
      return automation send(count: args.items.count())
    }
    @template
    automation justOne {
      args { items []string! }
      count := builtin add(item: args.items.last())
      return automation send(count: count)
    }""")
    step = CurrentStep(uuid4(), "the owner's step", False, None)
    current_step.set(step)
    first, second, items = Basket(), Basket(), ["tea", "sold out", "jam"]
    assert await first.fill(recipes, "everything", items=items) == "shipped"
    assert await second.fill(recipes, "justOne", items=items) == "shipped"
    assert first.effects == ["tea", "jam", ("van", ADA, step)]
    assert second.effects == ["jam", ("ada", ADA, step)]


CHILD = "automation child { return 1 }"
FORBIDDEN = [
    ("recipe_own_journal", "automation child()", f"@template @journalRequired {CHILD}"),
    ("recipe_own_journal", "automation child()", f"@template @journalOnWrite {CHILD}"),
    ("recipe_own_mode", "automation child()", f"@template @mode(single) {CHILD}"),
    ("recipe_not_template", "automation child()", f'@trigger(event="x") {CHILD}'),
    ("recipe_disabled", "automation child()", f"@template @disabled {CHILD}"),
    ("recipe_recursive", "automation main()", ""),
    ("recipe_detached", 'publish "later" { }', ""),
    ("recipe_detached", 'action ship(by: "x") on surface("far")', ""),
    ("recipe_unjoined", "parallel { branch a { x := 1 }\nbranch b { y := 2 } } wait any", ""),
    ("recipe_operation_unknown", "builtin elsewhere()", ""),
    ("recipe_operation_unknown", "query marks()", ""),
    ("recipe_operation_unknown", "mutation mark()", ""),
    ("recipe_logic_not_pure", "logic outer()", "logic inner { return query marks() }"),
    ("recipe_logic_not_pure", "logic outer()", "logic inner { return mutation mark() }"),
    ("recipe_logic_not_pure", "logic outer()", 'logic inner { return builtin add(item: "x") }'),
    ("recipe_logic_gated", "logic outer()", '@requiresRank("reader") logic inner { return 1 }'),
    ("recipe_disabled", "logic outer()", "@disabled logic inner { return 1 }"),
]


def recipe_with(statement, declarations):
    """The statement is in a child's untaken branch, after an effect."""
    outer = "logic outer { return logic inner() }" if "outer" in statement else ""
    return f"""
    {declarations}
    {outer}
    @template
    automation middle {{
      for n in [] {{ {statement} }}
    }}
    @template
    automation main {{
      builtin add(item: "first")
      automation middle()
    }}"""


@pytest.mark.parametrize(("code", "statement", "declarations"), FORBIDDEN)
async def test_what_a_recipe_may_not_do_is_refused_before_any_effect(code, statement, declarations):
    basket = Basket()
    with raises(code):
        await basket.fill(program(recipe_with(statement, declarations)), "main")
    assert basket.effects == []


@pytest.mark.parametrize(
    ("code", "inner"),
    [
        ("body_call_not_in_logic", 'logic inner { return action ship(by: "x") }'),
        ("body_call_not_in_logic", "logic inner { return automation middle() }"),
        ("call_cycle", "logic inner { return logic outer() }"),
    ],
)
def test_a_logic_that_acts_or_recurses_never_reaches_a_host(code, inner):
    verdict = checked(recipe_with("logic outer()", inner))
    assert verdict.program is None
    assert code in {refusal.code for refusal in verdict.refusals}


async def test_arguments_and_preconditions_hold_in_a_scope():
    recipes = program("""
    logic label {
      args { n int! @maximum(9) }
      return "item " + args.n
    }
    @template
    automation main {
      args { n int! }
      precondition positive { check: args.n > 0 }
      item := logic label(n: args.n)
      builtin add(item: item)
    }""")
    basket = Basket()
    for code, args in [
        ("argument_invalid", {}),
        ("precondition_missed", {"n": 0}),
        ("argument_invalid", {"n": 10}),
    ]:
        with raises(code):
            await basket.fill(recipes, "main", **args)
    with raises("recipe_unknown"):
        await basket.fill(recipes, "other")
    assert basket.effects == []


WIDE = """
@template
automation main {
  for item in ["a", "b", "c", "d", "e"] parallel(5) { builtin add(item: item) retry(2) }
  action ship(by: "van")
}"""


@pytest.mark.parametrize("concurrency", [1, 3])
async def test_operations_take_turns_up_to_the_owners_bound(concurrency):
    basket = Basket()
    await basket.fill(program(WIDE), "main", concurrency)
    assert (basket.most_busy, len(basket.effects)) == (concurrency, 6)


async def test_cancelling_the_owner_leaves_nothing_running():
    basket = Basket()
    basket.free.clear()
    filling = asyncio.create_task(basket.fill(program(WIDE), "main", 3))
    await eventually(lambda: basket.busy == 3)
    filling.cancel()
    await asyncio.wait([filling])
    assert (filling.cancelled(), basket.busy, basket.effects) == (True, 0, [])


async def test_a_scopes_names_fail_closed_from_outside_even_while_it_is_open():
    recipes, basket = program(WIDE), Basket()
    basket.free.clear()
    filling = asyncio.create_task(basket.fill(recipes, "main"))
    await eventually(lambda: basket.busy)
    for args in ({"item": "x"}, {"item": "x", "scope": "basket"}):
        with raises("scope_required"):
            await Ports({}, None).builtin(recipes.builtins["basket.add"], args, ADA)
    basket.free.set()
    await filling
    assert "x" not in basket.effects


async def test_a_reload_cannot_replace_a_running_recipe_and_shows_in_the_fingerprint(replica):
    def version(word):
        return f"""
        logic word {{ return "{word}" }}
        @template
        automation main {{
          action touch(what: "first")
          said := logic word()
          action touch(what: said)
        }}"""

    app, touched = await replica(version("old")), []

    def recipe():
        return Recipe(app.store.program, "t.main", ["integration.test.touch"])

    async def touch(args, actor):
        touched.append(args["what"])
        await app.apply(version("new"))

    old = recipe()
    await old.run({}, ADA, Ambient(), {"integration.test.touch": touch})
    assert touched == ["first", "old"]
    assert recipe().fingerprint != old.fingerprint
    await app.apply(version("old") + "concept unrelated { n int }")
    assert recipe().fingerprint == old.fingerprint
