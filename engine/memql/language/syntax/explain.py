"""Says why the grammar stopped at a token, in the terms of the mistake that usually causes it."""

from collections.abc import Collection, Sequence
from typing import Final

from memql.language.diagnostics import suggest
from memql.language.syntax.roles import CALL_KINDS, KINDS, Roles
from memql.language.syntax.tokens import Mistake, Token

_COMPARISONS: Final = frozenset({"==", "!=", "<", "<=", ">", ">=", "in", "startsWith"})
_NEEDS_EXPRESSION: Final = frozenset({":=", "=", "if", "in", "switch", "case"})
_SPOKEN: Final = {"NAME": "a name", "STRING": "a string", "NUMBER": "a number"}
_CLAUSES: Final = ("filter", "refine", "sort", "paginate", "count", "asOf", "shape", "args")


def explain(roles: Roles, index: int, expected: Collection[str]) -> Mistake:
    """For the token at `index`, where only the `expected` roles could have come."""
    tokens, token, kind = roles.tokens, roles.tokens[index], roles.kind
    if token is roles.keyword and kind != "expression":
        return Mistake(token, "construct_unknown", _unknown_construct(token))
    specific = _statement(tokens, index, roles.keyword) if kind in ("logic", "automation") else None
    code, message = specific or _anywhere(tokens, index, kind) or ("syntax_error", "")
    at = tokens[index - 1] if code == "body_missing_expression" else token
    return Mistake(at, code, message or _unexpected(token, expected))


def _unknown_construct(token: Token) -> str:
    hint = suggest(token.text, KINDS) or f"; the kinds are {', '.join(sorted(KINDS))}"
    return f"`{token.text[:40]}` starts no declaration{hint}"


def _statement(tokens: Sequence[Token], index: int, keyword: Token) -> tuple[str, str] | None:
    earlier, before, token = tokens[index - 2], tokens[index - 1], tokens[index]
    if earlier is keyword and token.kind in ("=>", "ANNOTATION"):
        return "body_terse_retired", "`=> logic` is retired: call the logic from a body in braces"
    if token.text == "else":
        return "body_else_placement", "`else` follows the closing brace of an `if`: `} else {`"
    if token.text == "retry":
        return "body_retry_placement", "`retry(n)` follows the call that it retries, on its line"
    if token.type == "TRAILER":
        clause = {"surface": "surface_placement", "error": "on_error_placement"}
        code = clause.get(tokens[index + 1].text, "wait_value")
        return f"body_{code}", f"`{token.text} ...` follows its statement, on the same line"
    if before.text in _NEEDS_EXPRESSION and (token.starts_line or token.kind == "}"):
        return "body_missing_expression", f"an expression is missing after `{before.text}`"
    if token.kind == ":=" and earlier.text == ":=" and before.starts_line:
        return "body_missing_expression", "an expression is missing after the `:=` above"
    if token.kind == ":" and earlier.text == "case":
        return "body_case_label", 'a case is written `case "a", "b" { ... }`'
    if earlier.text == "for" and token.kind in (":=", ","):
        return "body_for_range_retired", "a loop is written `for x in xs { ... }`, with no index"
    if token.kind == "MEMBER" and before.kind == ")":
        return "body_call_in_expression", "bind the call's result to a name, then read that name"
    if token.text in ("args", "precondition"):
        return "syntax_error", "a body holds `args` first, then preconditions, then statements"
    calls = token.kind == "{" or (token.kind == "NAME" and tokens[index + 1].kind in ("(", "{"))
    opens = before.starts_line or earlier.kind in (":=", "{")
    if calls and opens and before.type == "NAME":
        kinds = ", ".join(sorted(CALL_KINDS))
        return "body_call_kind_missing", f"a call is `kind name(...)` on one line; kinds: {kinds}"
    return None


def _anywhere(tokens: Sequence[Token], index: int, kind: str) -> tuple[str, str] | None:
    before, token = tokens[index - 1], tokens[index]
    after_operand = before.kind in ("NAME", "MEMBER", "NUMBER", "STRING", ")", "]")
    if token.text in _COMPARISONS and after_operand and kind != "concept":
        return "syntax_error", "comparisons do not chain: join them with `&&`"
    if token.kind == "NUMBER" and token.text[0] == "-" and after_operand:
        return "syntax_error", "`-` against a digit is a sign: to subtract, put a space after it"
    if token.kind == "[" and after_operand and not token.starts_line:
        return "syntax_error", "an element is read as `xs.0`"
    if token.kind == ":" and before.kind in ("STRING", "MEMBER", "NUMBER"):
        return "syntax_error", "a key is one name, without quotes or dots"
    if token.kind == "," and after_operand and kind in ("spec", "trait", "logic", "automation"):
        return "retired_comma_connective", "`,` joins no conditions: write `||`"
    if kind == "query" and token.kind == "NAME" and token.starts_line:
        hint = suggest(token.text, _CLAUSES) or f"; the clauses are {', '.join(_CLAUSES)}"
        return "syntax_error", f"`{token.text}` starts no clause of a query{hint}"
    return None


def _unexpected(token: Token, expected: Collection[str]) -> str:
    found = f"`{token.text[:40]}`" if token.text else "the end of the text"
    if "STRING" in expected and "(" in expected:
        return f"expected an expression, found {found}"
    wanted = sorted(_SPOKEN.get(r, f"`{r}`") for r in expected if r in _SPOKEN or not r.isupper())
    if 0 < len(wanted) <= 4:
        return f"expected {' or '.join(wanted)}, found {found}"
    return f"did not expect {found} here"
