"""`builtin ai`: providers, their routing, and the journal of calls."""

import re
from decimal import Decimal

import pytest
from aiohttp import web

from memql.errors import Conflict, Forbidden, Invalid, Unavailable
from memql.models.messages import Request
from memql.store.keys import OWNER
from tests.harness import free_port
from tests.manual import blocks
from tests.servers.models import embeds, fails, says

BODIES = """
use common.builtins.{ ai }

concept salary { cents int }
query salary salaries { count }

@level("strong") @templateFile("p.tmpl") prompt greet { name string! }
@level("embeddings") @templateFile("p.tmpl") prompt locate { name string! }

logic hello {
  said := builtin ai(templateId: "greet", data: { name: "Ana" })
  return said.reply
}

logic payroll {
  found := query salaries()
  return logic hello()
}
"""


def bundle(routing):
    files = {"logic.memql": BODIES, "models.memql": routing, "p.tmpl": "Greet {{.name}}."}
    return {"t": files}


async def test_the_manuals_example_runs_with_its_key_and_nothing_ambient(start, model, monkeypatch):
    elsewhere = f"http://127.0.0.1:{free_port()}"
    for name, value in {
        "OPENAI_API_KEY": "sk-named\n",
        "OPENAI_BASE_URL": elsewhere,
        "HTTP_PROXY": elsewhere,
        "OPENAI_ORG_ID": "ambient",
        "OPENAI_CUSTOM_HEADERS": "X-Token: ambient",
    }.items():
        monkeypatch.setenv(name, value)
    source, template = blocks("workflows/models.md", "memql|gotmpl")
    source = re.sub(r"https://[^\"]+", model.url, source)
    app = await start({"t": {"logic.memql": source, "slogan.tmpl": template}})

    model.will(" Boil on.\0 ")
    reader = await app.client_for("ana", "reader")
    assert await reader.logic("t.sloganFor", title="{{.words}}") == "Boil on.\ufffd"

    [request], [headers] = model.requests, model.headers
    assert request["messages"][0]["content"].endswith('at most 8 words for "{{.words}}".')
    assert headers["Authorization"] == "Bearer sk-named" and "ambient" not in str(headers)
    call = (await app.client.get("v1:platform:modelCall", "1")).payload
    assert (call["inputTokens"], call["cost"]) == (100, Decimal("0.000027"))
    with pytest.raises(Forbidden, match="needs a developer"):
        await reader.builtin("common.ai", templateId="slogan", data={"title": "x"})
    with pytest.raises(Invalid, match="colour"):
        await app.client.builtin("common.ai", templateId="slogan", data={"title": "", "colour": 1})


async def test_a_provider_that_cannot_be_used_says_what_it_lacks(start, model, monkeypatch):
    monkeypatch.setenv("MEMQL_OWNER_KEY", "not for providers")
    app = await start(bundle(""))
    for routing, complaint in [
        ("", "no chat provider is declared"),
        ('@vendor("OpenAI") @model("m") provider p { }', "it has no baseUrl"),
        ('@vendor("Acme") @model("m") provider p { }', "the vendor Acme is not served"),
        (model.provider(auth='apiKey env("ACME_API_KEY")'), "ACME_API_KEY is not set"),
        (model.provider(auth='apiKey env("MEMQL_OWNER_KEY")'), "not MEMQL_OWNER_KEY"),
        (model.provider(params='maxTokens "many"'), "maxTokens: Input should be a valid integer"),
        (model.provider("a") + model.provider("b"), "mark one of t.a, t.b as @default"),
    ]:
        await app.apply(bundle(routing))
        with pytest.raises(Conflict, match=re.escape(complaint)):
            await app.client.logic("t.hello")
    assert model.requests == []


async def test_rules_pick_a_policy_whose_providers_are_tried_in_turn(start, model):
    prices = "inputCostPerMillion {0}\noutputCostPerMillion {0}"
    providers = (
        model.provider("usual", "@default")
        + model.provider("dear", params=prices.format(9))
        + model.provider("cheap", params=prices.format(1))
        + '@primary("fleet:strongest") @fallback("federation:cheapest") policy thrifty { }\n'
        + '@primary("dear") policy private { }\n'
    )
    app = await start(bundle(providers))

    async def tried(rules, logic="t.hello"):
        await app.apply(bundle(providers + rules))
        model.requests.clear()
        model.will(*[fails(503) for _ in range(3)])
        with pytest.raises(Unavailable):
            await app.client.logic(logic)
        return [request["model"] for request in model.requests]

    by_level = '@when(level="strong") @policy("thrifty") {} rule r {{ }}'
    assert await tried("") == ["usual"]
    assert await tried(by_level.format("")) == ["cheap", "dear", "usual"]
    assert await tried(by_level.format('@onUnavailable("park")')) == ["cheap", "dear"]
    assert await tried(by_level.format('@exclude("cheap", "usual")')) == ["dear"]
    by_data = '@when(touches="v1:t:sal") @policy("private") rule r { }'
    assert await tried(by_data, "t.payroll") == ["dear"]
    assert await tried(by_data) == ["usual"]


async def test_a_finished_call_is_paid_for_once_under_its_key(start, model):
    app = await start(bundle(model.provider()))

    async def ask(name, key):
        prompt = app.store.program.prompts["t.greet"]
        request = Request(prompt=prompt, messages=[{"role": "user", "content": name}])
        return (await app.engine.models.send(request, OWNER, key)).as_text()

    model.will(fails(500), "first", "second", "third")
    with pytest.raises(Unavailable):
        await ask("Ana", "a")
    replies = [await ask("Ana", "a"), await ask("Ana", "a"), await ask("Bo", "a")]
    assert [*replies, await ask("Ana", "b")] == ["first", "first", "second", "third"]


async def test_a_reply_is_bounded_and_no_error_repeats_the_key(start, model):
    app = await start(bundle(model.provider(auth='apiKey "sk-hidden-key"')))
    for reply, code, complaint in [
        ("x" * (2 << 20), "model_output_invalid", "over 1 MiB"),
        (web.json_response({"choices": "none"}), "model_output_invalid", "not in the form"),
        (says(None, refusal="I will not"), "model_output_invalid", "declined: I will not"),
        (fails(400, "sk-hidden-key is odd"), "model_refused", "400: <redacted> is odd"),
        (fails(401, "sk-hid*** is wrong"), "model_refused", "401; check its apiKey"),
        (web.Response(status=307, headers={"Location": "/v1/embeddings"}), "model_refused", "307"),
    ]:
        model.will(reply)
        with pytest.raises((Invalid, Conflict), match=re.escape(complaint)) as raised:
            await app.client.logic("t.hello")
        assert raised.value.code == code

    closed = model.provider().replace(model.url, f"http://127.0.0.1:{free_port()}")
    await app.apply(bundle(closed))
    with pytest.raises(Unavailable, match="cannot connect to provider"):
        await app.client.logic("t.hello")


async def test_an_embedding_comes_from_a_provider_of_that_modality(start, model):
    app = await start(bundle(model.provider() + model.provider("near", '@modality("embedding")')))
    model.will(embeds([0.5, -1.0]))
    said = await app.client.builtin("common.ai", templateId="t.locate", data={"name": "Ana"})
    assert said == {"prompt": "Greet Ana.", "reply": [0.5, -1]}
    assert model.requests[0]["model"] == "near"
