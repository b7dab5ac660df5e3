"""Which names a statement can read, and which it may bind."""

from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

from memql.language.expressions.site import ROOTS
from memql.language.names import Declared
from memql.language.syntax import nodes, trees
from memql.language.syntax.tokens import Token

_RESERVED: Final = frozenset({*ROOTS, "steps", "true", "false", "nil"})


class Bindings:
    """The branches of an `if` or a `switch` share the scope around them. A loop has its own."""

    def __init__(self, declared: Declared, body: nodes.Block) -> None:
        self._declared = declared
        self.visible: ChainMap[str, object] = ChainMap()
        """From each name to the scope that bound it."""
        self._scope = object()
        self._last_binder = {
            at.text: at for statement in trees.statements(body) if (at := _binder(statement.form))
        }
        self._statement = declared.node.at

    def begin(self, statement: nodes.Statement) -> None:
        self._statement = statement.form.at

    def reads(self, name: nodes.Name) -> bool:
        """False where no statement binds the name. One bound out of reach is refused here."""
        if name.name in self.visible:
            return True
        binder = self._last_binder.get(name.name)
        if binder is None:
            return False
        if binder.offset >= self._statement.offset:
            message = f"`{name.name}` is read before line {binder.line} binds it"
            self._declared.refuse(name.at, "body_forward_reference", message)
        else:
            message = (
                f"`{name.name}` is bound on line {binder.line}, in a block this cannot see into"
            )
            self._declared.refuse(name.at, "body_unknown_name", message)
        return True

    def bind(self, at: Token) -> None:
        name = at.text
        if name in _RESERVED:
            self._declared.refuse(at, "body_reserved_name", f"`{name}` is reserved: rename it")
            return
        refuse_hyphen(self._declared, at)
        if self.visible.get(name) is self._scope:
            message = f"`{name}` is bound already, and a name is bound once: choose another"
            self._declared.refuse(at, "body_duplicate_name", message)
        elif name in self.visible:
            message = f"`{name}` would hide the one outside this block: choose another name"
            self._declared.refuse(at, "body_shadowed_name", message)
        self.provide(name)

    def provide(self, name: str) -> None:
        self.visible[name] = self._scope

    @contextmanager
    def own_scope(self) -> Iterator[None]:
        outer, self._scope = self._scope, object()
        with self.branch({}):
            yield
        self._scope = outer

    @contextmanager
    def branch(self, exports: dict[str, object]) -> Iterator[None]:
        """What is bound inside goes to `exports`, out of the sight of sibling branches."""
        self.visible.maps.insert(0, {})
        yield
        exports.update(self.visible.maps.pop(0))


def refuse_hyphen(declared: Declared, at: Token) -> None:
    if "-" in at.text:
        declared.refuse(at, "name_hyphenated", f"`{at.text}` may hold no hyphen: use camelCase")


def _binder(form: nodes.Form) -> Token | None:
    if isinstance(form, nodes.For):
        return form.variable
    return form.at if isinstance(form, nodes.Assignment) and form.name else None
