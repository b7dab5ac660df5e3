"""Ways to read a syntax tree: walking it, taking a path apart, and writing it back as text."""

from collections.abc import Iterator, Sequence

from memql.language.syntax import nodes
from memql.language.values import as_plain, encode_json, is_number


def children(expr: nodes.Expr) -> Sequence[nodes.Expr]:
    match expr:
        case nodes.Name() | nodes.Literal():
            return ()
        case nodes.Member():
            return (expr.of,)
        case nodes.Infix():
            return expr.operands
        case nodes.Method():
            return (expr.of, *expr.arguments)
        case nodes.Function():
            return expr.arguments
        case nodes.Lambda():
            return (expr.body,)
        case nodes.Prefix():
            return (expr.operand,)
        case nodes.Ternary():
            return (expr.condition, expr.then, expr.otherwise)
        case nodes.List():
            return expr.items
        case nodes.Map(entries=entries) | nodes.Call(arguments=entries):
            return [entry.value for entry in entries]


def walk(expr: nodes.Expr) -> Iterator[nodes.Expr]:
    pending = [expr]
    while pending:
        current = pending.pop()
        yield current
        pending += children(current)


def statements(block: nodes.Block) -> Iterator[nodes.Statement]:
    """Those of the block and of every block within it, in source order."""
    pending = list(reversed(block))
    while pending:
        statement = pending.pop()
        yield statement
        pending += reversed([inner for block in _blocks(statement.form) for inner in block])


def _blocks(form: nodes.Form) -> list[nodes.Block]:
    match form:
        case nodes.If():
            return [*[block for _, block in form.arms], form.otherwise]
        case nodes.For():
            return [form.body]
        case nodes.Switch():
            return [case.body for case in form.cases]
        case nodes.Assignment(value=nodes.Parallel(branches=branches)):
            return [block for _, block in branches]
    return []


def whole_number(expr: nodes.Expr) -> int | None:
    value = expr.value if isinstance(expr, nodes.Literal) else None
    return int(value) if is_number(value) and isinstance(value, int) else None


def chain(expr: nodes.Expr) -> tuple[nodes.Expr, list[nodes.Member]]:
    """`a.b.c` as `a`, and the members read from it in order."""
    members = []
    while isinstance(expr, nodes.Member):
        members.append(expr)
        expr = expr.of
    return expr, members[::-1]


def dotted(expr: nodes.Expr) -> tuple[str, ...]:
    """The names in `a.b.c`. Empty for any other form."""
    root, members = chain(expr)
    return (root.name, *[member.name for member in members]) if isinstance(root, nodes.Name) else ()


def spell(expr: nodes.Expr, parameter: str = "") -> str:
    """Source text in one fixed style, with `parameter` renamed to `row`."""

    def each(items: Sequence[nodes.Expr]) -> str:
        return ", ".join([spell(item, parameter) for item in items])

    def tight(part: nodes.Expr) -> str:
        loose = isinstance(part, nodes.Infix | nodes.Ternary | nodes.Lambda)
        return f"({spell(part, parameter)})" if loose else spell(part, parameter)

    match expr:
        case nodes.Literal():
            return "nil" if expr.value is None else encode_json(as_plain(expr.value)).decode()
        case nodes.Name():
            return "row" if expr.name == parameter else expr.name
        case nodes.Member():
            return f"{tight(expr.of)}.{expr.name}"
        case nodes.Method():
            return f"{tight(expr.of)}.{expr.name}({each(expr.arguments)})"
        case nodes.Function() | nodes.Call():
            return f"{expr.name}({each(children(expr))})"
        case nodes.List():
            return f"[{each(expr.items)}]"
        case nodes.Map():
            entries = [f"{entry.name}: {spell(entry.value, parameter)}" for entry in expr.entries]
            return "{" + ", ".join(entries) + "}"
        case nodes.Prefix():
            return expr.operator + tight(expr.operand)
        case nodes.Infix():
            rest = zip(expr.operators, expr.operands[1:], strict=True)
            return tight(expr.operands[0]) + "".join([f" {op} {tight(part)}" for op, part in rest])
        case nodes.Ternary():
            return f"{tight(expr.condition)} ? {tight(expr.then)} : {tight(expr.otherwise)}"
        case nodes.Lambda():
            return f"({', '.join(expr.parameters)}) => {spell(expr.body, parameter)}"
