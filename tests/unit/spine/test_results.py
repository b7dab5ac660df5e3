"""A goal succeeds only with a result that answers it."""

from aiohttp import web

from tests.scenarios.goals import admit, answer, as_file, begin, failure, kind, pursue, until
from tests.servers.models import calls, calls_together

ONE_RETRY = {"maxRetries": 1}


async def test_a_near_match_differs_only_in_words_that_ask_for_nothing(store):
    app = await store()
    approved = "list the sold-out products in the main shop"
    await admit(app.client, approved, template="soldOutTitles")

    near = await pursue(app.client, "Please show me the sold out products in the main shop")
    assert answer(near) == ["Copper kettle"]
    for other in (
        approved.replace("products", "red products"),
        approved.replace("sold-out", "sold"),
        approved.replace("main", "old"),
        approved.replace(" in ", " not in "),
        f"{approved} yesterday",
    ):
        assert failure(await pursue(app.client, other, spine="reuseOnly")) == "goal_refused"


async def test_the_nearest_entry_is_found_among_many_that_share_words(store):
    app = await store()
    await admit(app.client, "list the sold-out products", template="soldOutTitles")
    for shop in range(11):
        await admit(app.client, f"list sold-out products in shop {shop}", template="soldOutTitles")
    assert answer(await pursue(app.client, "list all sold-out products", spine="reuseOnly"))


async def test_a_failed_call_is_not_hidden_by_another_that_succeeds(store, model):
    app, task = await store(), kind(intent="task")
    bad, good = calls("placeOrder", product=7), calls("placeOrder", product="mug")
    for script in (
        [calls_together(bad, good)],
        [calls_together(bad, bad), good],
        [calls_together(calls("listSoldOut", page=2), calls("readNotes"))],
    ):
        model.will(task, *script, "All done.")
        assert failure(await pursue(app.client)) == "argument_invalid"

    model.will(task, calls_together(bad, good), bad, good, "All done.")
    assert answer(await pursue(app.client)) == "All done."


async def test_a_task_is_not_done_by_saying_so(store, model):
    app, task = await store(), kind(intent="task", usesData=False)
    model.will(task, "Sent.", "Sent.")
    assert failure(await pursue(app.client, ceilings=ONE_RETRY)) == "model_output_invalid"

    model.will(task)
    assert failure(await pursue(await app.client_for("bo", "reader"))) == "goal_refused"


async def test_a_file_of_data_holds_the_data_alone(store, model):
    app, listing = await store(), calls("listSoldOut")
    model.will(*as_file("a.csv", "Kettles", "Mugs"), listing, "Here:\n```csv\ntitle\nkettle\n```")
    assert answer(await pursue(app.client)) == "title\nkettle"

    model.will(*as_file("a.json"), listing, "{title: kettle}", '```json\n["kettle"]\n```')
    assert answer(await pursue(app.client)) == '["kettle"]'


async def test_a_throttled_goal_waits_as_long_as_the_provider_asks(store, model):
    app = await store()
    model.will(web.json_response({}, status=429, headers={"Retry-After": "90"}))
    goal = await until(app.client, await begin(app.client), "waiting")
    assert goal["progress"][-1]["step"] == "pause of 90 s"
