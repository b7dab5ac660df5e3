"""Decides what each token is to the grammar, and where a declaration ends.

Most words are keywords only in one place: a field may be named `query`, and a binding `count`.
"""

from collections.abc import Iterator, Sequence
from typing import Final

from memql.language.syntax import retired
from memql.language.syntax.tokens import Mistake, Token

MAX_DEPTH: Final = 256

CALL_KINDS: Final = frozenset({"query", "mutation", "logic", "builtin", "automation", "action"})
KINDS: Final = (
    CALL_KINDS
    | {"concept", "shape", "spec", "trait", "capability", "seed"}
    | {"prompt", "tool", "provider", "policy", "rule"}
)
_CODE_KINDS: Final = CALL_KINDS - {"builtin"} | {"capability"}
_UNBRACED: Final = ("spec", "trait", "expression")
_CLAUSES: Final = {"filter", "refine", "shape", "sort", "paginate", "asOf"}
_WRITES: Final = {"insert", "update", "accept", "stamp"}
_HARD: Final = {"if", "else", "for", "in", "switch", "case", "default", "continue", "use", "as"}
_STATEMENTS: Final = {"return", "retry", "parallel", "branch", "publish", "wait", "on"}
_OTHERS: Final = {"startsWith", "args", "count", "precondition", "capability"}
_SPECIAL: Final = CALL_KINDS | _CLAUSES | _WRITES | _HARD | _STATEMENTS | _OTHERS | retired.WORDS
_SYMBOLS: Final = {
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), "COMPARISON"),
    **dict.fromkeys("*/%", "MULTIPLY"),
}
_OPENERS: Final = frozenset("{([") | {".{"}
_CLOSERS: Final = frozenset("})]")
_ENDS_OPERAND: Final = _CLOSERS | {"NAME", "STRING", "NUMBER", "MEMBER"}
_BETWEEN_ITEMS: Final = _ENDS_OPERAND | {"{", "WORD", "count", "BARE_RETURN"}
"""After one of these roles no operand is due, so a word may start a clause or a statement."""
_ANYWHERE: Final = {"startsWith": "COMPARISON", "retry": "TRAILER"} | {word: word for word in _HARD}


def opens_declaration(tokens: Sequence[Token], index: int) -> bool:
    """Whether a line starts here the way a declaration does, as no field or statement can."""
    keyword, name, third, fourth = tokens[index : index + 4]
    if not (keyword.starts_line and keyword.text in KINDS and name.kind == "NAME"):
        return False
    opener = fourth if third.kind in ("NAME", "MEMBER") else third
    return opener.kind in ("{", "=") and opener.line == keyword.line and name.text != "object"


class Roles:
    """Walks one declaration, giving each token with its role. `index` is where it has got to."""

    def __init__(self, tokens: Sequence[Token], index: int, kind: str = "") -> None:
        self.tokens = tokens
        self.index = index
        self.kind = kind
        self.keyword = tokens[index]
        self._in_body = bool(kind)
        self._code: list[bool] = []
        """For each open bracket, whether it holds expressions rather than names."""
        self._previous = ""

    def __iter__(self) -> Iterator[tuple[Token, str]]:
        """A token whose role is MISTAKE holds its code and message."""
        while not self._at_end(token := self.tokens[self.index]):
            role = token.kind
            if role == "NAME":
                if self._previous == "TRAILER" or self._after_on_error(token):
                    role = "WORD"
                elif token.text in _SPECIAL or not self._in_body:
                    role = self._word(token)
            elif role in _OPENERS:
                role = self._open(token)
            elif role in _CLOSERS:
                self._code[-1:] = []
            elif role in _SYMBOLS:
                role = _SYMBOLS[role]
            elif role == "=" and not self._code and self.kind:
                self._in_body = True
            self.index += 1
            self._previous = role
            yield token, role
            if role == "}" and not self._code and self.kind not in _UNBRACED:
                return

    def _at_end(self, token: Token) -> bool:
        if token.kind == "END" or not token.starts_line or not self.kind:
            return token.kind == "END"
        if self.kind in ("spec", "trait") and not self._code and self._previous in _ENDS_OPERAND:
            return token.kind in ("ANNOTATION", "NAME") and token.text not in ("in", "startsWith")
        return token.text in KINDS and opens_declaration(self.tokens, self.index)

    def _after_on_error(self, token: Token) -> bool:
        if self._previous != "WORD" or token.starts_line:
            return False
        return self.tokens[self.index - 1].text == "error"

    def _open(self, token: Token) -> str:
        own_brace = token.kind == "{" and not self._in_body and not self._code
        self._in_body |= own_brace
        if own_brace:
            self._code.append(self.kind in _CODE_KINDS)
        elif token.kind == "{":
            accepts = self._previous == "WRITE" and self.tokens[self.index - 1].text == "accept"
            self._code.append(self._previous != "args" and not accepts and self._in_code())
        else:
            self._code.append(token.kind == "(" or (token.kind == "[" and self._in_code()))
        if len(self._code) > MAX_DEPTH + (self.kind not in _UNBRACED):
            raise too_deep(token)
        after_for = self._previous == "in" and self.tokens[self.index - 3].text == "for"
        if token.kind == "{" and (self._previous in ("if", "switch") or after_for):
            message = "an expression is missing before `{`; a map here goes in parentheses"
            return _mistake(token, "body_missing_expression", message)
        if token.kind == "{" and self._previous == "case":
            return _mistake(token, "body_case_label", 'a case needs a label: `case "a" { ... }`')
        if own_brace and self.kind in ("spec", "trait"):
            self.kind, kind = "logic", self.kind
            self._code[-1] = True
            message = f"a {kind} is a lambda: write `= row => ...` in place of the braces"
            return _mistake(token, f"retired_{kind}_return_body", message)
        return token.kind

    def _in_code(self) -> bool:
        return self._code[-1] if self._code else self._in_body

    def _word(self, token: Token) -> str:
        word, following = token.text, self.tokens[self.index + 1]
        if not self._code and not self._in_body:
            return self._header_word(token)
        if not self._in_code():
            imports = self.kind == "use" and word == "as" and self._previous == "NAME"
            return word if imports else "NAME"
        may_be_key = self._previous in _BETWEEN_ITEMS or self._previous in ("(", ",")
        if may_be_key and following.kind in (":", "="):
            return "NAME"
        if spelling := retired.spelling(self.tokens, self.index):
            return _mistake(token, *spelling)
        return _ANYWHERE.get(word) or self._contextual(word, following)

    def _header_word(self, token: Token) -> str:
        if self.kind:
            return "NAME"
        self.kind, self.keyword = token.text, token
        return token.text if token.text in KINDS or token.text == "use" else "NAME"

    def _contextual(self, word: str, following: Token) -> str:
        """The role of a word that is a keyword only by what stands around it."""
        next_kind = "END" if following.starts_line else following.kind
        if word == "return":
            return "BARE_RETURN" if next_kind in ("END", "}") else word
        named = next_kind == "NAME" and following.text not in _ANYWHERE
        after_name = self.tokens[self.index + 2].kind if named else ""
        if word in CALL_KINDS and after_name == "(" and following.text != "parallel":
            return "KIND"
        opens = following.kind == "{"
        if word == "parallel" and opens and self._previous == ":=":
            return word
        if word in _WRITES and opens and self.kind == "mutation":
            return "WRITE"
        if self._previous not in _BETWEEN_ITEMS:
            return "NAME"
        top = len(self._code) == 1
        if word in _CLAUSES and top and self.kind == "query":
            return "CLAUSE"
        if word in ("on", "wait") and named:
            return "TRAILER"
        is_keyword = {
            "args": top and opens,
            "count": top and self.kind == "query",
            "capability": top and self.kind == "action",
            "precondition": after_name == "{",
            "branch": after_name == "{",
            "parallel": opens or next_kind == "(",
            "publish": next_kind in ("STRING", "NAME", "{"),
        }
        return word if is_keyword.get(word) else "NAME"


def too_deep(at: Token) -> Mistake:
    return Mistake(at, "nesting_too_deep", f"this nests more than {MAX_DEPTH} levels deep")


def _mistake(token: Token, code: str, message: str) -> str:
    token.value = (code, message)
    return "MISTAKE"
