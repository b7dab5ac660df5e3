"""Spellings of earlier editions, recognised only so that a refusal can name what replaced them."""

from collections.abc import Sequence
from typing import Final

from memql.language.syntax.tokens import Token

_CALLS: Final = {
    "and": "a && b",
    "or": "a || b",
    "not": "!a",
    "lt": "a < b",
    "gt": "a > b",
    "lte": "a <= b",
    "gte": "a >= b",
    "cond": "c ? a : b",
    "concat": "a + b",
    "coalesce": "a ?? b",
    "exists": "a != nil",
    "len": "xs.count()",
    "count": "xs.count()",
    "mean": "xs.avg(x => x)",
    "first": "xs.first()",
    "last": "xs.last()",
    "timestamp": "now",
    "now": "now",
}
_ACCESSORS: Final = frozenset({"step", "input", "item", "index"})
_CALLERS: Final = ("query", "mutation", "logic", "builtin", "automation", "action", "capability")
_AFTER_OPERAND: Final = ("in", "startsWith", "if", "parallel")
_ALWAYS: Final = {
    "null": ("retired_null", "`null` is retired: write `nil`"),
    "has": ("retired_has", "`has` is retired: write `value in list`"),
    "when": ("retired_when_guard", "`when` is retired: write `args.x == nil || ...`"),
    "range": ("body_for_range_retired", "`range` is retired: write `for x in xs`"),
    "break": ("syntax_error", "there is no `break`: filter with `for x in xs if ...`, or return"),
    "where": ("syntax_error", "`where` is a method: write `xs.where(x => ...)`"),
    "func": ("syntax_error", "`func` is retired: declare a query, a mutation or a logic"),
    "import": ("syntax_error", "`import` is retired: write `use` at the top of the file"),
}
WORDS: Final = frozenset(
    {*_CALLS, *_ACCESSORS, *_ALWAYS, "publishEvent", "forEach", "foreach", "body", "spec", "trait"}
)


def spelling(tokens: Sequence[Token], index: int) -> tuple[str, str] | None:
    """The code and message for the word at `index`, if it is a retired form where it stands."""
    before, token, following, third = tokens[index - 1], *tokens[index : index + 3]
    word = token.text
    if word == "if" and before.kind == ":=":
        message = "`x := if` is retired: bind `x` in each branch, or write `c ? a : b`"
        return "body_conditional_assign_retired", message
    if word not in WORDS:
        return None
    if word in _ALWAYS:
        return _ALWAYS[word]
    same_line = not following.starts_line
    named = same_line and following.kind == "NAME" and following.text not in _AFTER_OPERAND
    follows_kind = before.kind == "NAME" and not token.starts_line and before.text in _CALLERS
    called = same_line and following.kind == "(" and not follows_kind
    if word in _CALLS and called:
        return f"retired_{word}_call", f"`{word}(...)` is retired: write `{_CALLS[word]}`"
    if word == "not":
        if following.text == "in":
            return "retired_not_in", "`not in` is retired: write `!(value in list)`"
        return "retired_not_call", "`not` is retired: write `!`"
    if word in _ACCESSORS and called:
        message = f"`{word}()` is retired: read a binding, a loop variable or `args` by its name"
        return "body_accessor_retired", message
    if word in ("spec", "trait") and (called or named):
        return f"retired_{word}_reference", f"a {word} is applied like a function: `name(row)`"
    if word == "publishEvent" and same_line and following.kind in ("(", "{"):
        return "body_publish_event_retired", '`publishEvent` is retired: write `publish "t" { }`'
    if word in ("forEach", "foreach") and (called or named):
        return "body_foreach_retired", f"`{word}` is retired: write `for x in xs {{ }}`"
    starts_item = token.starts_line or before.kind in ("{", "}")
    if word == "step" and named and starts_item and third.kind != ":=":
        return "body_step_retired", "`step` is retired: write `name := query f(...)`"
    if word == "body" and following.kind == "{" and starts_item:
        return "body_block_retired", "`body { }` is retired: statements follow `args` directly"
    return None
