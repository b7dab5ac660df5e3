"""What can be known of an expression at load: its type, where that is certain, and its cost."""

from collections.abc import Callable, Mapping
from typing import Final

from memql.language.concepts import Field, Type
from memql.language.expressions.catalog import FUNCTIONS, METHODS
from memql.language.expressions.operators import COMPARISONS
from memql.language.expressions.site import Parameter
from memql.language.syntax import nodes, trees

UNKNOWN_LENGTH: Final = 1000

_BOOL: Final = Type("bool")
_ANY: Final = Type("any")
_KEEP_ELEMENTS: Final = ("where", "nodes", "take", "skip", "distinct", "orderBy", "orderByDesc")


def field_of(holder: Type, key: str) -> Field | None:
    """None where no value of the type can have that key."""
    if holder.fields is not None and (key in holder.fields or not holder.open):
        return holder.fields.get(key)
    if holder.name in ("any", "object", "map") or (holder.name == "list" and key.isdecimal()):
        return Field(key, holder.element or _ANY, required=holder.name == "list")
    return None


def field_at(fields: Mapping[str, Field], keys: tuple[str, ...]) -> Field | None:
    found = fields.get(keys[0])
    for key in keys[1:]:
        found = found and field_of(found.type, key)
    return found


def infer(
    expr: nodes.Expr, parameters: Mapping[str, Parameter], args: Mapping[str, Field]
) -> Type | None:
    """None where the value might be of any type."""
    found: Type | None = None
    match expr:
        case nodes.Literal(value=value) if value is not None:
            named = isinstance(value, str)
            return _BOOL if isinstance(value, bool) else Type("string" if named else "float")
        case nodes.Name(name=name) if name in parameters:
            found = parameters[name].type
        case nodes.Name(name="args"):
            return Type("object", fields=args)
        case nodes.Name(name="now"):
            return Type("string")
        case nodes.Member() if holder := infer(expr.of, parameters, args):
            member = field_of(holder, expr.name)
            found = member.type if member else None
        case nodes.Method(name=name) if name in _KEEP_ELEMENTS:
            receiver = infer(expr.of, parameters, args)
            return receiver if receiver and receiver.name == "list" else Type("list")
        case nodes.Method() | nodes.Function():
            entry = (METHODS if isinstance(expr, nodes.Method) else FUNCTIONS).get(expr.name)
            return Type(entry.gives) if entry and entry.gives else None
        case nodes.List() | nodes.Map():
            return Type("list" if isinstance(expr, nodes.List) else "object")
        case nodes.Prefix():
            return _BOOL if expr.operator == "!" else Type("float")
        case nodes.Infix(operators=[*_, "+"]):
            # Joining strings or lists is told from adding only by what is joined.
            kinds = {(infer(operand, parameters, args) or _ANY).name for operand in expr.operands}
            if kinds <= {"int", "float"}:
                return Type("float")
            return Type("string") if "string" in kinds else None
        case nodes.Infix(operators=[symbol, *_]) if symbol != "??":
            return _BOOL if symbol in COMPARISONS or symbol in ("&&", "||") else Type("float")
    return None if found is None or found.name == "any" else found


def cost(expr: nodes.Expr, of_function: Callable[[str], int]) -> int:
    """How many nodes an evaluation may visit, with each list of unknown size at its usual one."""
    times = _length(expr.of) if isinstance(expr, nodes.Method) else 1
    total = 1 + (of_function(expr.name) if isinstance(expr, nodes.Function) else 0)
    for child in trees.children(expr):
        if isinstance(child, nodes.Lambda):
            total += times * cost(child.body, of_function)
        else:
            total += cost(child, of_function)
    return total


def _length(expr: nodes.Expr) -> int:
    match expr:
        case nodes.List():
            return len(expr.items)
        case nodes.Method(name="take", arguments=[nodes.Literal(value=int(most))]):
            return min(max(most, 0), _length(expr.of))
        case nodes.Method(name=name) if name in (*_KEEP_ELEMENTS, "select", "groupBy"):
            return _length(expr.of)
    return UNKNOWN_LENGTH


def height(expr: nodes.Expr) -> int:
    return 1 + max([height(child) for child in trees.children(expr)], default=0)
