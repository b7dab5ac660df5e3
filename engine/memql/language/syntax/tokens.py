"""Splits source text into tokens. What cannot be one becomes a token that holds its mistake."""

import json
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Final

from memql.language.values import Integer, Value

_TOKEN: Final = re.compile(
    r"""[^\S\n]*+(?:
      (?P<NAME>[^\W\d][\w-]*+)
    | (?P<newline>\n)
    | (?P<NUMBER>-?[0-9]++(?:\.[0-9]++)?(?:[eE][+-]?[0-9]++)?)
    | (?P<MEMBER>\.\??(?:[0-9]++|[^\W\d][\w-]*+))
    | (?P<STRING>"(?:[^"\\]++|\\.)*+")
    | (?P<comment>//[^\n]*+)
    | (?P<block>/\*.*?(?:\*/|\Z))
    | (?P<ANNOTATION>@[^\W\d]\w*+)
    | (?P<symbol>:=|=>|[=!<>]=|&&|\|\||\?\?|\.\{|\?(?!\.)|[-+*/%!<>=:,(){}\[\]])
    | (?P<stray>\?\.|\$\w*|".*|.|\Z)
    )""",
    re.VERBOSE | re.DOTALL,
)
_LONGEST_NAME: Final = 255
_STRAYS: Final = {
    ";": ("retired_semicolon_connective", "`;` is never used: write `&&`, or start a new line"),
    "?": ("retired_conditional_prefix", "`?.` is retired: write `.?`, as in `row.?print.year`"),
    "$": ("retired_dollar_args", "`$` is retired: read an argument as `args.name`"),
    '"': ("syntax_error", "this string is never closed"),
    "'": ("syntax_error", "strings take double quotes"),
    "#": ("syntax_error", "a comment starts with `//`"),
    "@": ("syntax_error", "`@` is followed at once by an annotation's name"),
    ".": ("syntax_error", "`.` is followed at once by a name or an index"),
}


@dataclass(slots=True, eq=False)
class Token:
    kind: str
    """NAME, NUMBER, STRING, MEMBER, ANNOTATION, MISTAKE, END, or the symbol itself."""
    text: str
    offset: int
    line: int
    starts_line: bool
    value: Value = None
    """A literal's value, or a mistake's code and message."""
    doc: str | None = None
    after_block_comment: bool = False
    type: str = ""
    """The grammar's terminal, under the name that lark reads."""

    @property
    def end(self) -> int:
        return self.offset + len(self.text)


class Mistake(Exception):
    def __init__(self, at: Token, code: str, message: str) -> None:
        self.at = at
        self.code = code
        self.message = message


def scan(source: str) -> list[Token]:
    """Ends with END tokens, enough of them to look ahead from any other without a bounds check."""
    tokens: list[Token] = []
    line, starts_line, line_is_blank, after_block = 1, True, True, False
    doc: list[str] = []
    for match in _TOKEN.finditer(source):
        kind = match.lastgroup or ""
        text = match[kind]
        if kind == "newline":
            if line_is_blank:
                doc.clear()
            line, starts_line, line_is_blank = line + 1, True, True
            continue
        line_is_blank = False
        if kind == "comment":
            if starts_line and text.startswith("///") and not text.startswith("////"):
                doc.append(text[3:].removeprefix(" ").rstrip())
        elif kind == "block" and text[2:].endswith("*/"):
            after_block = True
            starts_line |= "\n" in text
            line += text.count("\n")
        elif text:
            token = Token(
                text if kind == "symbol" else kind, text, match.start(kind), line, starts_line
            )
            if doc:
                token.doc = "\n".join(" ".join(p.split("\n")) for p in _paragraphs(doc))
                doc.clear()
            token.after_block_comment, after_block, starts_line = after_block, False, False
            if (kind != "NAME" and kind != "symbol") or len(text) > _LONGEST_NAME or text == ":":
                _complete(token, source, tokens[-1] if tokens else token)
                line += text.count("\n")
            tokens.append(token)
    end = len(source.rstrip())
    return tokens + [Token("END", "", end, source.count("\n", 0, end) + 1, True)] * 5


def _paragraphs(doc: list[str]) -> list[str]:
    return [part.strip("\n") for part in "\n".join(doc).split("\n\n")]


def _complete(token: Token, source: str, before: Token) -> None:
    try:
        token.value = _value(token, source, before)
    except Mistake as mistake:
        token.kind, token.value = "MISTAKE", (mistake.code, mistake.message)


def _value(token: Token, source: str, before: Token) -> Value:
    kind, text = token.kind, token.text
    if kind == "STRING":
        return _string(token)
    if kind == "stray":
        raise Mistake(token, *_STRAYS.get(text[0], ("syntax_error", f"unexpected {text!r}")))
    if kind == "block":
        raise Mistake(token, "syntax_error", "this comment is never closed: end it with `*/`")
    if len(text) > _LONGEST_NAME:
        message = f"a name or a number has at most {_LONGEST_NAME} characters"
        raise Mistake(token, "token_too_long", message)
    if kind == "NUMBER":
        return _number(token)
    touches = before.end == token.offset
    if kind == "MEMBER" and not touches and not token.starts_line:
        fix = "a number starts with a digit" if text[1].isdigit() else "no space comes before `.`"
        raise Mistake(token, "syntax_error", fix)
    after_name = touches and before.kind in ("NAME", "MEMBER")
    if kind == ":" and after_name and source[token.end : token.end + 1].isalpha():
        raise Mistake(token, "syntax_error", "put a space after `:`; an id is written as a string")
    return None


def _string(token: Token) -> str:
    if "\\" not in token.text:
        return token.text[1:-1]
    try:
        value: str = json.loads(token.text, strict=False)
        value.encode()
    except ValueError:
        message = (
            r"the escapes are \" \\ \/ \b \f \n \r \t and \uXXXX, with surrogates in pairs; "
            r'a pattern doubles its backslashes, as in "\\d"'
        )
        raise Mistake(token, "syntax_error", message) from None
    return value


def _number(token: Token) -> int | Decimal:
    if token.text.lstrip("-").isdigit():
        whole = int(token.text)
        return Integer(whole) if -(2**63) <= whole < 2**63 else whole
    if abs(int(token.text.lower().partition("e")[2] or 0)) > 308:
        raise Mistake(token, "arithmetic_overflow", "an exponent is at most 308")
    return Decimal(token.text)
