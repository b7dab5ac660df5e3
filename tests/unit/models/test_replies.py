"""Replies as servers that call themselves compatible really give them."""

import pytest
from aiohttp import web

from memql.models.endpoints import Endpoint
from memql.models.messages import Reply, Request
from memql.models.wire import exchange
from memql.runtime.admission import compile_source
from tests.harness import program_source
from tests.servers.models import USAGE

KEY = "sk-0123456789"
PROMPT = {"prompts.memql": '@level("fast") @templateFile("p.tmpl") prompt p { }', "p.tmpl": "Hi."}


def completion(content, finish="stop", usage=USAGE):
    return {"choices": [{"message": {"content": content}, "finish_reason": finish}], "usage": usage}


@pytest.fixture(scope="module")
def request_():
    prompt = compile_source(program_source({"t": PROMPT})).prompts["t.p"]
    return Request(prompt=prompt, messages=[{"role": "user", "content": "Hi."}])


@pytest.fixture
def outcome_of(model, request_):
    def outcome_of(body, status=200):
        model.will(web.json_response(body, status=status))
        endpoint = Endpoint(name="p", model="m", baseUrl=model.url, apiKey=KEY)
        return exchange(endpoint, request_, longest=100, seconds=30)

    return outcome_of


async def test_a_models_thoughts_are_not_its_answer(outcome_of):
    parts = [{"type": "thinking", "thinking": []}, {"type": "text", "text": "Yes."}]
    for content in ("<think>\nHm.\n</think>\n\nYes.", parts):
        assert (await outcome_of(completion(content))).result.as_text() == "Yes."


async def test_half_a_reply_is_no_answer(outcome_of):
    for finish in ("error", "abort", "insufficient_system_resource"):
        outcome = await outcome_of(completion("Half", finish))
        assert (outcome.result.code, outcome.tokens) == ("model_unavailable", (100, 20))
    assert "cut off" in (await outcome_of(completion("Half", "model_length"))).result.fault


async def test_usage_counts_reasoning_and_is_believed_only_if_whole(outcome_of):
    for usage, tokens in [
        ({"prompt_tokens": 5, "completion_tokens": 5, "total_tokens": 90}, (5, 85)),
        ({"prompt_tokens": 5, "completion_tokens": None}, None),
        (None, None),
    ]:
        outcome = await outcome_of(completion("Yes.", usage=usage))
        assert (outcome.result.as_text(), outcome.tokens) == ("Yes.", tokens)


async def test_an_error_is_quoted_wherever_it_is_put_without_the_key(outcome_of):
    said = f"not for {KEY}"
    for body, status, code in [
        ({"error": {"code": 502, "message": said}}, 200, "model_unavailable"),
        ({"error": said}, 404, "model_refused"),
        ([{"error": {"message": said}}], 400, "model_refused"),
    ]:
        error = (await outcome_of(body, status)).result
        assert error.code == code and error.message.endswith(": not for <redacted>")


@pytest.mark.parametrize("said", ["```json\r\n[1]\r\n```\r\n", "```json\n[1]```"])
def test_a_fence_may_end_its_lines_either_way(said):
    assert Reply(said).as_code().strip() == "[1]"
