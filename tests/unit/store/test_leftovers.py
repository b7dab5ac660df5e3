"""Rows that hold a field which their concept has dropped."""

import pytest

from memql.errors import Invalid

VARIANT = 'k string  a object @variant(discriminator="k") { x { n int OLD }  y { n int } }'
ROW = ("v1:t:thing", "one")


@pytest.mark.parametrize(
    ("fields", "stored", "allowed", "refused"),
    [
        ("OLD", {"old": 1}, {}, {"old": 2}),
        ("a { b { n int OLD } }", {"a": {"b": {"old": 1}}}, {}, {"a": {"b": {"old": 2}}}),
        (
            "a []object { n int OLD }",
            {"a": [{"old": 1}, {"old": 2}]},
            {"a": [{"n": 0}, {"old": 2}]},
            {"a": [{"old": 1, "n": "text"}]},
        ),
        (
            "a map[string]object { n int OLD }",
            {"a": {"x": {"old": 1}}},
            {"a": {"x": {"old": 1}, "y": {}}},
            {"a": {"y": {"old": 1}}},
        ),
        (VARIANT, {"k": "x", "a": {"old": 1}}, {"a": {"old": 1, "n": 2}}, {"a": {"new": 1}}),
    ],
)
async def test_it_is_carried_along_at_any_depth_and_nothing_else_gets_in(
    start, fields, stored, allowed, refused
):
    source = f"concept thing {{ note string  {fields} }}"
    app = await start(source.replace("OLD", "old int"), roles=["bff"])
    await app.client.put(*ROW, stored)
    await app.apply(source.replace("OLD", ""))

    with pytest.raises(Invalid, match="field_invalid"):
        await app.client.put(*ROW, refused)
    written = await app.client.put(*ROW, {"note": "edited", **allowed})

    assert written.payload == stored | allowed | {"note": "edited"}
