"""Parses a file one declaration at a time, so that a mistake costs only the one that holds it."""

import functools
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Final, cast

import lark

from memql.language.syntax import nodes
from memql.language.syntax.builder import Builder
from memql.language.syntax.explain import explain
from memql.language.syntax.roles import KINDS, MAX_DEPTH, Roles, opens_declaration, too_deep
from memql.language.syntax.tokens import Mistake, Token, scan

MAX_MISTAKES: Final = 100
_CACHED_CHARACTERS: Final = 4_000_000

_parsed: dict[str, "File"] = {}


@dataclass(slots=True)
class File:
    text: str
    uses: list[nodes.Use] = field(default_factory=list)
    declarations: list[nodes.Declaration] = field(default_factory=list)
    mistakes: list[Mistake] = field(default_factory=list)
    unparsed: list[str] = field(default_factory=list)
    """The name of each declaration with a mistake, so that its users are not blamed."""


def clean(text: str) -> str:
    """The text as it would be without a byte-order mark, and with Unix line ends."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def parse_file(text: str) -> File:
    """The operator checks every domain after an edit to one, so recent results are kept."""
    file = _parsed.pop(text, None)
    if file is None:
        file = _parse_file(clean(text))
        room = _CACHED_CHARACTERS - len(text)
        for kept in reversed(list(_parsed)):
            room -= len(kept) + 100
            if room < 0:
                _parsed.pop(kept, None)
    _parsed[text] = file
    return file


def parse_expression(text: str) -> nodes.Expr | list[Mistake]:
    tokens = scan(text)
    parsed = _parse(Roles(tokens, 0, "expression"))
    return cast("nodes.Expr | list[Mistake]", parsed)


@functools.cache
def _grammar() -> tuple[lark.Lark, Mapping[str, str]]:
    """The parser, and the terminal for each role."""
    parser = lark.Lark.open(
        "grammar.lark", rel_to=__file__, parser="lalr", lexer="basic", transformer=Builder()
    )
    return parser, {terminal.pattern.value: terminal.name for terminal in parser.terminals}


def _parse_file(text: str) -> File:
    file, tokens, start = File(text), scan(text), 0
    while tokens[start].kind != "END" and len(file.mistakes) < MAX_MISTAKES:
        roles = Roles(tokens, start)
        parsed = _parse(roles)
        if isinstance(parsed, list):
            file.mistakes += parsed
            file.unparsed.append(_name(tokens, tokens.index(roles.keyword, start)))
            start = _resume(tokens, start, roles)
            continue
        if isinstance(parsed, nodes.Use):
            if file.declarations:
                message = "every `use` comes before the file's first declaration"
                file.mistakes.append(Mistake(parsed.at, "use_not_file_top", message))
            file.uses.append(parsed)
        else:
            _finish(file, parsed, roles.keyword, tokens[start].offset, tokens[roles.index - 1].end)
        start = roles.index
    return file


def _finish(file: File, found: nodes.Declaration, keyword: Token, start: int, end: int) -> None:
    head = [*[annotation.at for annotation in found.annotations], keyword]
    for token in head[1:]:
        if token.after_block_comment:
            message = "a `/* */` comment parts annotations from their declaration: move it above"
            file.mistakes.append(Mistake(token, "annotation_orphaned", message))
    found.doc = next((token.doc for token in reversed(head) if token.doc is not None), None)
    found.digest = hashlib.sha256(file.text[start:end].encode()).hexdigest()
    file.declarations.append(found)


def _parse(roles: Roles) -> Any:
    """The tree of what `roles` walks over, or else a list of its mistakes."""
    grammar, terminals = _grammar()
    feed = grammar.parse_interactive("").feed_token
    first, stream = roles.index, iter(roles)
    if roles.kind:
        feed(lark.Token(terminals[roles.kind], roles.kind))
    try:
        for token, role in stream:
            if role == "MISTAKE":
                raise Mistake(token, *token.value)
            token.type = terminals.get(role, role)
            feed(cast("lark.Token", token))
        tree = feed(lark.Token("$END", ""))
        if roles.index - first > MAX_DEPTH:
            _limit_depth(tree)
    except lark.UnexpectedToken as error:
        roles_of = {name: role for role, name in terminals.items()}
        expected = {roles_of.get(name, name) for name in error.expected}
        if error.token.type != "$END":
            stop = explain(roles, roles.index - 1, expected)
        else:
            stop = _unfinished(roles, expected)
        return _with_later_mistakes(stop, roles, stream)
    except Mistake as mistake:
        return _with_later_mistakes(mistake, roles, stream)
    return tree


def _unfinished(roles: Roles, expected: set[str]) -> Mistake:
    if not roles.kind:
        return Mistake(roles.keyword, "syntax_error", "no declaration follows this annotation")
    if roles.kind in ("spec", "trait", "expression") or "}" not in expected:
        return explain(roles, roles.index, expected)
    return Mistake(roles.keyword, "syntax_error", f"this {roles.kind} is never closed: add a `}}`")


def _with_later_mistakes(
    first: Mistake, roles: Roles, rest: Iterator[tuple[Token, str]]
) -> list[Mistake]:
    """What stopped the parser, and the tokens after it that are wrong wherever they stand."""
    mistakes = [first]
    try:
        for token, role in rest if roles.kind in KINDS or roles.kind == "expression" else ():
            if role == "MISTAKE" and len(mistakes) < MAX_MISTAKES:
                mistakes.append(Mistake(token, *token.value))
    except Mistake as mistake:
        mistakes.append(mistake)
    if first.code == "syntax_error" and mistakes[1:] and mistakes[1].at.line == first.at.line:
        del mistakes[0]
    generic = "concept_unparsed" if roles.kind == "concept" else "syntax_error"
    return [Mistake(m.at, m.code.replace("syntax_error", generic), m.message) for m in mistakes]


def _limit_depth(tree: object) -> None:
    """Brackets are counted as they are read. Operators, members and types nest without them."""
    pending = [(tree, 0)]
    while pending:
        part, depth = pending.pop()
        if isinstance(part, list | tuple):
            pending += [(item, depth) for item in part]
        elif is_dataclass(part) and not isinstance(part, Token):
            if isinstance(part, nodes.Expr | nodes.Field):
                depth += _levels(part)
                if depth > MAX_DEPTH:
                    raise too_deep(part.at)
            pending += [(getattr(part, slot.name), depth) for slot in fields(part)]


def _levels(part: nodes.Expr | nodes.Field) -> int:
    """How much deeper than a node its children are."""
    match part:
        case nodes.Name() | nodes.Literal() | nodes.Member(of=nodes.Name()):
            return 0
        case nodes.Lambda():
            return isinstance(part.body, nodes.Lambda)
        case nodes.Field():
            levels, written = 0, part.type
            while written.element:
                levels, written = levels + 1, written.element
            return levels
    return 1


def _name(tokens: Sequence[Token], keyword: int) -> str:
    first, second = tokens[keyword + 1 : keyword + 3]
    return (second if second.kind == "NAME" else first).text


def _resume(tokens: Sequence[Token], start: int, roles: Roles) -> int:
    """Where the next declaration starts, its annotations included, after one with a mistake."""
    floor = max(start, tokens.index(roles.keyword, start)) + 1
    index = max(roles.index, floor)
    if tokens[index - 1].kind == "}" and roles.kind in KINDS | {"use"}:
        floor = index
    while tokens[index].kind != "END" and not opens_declaration(tokens, index):
        if tokens[index].starts_line and tokens[index].text == "use":
            return index
        index += 1
    for earlier in range(index - 1, floor - 1, -1):
        if tokens[earlier].starts_line:
            if tokens[earlier].kind != "ANNOTATION" or tokens[index].kind == "END":
                break
            index = earlier
    return index
