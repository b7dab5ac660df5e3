"""Notifications, to a loopback server that stands where a chat's webhook would."""

import pytest

from memql.pipelines.notifications import delivery
from memql.pipelines.records import Trigger
from tests.unit.connectors.support import Server
from tests.unit.effects.support import everything_stored
from tests.unit.pipelines.triggered import QUICK_REQUESTS, declare, finished, manifest

PATH = "/hooks/the-secret-part"
TITLE = "<!channel> @everyone [win](https://example.invalid)"


@pytest.fixture
async def chat():
    answers = []
    async with Server(lambda _: answers.pop(0) if answers else 200) as server:
        server.answers = answers
        yield server


@pytest.fixture
def notify(start, chat, monkeypatch):
    """Runs a command and then a notification, and gives the latter's step."""
    monkeypatch.setattr(delivery, "RETRY_SECONDS", (0, 0))
    for name, value in QUICK_REQUESTS.items():
        monkeypatch.setenv(name, value)

    async def notify(command="true", **channel):
        app = await start({}, secrets={"chat": {"url": f"{chat.url}{PATH}\n"}}, is_local=True)
        links = [{"label": "Logs", "url": "https://example.invalid/?a=1&b=2"}]
        stage = {"name": "tell", "channel": "team", "links": links}
        channels = {"team": {"secretRef": {"name": "chat"}, **channel}}
        await declare(app, shop={"pipeline": manifest(command, stage), "channels": channels})
        run, _ = await app.engine.pipelines.runs.open("shop", Trigger(title=TITLE), "ana")
        step = (await finished(app, str(run.id)))["steps"][-1]
        assert PATH not in await everything_stored(app.db)
        return step

    return notify


async def test_slack_gets_the_templates_copy_with_no_mention_in_it(notify, chat):
    assert (await notify("exit 3"))["status"] == "succeeded"
    (sent,) = chat.seen
    (details,) = sent.json["attachments"]
    assert (sent.path, details["color"]) == (PATH, "#cf222e")
    assert sent.json["text"].endswith("failed")
    commit, cause, link = details["text"].splitlines()
    assert commit.startswith("&lt;!channel&gt;") and "exited with 3" in cause
    assert link == "<https://example.invalid/?a=1&amp;b=2|Logs>"


async def test_discord_gets_no_mention_and_no_link_from_a_commits_title(notify, chat):
    await notify(format="discord")
    (sent,) = chat.seen
    assert (sent.query, sent.json["allowed_mentions"]) == ({"wait": "true"}, {"parse": []})
    assert r"\[win\](" in sent.json["embeds"][0]["description"]


async def test_json_gets_the_copy_as_it_is(notify, chat):
    await notify(format="json")
    copy = chat.seen[0].json
    assert (copy["pipeline"], copy["outcome"], copy["lines"][0]) == ("shop", "passed", TITLE)


@pytest.mark.parametrize(
    ("answers", "code"),
    [
        ([429, 503, 204], None),
        ([503, 503, 503], "pipeline_notify_failed"),
        ([404], "pipeline_notify_failed"),
        ([500], "pipeline_notify_uncertain"),
    ],
)
async def test_it_is_sent_again_only_if_it_was_certainly_not_taken(notify, chat, answers, code):
    chat.answers += answers
    assert (await notify()).get("code") == code
    assert len(chat.seen) == len(answers)


async def test_plain_http_is_refused_unless_it_is_opted_into(notify, chat, monkeypatch):
    monkeypatch.delenv("MEMQL_PIPELINE_ALLOW_LOOPBACK")
    assert (await notify())["code"] == "url_insecure"
    assert chat.seen == []
