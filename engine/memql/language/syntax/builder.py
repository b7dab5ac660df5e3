"""Builds the tree as the parser reduces: each method is the grammar's rule of that name."""

from collections.abc import Callable, Sequence
from typing import Any, Final, TypeAlias

from memql.language.syntax import nodes
from memql.language.syntax.tokens import Mistake, Token

# The grammar fixes each rule's children, and lark hands them over as one untyped list.
Children: TypeAlias = list[Any]

_CONSTANTS: Final = {"true": True, "false": False, "nil": None}
_CALL_KINDS: Final = "`query`, `mutation`, `logic`, `builtin`, `automation` or `action`"


def _declaration(kind: str, header: str = "<name>") -> Callable[["Builder", Children], object]:
    def build(_: "Builder", children: Children) -> nodes.Declaration:
        names, *members = children
        *subjects, name = names
        fits = len(subjects) == header.count(" ") or (kind == "shape" and not subjects)
        if not fits or (kind != "capability" and any(len(path.keys) > 1 for path in names)):
            raise Mistake(names[0].at, "syntax_error", f"this is declared as `{kind} {header}`")
        subject = subjects[0].at if subjects else None
        return nodes.Declaration(name.at, kind, ".".join(name.keys), subject, members)

    return build


def _one_per_line(members: Sequence[object]) -> None:
    starts = [member.form.at for member in members if isinstance(member, nodes.Statement)]
    for at in starts[1:]:
        if not at.starts_line:
            message = f"`{at.text}` starts a second statement on this line: move it to its own"
            raise Mistake(at, "body_one_statement_per_line", message)


def _named(name: str, arguments: Children) -> list[nodes.Entry]:
    for argument in arguments:
        if not isinstance(argument, nodes.Entry):
            fix = "without the braces" if isinstance(argument, nodes.Map) else "as `name: value`"
            message = f"a call names every argument: write those of `{name}` {fix}"
            raise Mistake(argument.at, "body_positional_argument", message)
    return arguments


def _kind_missing(at: Token) -> Mistake:
    message = f"to call a construct, write {_CALL_KINDS} before `{at.text}`"
    return Mistake(at, "body_call_kind_missing", message)


def _any_named(arguments: Children) -> bool:
    return any(isinstance(argument, nodes.Entry) for argument in arguments)


class Builder:
    concept = _declaration("concept")
    shape = _declaration("shape", "<concept> <name>")
    spec = _declaration("spec", "<concept> <name>")
    trait = _declaration("trait")
    query = _declaration("query", "<concept> <name>")
    mutation = _declaration("mutation", "<concept> <name>")
    logic = _declaration("logic")
    automation = _declaration("automation")
    action = _declaration("action")
    capability = _declaration("capability")
    builtin = _declaration("builtin")
    prompt = _declaration("prompt")
    tool = _declaration("tool")
    seed = _declaration("seed", "<concept> <name>")
    provider = _declaration("provider")
    policy = _declaration("policy")
    rule = _declaration("rule")

    def _several(self, children: Children) -> Children:
        return children

    imports = header = annotations = options = fields = arguments = group = _several
    arm = branch = option = _several

    def use(self, children: Children) -> nodes.Use:
        keyword, *path, _, names, _ = children
        return nodes.Use(keyword, self.path(path).keys, names)

    def imported(self, children: Children) -> tuple[Token, str]:
        name, alias = children
        return name, (alias or name).text

    def declaration(self, children: Children) -> nodes.Declaration:
        declaration: nodes.Declaration = children[1]
        declaration.annotations = children[0]
        _one_per_line(declaration.members)
        return declaration

    def path(self, children: Children) -> nodes.Path:
        first, *members = children
        return nodes.Path(first, (first.text, *[member.text.lstrip(".?") for member in members]))

    def annotation(self, children: Children) -> nodes.Annotation:
        at, options = children
        return nodes.Annotation(at, at.text[1:], options)

    def args(self, children: Children) -> nodes.Args:
        return nodes.Args(children[0], children[1:])

    def field(self, children: Children) -> nodes.Field:
        name, declared, bang, before, fields, after = children
        return nodes.Field(name, declared, bang is not None, before + (after or []), fields)

    def block_field(self, children: Children) -> nodes.Field:
        name, before, fields, after = children
        return nodes.Field(name, nodes.Type(name, "object"), False, before + after, fields)

    def named_type(self, children: Children) -> nodes.Type:
        return nodes.Type(children[0], children[0].text)

    def enum_type(self, children: Children) -> nodes.Type:
        name, *choices = children
        if name.text != "enum":
            raise Mistake(name, "type_unknown", "only `enum` is followed by strings")
        return nodes.Type(name, "enum", choices=tuple(choice.value for choice in choices))

    def array_type(self, children: Children) -> nodes.Type:
        name, element = children
        if name.text != "array":
            raise Mistake(name, "type_unknown", 'write `[]T` for a list, or `enum("a", "b")`')
        return nodes.Type(name, "array", element)

    def map_type(self, children: Children) -> nodes.Type:
        name, key, element = children
        if (name.text, key.text) != ("map", "string"):
            raise Mistake(name, "type_unknown", "write `map[string]T` for a map, `[]T` for a list")
        return nodes.Type(name, "map", element)

    def list_type(self, children: Children) -> nodes.Type:
        return nodes.Type(children[0], "list", children[1])

    def clause(self, children: Children) -> nodes.Clause:
        return nodes.Clause(children[0], children[1:])

    def write(self, children: Children) -> nodes.Write:
        return nodes.Write(children[0], children[1:])

    def entry(self, children: Children) -> nodes.Entry:
        return nodes.Entry(children[0], children[0].text, children[1])

    def precondition(self, children: Children) -> nodes.Section:
        return nodes.Section(children[0], children[1:])

    settings = precondition

    def capability_call(self, children: Children) -> nodes.Call:
        path, arguments = children
        name = ".".join(path.keys)
        return nodes.Call(path.at, name, _named(name, arguments))

    def seed_block(self, children: Children) -> nodes.Entry:
        return self.entry([children[0], nodes.Map(children[0], children[1:])])

    def block(self, children: Children) -> nodes.Block:
        _one_per_line(children)
        return children

    def statement(self, children: Children) -> nodes.Statement:
        return nodes.Statement(children[0], children[1:])

    def assignment(self, children: Children) -> nodes.Assignment:
        return nodes.Assignment(children[0], children[0].text, children[1])

    def field_write(self, children: Children) -> nodes.FieldWrite:
        path, value = children
        if path.keys[0] != "row":
            raise Mistake(path.at, "syntax_error", "a name is bound once, with `:=`")
        if len(path.keys) != 2:
            message = "set one top-level field, as in `row.title = ...`"
            raise Mistake(path.at, "before_write_field", message)
        return nodes.FieldWrite(path.at, path.keys[1], value)

    def unbound(self, children: Children) -> nodes.Assignment:
        if isinstance(children[0], nodes.Function):
            raise _kind_missing(children[0].at)
        return nodes.Assignment(children[0].at, None, children[0])

    def if_statement(self, children: Children) -> nodes.If:
        for part in children:
            if isinstance(part, Token) and part.text == "else" and part.starts_line:
                message = "`else` shares the line of the brace before it: `} else {`"
                raise Mistake(part, "body_else_placement", message)
        return nodes.If(children[0], children[1:-2:3], children[-1] or ())

    def for_statement(self, children: Children) -> nodes.For:
        return nodes.For(*children)

    def switch_statement(self, children: Children) -> nodes.Switch:
        return nodes.Switch(children[0], children[1], children[2:])

    def case(self, children: Children) -> nodes.Case:
        return nodes.Case(children[0], children[1:-1], children[-1])

    def publish_statement(self, children: Children) -> nodes.Publish:
        return nodes.Publish(*children)

    def return_statement(self, children: Children) -> nodes.Return:
        return nodes.Return(children[0], children[1] if children[1:] else None)

    def parallel(self, children: Children) -> nodes.Parallel:
        return nodes.Parallel(children[0], children[1:])

    def trailer(self, children: Children) -> nodes.Trailer:
        words = tuple(part.text for part in children if isinstance(part, Token))
        return nodes.Trailer(
            children[0], words, None if len(words) == len(children) else children[-1]
        )

    def ternary(self, children: Children) -> nodes.Ternary:
        condition, mark, then, otherwise = children
        return nodes.Ternary(mark, condition, then, otherwise)

    def lambda_(self, children: Children) -> nodes.Lambda:
        head, body = children
        if isinstance(head, Token):
            return nodes.Lambda(head, (head.text,), body)
        at, *parameters = head
        if not all(isinstance(parameter, nodes.Name) for parameter in parameters):
            raise Mistake(at, "syntax_error", "a lambda's parameters are names")
        return nodes.Lambda(at, [parameter.name for parameter in parameters], body)

    def _infix(self, children: Children) -> nodes.Infix:
        return nodes.Infix(children[1], [token.text for token in children[1::2]], children[::2])

    disjunction = conjunction = comparison = coalescing = sum = product = _infix

    def prefixed(self, children: Children) -> nodes.Prefix:
        return nodes.Prefix(children[0], children[0].text, children[1])

    def parenthesized(self, children: Children) -> object:
        at, *inside = children[0]
        if not inside:
            raise Mistake(at, "syntax_error", "these parentheses hold nothing")
        if len(inside) > 1:
            raise Mistake(at, "retired_comma_connective", "`,` joins no conditions: write `||`")
        return inside[0]

    def list_(self, children: Children) -> nodes.List:
        return nodes.List(children[0], children[1:])

    def member(self, children: Children) -> nodes.Member:
        of, at = children
        return nodes.Member(at, of, at.text.lstrip(".?"), at.text[1] == "?")

    def method(self, children: Children) -> nodes.Method:
        of, at, arguments = children
        if _any_named(arguments):
            raise Mistake(at, "syntax_error", "a method's arguments take no names")
        return nodes.Method(at, of, at.text.lstrip(".?"), arguments)

    def scalar(self, children: Children) -> nodes.Literal | nodes.Name:
        token = children[0]
        if token.kind != "NAME":
            return nodes.Literal(token, token.value)
        if token.text in _CONSTANTS:
            return nodes.Literal(token, _CONSTANTS[token.text])
        return nodes.Name(token, token.text)

    def function(self, children: Children) -> nodes.Function:
        name, arguments = children
        if _any_named(arguments):
            raise _kind_missing(name)
        return nodes.Function(name, name.text, arguments)

    def call(self, children: Children) -> nodes.Call:
        kind, name, arguments = children
        return nodes.Call(kind, name.text, _named(name.text, arguments))

    def map(self, children: Children) -> nodes.Map:
        at, *entries = children
        for entry in entries:
            if not isinstance(entry, nodes.Entry):
                message = "every entry of a map has a key: write `name: value`"
                raise Mistake(entry.at, "retired_keyless_map_entry", message)
        return nodes.Map(at, entries)
