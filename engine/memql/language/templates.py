"""A prompt's template: the commonly used part of Go's text/template, over the language's values."""

import functools
import json
import operator
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Final, TypeAlias

from memql.errors import Invalid, TooLarge
from memql.language.diagnostics import suggest
from memql.language.values import Payload, Value, equal, text

MAX_CHARACTERS: Final = 1_000_000
MAX_ITERATIONS: Final = 100_000

_QUOTED: Final = r'"(?:[^"\\\n]|\\.)*"|`[^`]*`'
_ACTION: Final = re.compile(
    rf"\{{\{{(-\s+)?(?:/\*.*?\*/|((?:{_QUOTED}|[^\"`])*?))(\s+-)?\}}\}}", re.DOTALL
)
_WORD: Final = re.compile(rf"{_QUOTED}|:=|[|(),]|[^\s|(),:]+|\S")
_VERB: Final = re.compile(r"%(%|[-+0 ]?\d{0,2}(?:\.\d{1,2})?[svdfq])")

_Names: TypeAlias = dict[str, Value]
"""The dot, `$` and the variables."""
_Expression: TypeAlias = Callable[[_Names], Value]


def _printf(layout: str, *values: Value) -> str:
    remaining = list(values)

    def fill(verb: re.Match[str]) -> str:
        if verb[1] == "%":
            return "%"
        value = remaining.pop(0)
        if verb[0][-1] in "df":
            return str(verb[0] % value)
        shown = json.dumps(text(value), ensure_ascii=False) if verb[0][-1] == "q" else text(value)
        return f"{verb[0][:-1]}s" % shown

    return _VERB.sub(fill, layout)


def _member(value: Value, key: Value) -> Value:
    if isinstance(value, list) and not isinstance(key, str):
        return value[int(key)]
    return value.get(key) if isinstance(value, dict) else None


_FUNCTIONS: Final[Mapping[str, Callable[..., Value]]] = {
    "and": lambda *values: next((value for value in values if not value), values[-1]),
    "or": lambda *values: next((value for value in values if value), values[-1]),
    "not": operator.not_,
    "eq": lambda left, *others: any(equal(left, other) for other in others),
    "ne": lambda left, right: not equal(left, right),
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
    "len": lambda value: len(value or ()),
    "index": lambda value, *keys: functools.reduce(_member, keys, value),
    "print": lambda *values: "".join(map(text, values)),
    "printf": _printf,
}


@dataclass(frozen=True, slots=True)
class _Action:
    keyword: str
    """`if`, `range`, `with`, or nothing."""
    variables: list[str]
    value: _Expression
    body: "_Block"
    otherwise: "_Block"


_Block: TypeAlias = list[str | _Action]


@functools.lru_cache(maxsize=256)
def parse(source: str) -> _Block:
    """Raises `Invalid` for whatever `render` does not serve."""
    block, end = _block(deque(_pieces(source)))
    if end:
        raise _invalid(f"`{end[0]}` closes nothing")
    return block


def render(source: str, data: Payload) -> str:
    """What the data holds is only ever text. A list or a map is written as JSON."""
    parts, size = [], 0
    try:
        for part in _run(parse(source), {".": data, "$": data}, iter(range(MAX_ITERATIONS))):
            parts.append(part)
            if (size := size + len(part)) > MAX_CHARACTERS:
                raise TooLarge("prompt_too_large", f"a prompt holds {MAX_CHARACTERS:,} characters")
    except (TypeError, LookupError, ValueError) as error:
        raise _invalid(f"the template does not fit its data: {error}") from None
    return "".join(parts)


def _invalid(message: str) -> Invalid:
    return Invalid("template_invalid", message)


def _pieces(source: str) -> Iterator[str | deque[str]]:
    """Text, and the words of each action."""
    position, is_trimmed = 0, False
    for action in [*_ACTION.finditer(source), None]:
        before = source[position : action.start() if action else None]
        if "{{" in before:
            raise _invalid("a `{{` is never closed")
        before = before.lstrip() if is_trimmed else before
        yield before.rstrip() if action and action[1] else before
        if action:
            position, is_trimmed = action.end(), bool(action[3])
            if words := _WORD.findall(action[2] or ""):
                yield deque(words)


def _block(pieces: deque[str | deque[str]]) -> tuple[_Block, deque[str] | None]:
    """Up to the `else` or `end` that closes it, which it gives too."""
    block: _Block = []
    while pieces:
        piece = pieces.popleft()
        if not isinstance(piece, str) and piece[0] in ("else", "end"):
            return block, piece
        block.append(piece if isinstance(piece, str) else _action(piece, pieces))
    return block, None


def _action(words: deque[str], pieces: deque[str | deque[str]]) -> _Action:
    keyword = words.popleft() if words[0] in ("if", "range", "with") else ""
    declared = [words.popleft() for _ in range(words.index(":=") + 1)] if ":=" in words else []
    variables, value = declared[:-1:2], _pipeline(words)
    if words:
        raise _invalid("a `)` closes nothing")
    if not keyword:
        return _Action("", variables, value, [], [])
    body, end = _block(pieces)
    otherwise: _Block = []
    if end and end[0] == "else":
        end.popleft()
        if end:  # `else if` shares the one `end`
            return _Action(keyword, variables, value, body, [_action(end, pieces)])
        otherwise, end = _block(pieces)
    if not end or end[0] != "end":
        raise _invalid(f"`{keyword}` has no `end`")
    return _Action(keyword, variables, value, body, otherwise)


def _pipeline(words: deque[str]) -> _Expression:
    value = _command(words, [])
    while words and words[0] == "|":
        words.popleft()
        value = _command(words, [value])
    return value


def _command(words: deque[str], piped: list[_Expression]) -> _Expression:
    function = _FUNCTIONS[words.popleft()] if words and words[0] in _FUNCTIONS else None
    operands = []
    while words and words[0] not in ("|", ")"):
        operands.append(_operand(words))
    operands += piped
    if function:
        return lambda names: function(*[operand(names) for operand in operands])
    if len(operands) != 1:
        raise _invalid("an action is one value, or a function and its arguments")
    return operands[0]


def _operand(words: deque[str]) -> _Expression:
    word = words.popleft()
    if word == "(":
        inner = _pipeline(words)
        if not words:
            raise _invalid("a `(` is never closed")
        words.popleft()
        return inner
    if word[0] in ".$":
        root, *keys = word.rstrip(".").split(".")
        return lambda names: functools.reduce(_member, keys, names[root or "."])
    try:
        literal = "null" if word == "nil" else word
        constant = word[1:-1] if word[0] == "`" else json.loads(literal, parse_float=Decimal)
    except ValueError:
        hint = suggest(word, _FUNCTIONS) or f"; there are {', '.join(_FUNCTIONS)}"
        raise _invalid(f"there is no function `{word}`{hint}") from None
    return lambda _: constant


def _run(block: _Block, outer: _Names, iterations: Iterator[int]) -> Iterator[str]:
    names = dict(outer)
    for node in block:
        if isinstance(node, str):
            yield node
            continue
        value = node.value(names)
        declared = dict.fromkeys(node.variables, value)
        if not node.keyword:
            names |= declared
            yield "" if declared else text(value)
        elif not value:
            yield from _run(node.otherwise, names | declared, iterations)
        elif node.keyword != "range":
            dot = value if node.keyword == "with" else names["."]
            yield from _run(node.body, names | declared | {".": dot}, iterations)
        else:
            for key, item in sorted(value.items()) if isinstance(value, dict) else enumerate(value):
                if next(iterations, None) is None:
                    raise TooLarge("prompt_too_large", f"a template loops {MAX_ITERATIONS:,} times")
                declared = dict(zip(reversed(node.variables), (item, key), strict=False))
                yield from _run(node.body, names | declared | {".": item}, iterations)
