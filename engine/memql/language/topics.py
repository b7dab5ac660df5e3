"""Bus topics: dot-separated segments, which a pattern matches with `*` (one) and `#` (any)."""

from typing import Final

UNANNOUNCED: Final[dict[str, tuple[str, ...]]] = {
    "v1:pipelines:pipelineRun": (),
    "v1:platform:approval": (),
    "v1:platform:artifact": (),
    "v1:platform:inboundRequest": ("created",),
    "v1:platform:modelCall": (),
    "v1:platform:outboxEntry": (),
    "v1:platform:release": (),
    "v1:platform:revision": (),
    "v1:work:catalogEntry": (),
    "v1:work:goal": (),
}
"""The concepts that show the engine's own tables, with the only row events that each fires."""


def row_topic(event: str, concept: str) -> str:
    """The topic on which rows of the concept are `created`, `updated` or `deleted`."""
    return f"graph.node.{event}.{concept}"


def has_wildcard(pattern: str) -> bool:
    return not {"*", "#"}.isdisjoint(pattern.split("."))


def topic_matches(pattern: str, topic: str) -> bool:
    segments = topic.split(".")
    reached = {0}
    for part in pattern.split("."):
        if part == "#":
            reached = set(range(min(reached), len(segments) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(segments) and part in ("*", segments[n])}
        if not reached:
            return False
    return len(segments) in reached
