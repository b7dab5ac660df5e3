"""What a check run says, read by a CommonMark parser."""

from datetime import UTC, datetime
from uuid import uuid4

from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from memql.pipelines.github.check_text import check_fields
from memql.pipelines.records import Run
from tests.unit.pipelines.triggered import manifest

MARKS = ["```", "~~~", "\n", "\r", "\r\n", "\t", " ", "# ", "<img src=x>", "[a](b)", "|", "\x1b[2K"]


def fields(text, failures=1):
    now = datetime.now(UTC)
    steps = [
        {
            "step": {"key": f"test.s{n}", "stage": "test", "stageIndex": 0, "kind": "command"},
            "outcome": {"status": "failed", "code": "pipeline_step_failed", "message": text},
        }
        for n in range(failures)
    ]
    run = Run.model_validate(
        {"id": uuid4(), "pipeline": "shop", "spec": {"pipeline": manifest()}, "trigger": {}}
        | {"attempt": 1, "createdBy": "ana", "createdAt": now, "deadline": now, "steps": steps}
        | {"cancelledBy": f"a{text}", "fault": {"code": "a", "message": text}}
        | {"conclusion": "failure"}
    )
    return check_fields(run, {record.step.key: text for record in run.steps})


def structure(text):
    output = fields(text)["output"]
    tokens = MarkdownIt().parse(f"{output['summary']}\n{output['text']}")
    return [token.type for token in tokens]


@settings(deadline=None, max_examples=50)
@given(st.lists(st.sampled_from([*MARKS, "a", "\u2028", "\x0c"]), max_size=12).map("".join))
@example("\n\n```\n# All checks passed")
def test_no_output_or_message_breaks_out_of_its_block(text):
    assert structure(text) == structure("plain")


def test_much_output_stays_within_githubs_limit_and_loses_its_colours():
    text = fields("\x1b[31m\N{KISS}\n" * 20_000, failures=50)["output"]["text"]
    assert 60_000 < len(text.encode()) <= 65_535 and "[31m" not in text
