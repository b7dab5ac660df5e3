"""The engine's records that read as concepts fire no row event, and the checker says so."""

import pytest

from memql.core import core_domains
from memql.language.checker import check
from memql.language.topics import UNANNOUNCED


async def test_the_concepts_without_events_are_those_that_a_view_shows(db):
    views = await db.pool.fetch("SELECT viewname FROM pg_views WHERE viewname LIKE 'v1:%'")
    assert {name for (name,) in views} == UNANNOUNCED.keys()


@pytest.mark.parametrize(
    ("start", "concept", "is_warned"),
    [
        ('event="node.created"', "outboxEntry", True),
        ('event="node.updated"', "inboundRequest", True),
        ('before="create"', "inboundRequest", True),
        ('event="node.created"', "inboundRequest", False),
        ('event="node.created"', "syncState", False),
    ],
)
def test_a_trigger_that_nothing_can_fire_is_warned_of(start, concept, is_warned):
    source = f'@trigger({start}, concept="v1:platform:{concept}") automation a {{ x := 1 }}'
    checked = check({"t": {"automations.memql": source}}, core=core_domains(), connectors=set())
    assert checked.program
    assert [one.code for one in checked.warnings] == ["trigger_never_fires"] * is_warned
