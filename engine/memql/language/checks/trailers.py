"""The clauses that may follow a statement: `on surface`, `retry`, `wait any` and `on error`."""

from dataclasses import dataclass
from typing import Final

from memql.language.names import Declared
from memql.language.syntax import nodes, trees
from memql.language.syntax.tokens import Mistake

_PLACES: Final = {
    "surface": ("body_surface_placement", '`on surface("name")` follows the call of an action'),
    "retry": ("body_retry_placement", "`retry(n)`, with n at least 1, follows a call"),
    "wait": ("body_wait_value", "`wait any` follows a `parallel` block"),
    "error": (
        "body_on_error_placement",
        "`on error continue` follows a `for`, a `parallel`, or a call that is not returned",
    ),
}
"""In the order in which they are written."""
_DEFAULTS: Final = (("wait", "all"), ("on", "error", "stop"))


@dataclass(slots=True)
class Trailers:
    surface: str | None = None
    retries: int = 0
    wait_any: bool = False
    continues: bool = False


def read(declared: Declared, statement: nodes.Statement) -> Trailers:
    trailers, last = Trailers(), -1
    for trailer in statement.trailers:
        try:
            position = list(_PLACES).index(_apply(trailer, trailers, _allowed(statement.form)))
            if position <= last:
                message = "each clause comes once, in the order surface, retry, wait, on error"
                raise Mistake(trailer.at, "body_clause_order", message)
            last = position
        except Mistake as mistake:
            declared.refuse(mistake.at, mistake.code, mistake.message)
    return trailers


def _allowed(form: nodes.Form) -> list[str]:
    value = form.value if isinstance(form, nodes.Assignment | nodes.Return) else form
    if isinstance(value, nodes.Call):
        allowed = ["retry", "surface"] if value.at.text == "action" else ["retry"]
        return allowed if isinstance(form, nodes.Return) else [*allowed, "error"]
    if isinstance(value, nodes.Parallel):
        return ["wait", "error"]
    return ["error"] if isinstance(form, nodes.For) else []


def _apply(trailer: nodes.Trailer, trailers: Trailers, allowed: list[str]) -> str:
    at, words = trailer.at, trailer.words
    if words in _DEFAULTS:
        raise Mistake(at, "body_default_clause", f"`{' '.join(words)}` is the default: remove it")
    kind = words[0] if words[0] != "on" else "surface" if "surface" in words else "error"
    code, rule = _PLACES[kind]
    if kind not in allowed or at.starts_line:
        raise Mistake(at, code, f"{rule}, on the same line")
    match words, trailer.value:
        case ("on", "surface"), nodes.Literal(value=str(name)) if name.strip():
            trailers.surface = name
        case ("retry",), nodes.Literal() as count if (trees.whole_number(count) or 0) >= 1:
            trailers.retries = int(count.value)
        case ("wait", "any"), None:
            trailers.wait_any = True
        case ("on", "error", "continue"), None:
            trailers.continues = True
        case _:
            raise Mistake(at, code, rule)
    return kind
