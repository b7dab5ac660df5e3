"""Statements: the body of a logic or an automation, compiled to steps."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Final, cast

from memql.language import steps
from memql.language.checks import trailers
from memql.language.checks.bindings import Bindings, refuse_hyphen
from memql.language.checks.trailers import Trailers
from memql.language.concepts import Concept
from memql.language.diagnostics import suggest
from memql.language.expressions.catalog import as_list
from memql.language.expressions.compiler import (
    compile_condition,
    compile_payload,
    compile_plain,
    compile_value,
)
from memql.language.expressions.site import Site
from memql.language.names import Declared
from memql.language.syntax import nodes, trees
from memql.language.syntax.tokens import Token
from memql.language.values import Value, as_rows, equal, identity, is_blank, is_unset

MAX_PARALLEL: Final = 64


class Body:
    """Compiles on construction. `calls`, `published` and `sets` say what the steps can do."""

    def __init__(self, site: Site, before_write: bool = False, row: Concept | None = None) -> None:
        """`row` is the concept that a before-write body runs in the writes of."""
        written = site.owner.node.all(nodes.Statement)
        self.calls: list[tuple[nodes.Call, Declared]] = []
        self.published: list[tuple[str, Sequence[nodes.Entry]]] = []
        self.sets: list[str] = []
        self._declared = site.owner
        self._before_write = before_write
        self._row = row
        self._in_parallel = False
        self._bindings = Bindings(site.owner, written)
        if before_write:
            self._bindings.provide("row")
        self.site = replace(
            site.at("body"), binding=self._bindings.reads, bound=self._bindings.visible
        )
        self.steps = self._block(written)

    def _block(self, block: nodes.Block) -> steps.Block:
        return tuple([self._statement(statement) for statement in block])

    def _statement(self, statement: nodes.Statement) -> steps.Step:
        form, line = statement.form, statement.form.at.line
        after = trailers.read(self._declared, statement)
        self._bindings.begin(statement)
        match form:
            case nodes.Assignment():
                step = self._assignment(form, after)
                if form.name:
                    self._bindings.bind(form.at)
                return step
            case nodes.FieldWrite():
                return self._field_write(form)
            case nodes.If():
                conditions = [compile_condition(self.site, condition) for condition, _ in form.arms]
                *arms, otherwise = self._branches(
                    [*[block for _, block in form.arms], form.otherwise]
                )
                return steps.If(line, tuple(zip(conditions, arms, strict=True)), otherwise)
            case nodes.Switch():
                return self._switch(form)
            case nodes.For():
                return self._loop(form, after)
            case nodes.Publish():
                return self._publish(form)
            case nodes.Return():
                return self._return(form, after)

    def _assignment(self, form: nodes.Assignment, after: Trailers) -> steps.Step:
        if isinstance(form.value, nodes.Call):
            return replace(self._call(form.value, after), binds=form.name)
        if isinstance(form.value, nodes.Parallel):
            return replace(self._parallel(form.value, after), binds=form.name)
        return steps.Bind(form.at.line, form.at.text, compile_value(self.site, form.value))

    def _return(self, form: nodes.Return, after: Trailers) -> steps.Step:
        if self._in_parallel:
            message = "work that runs side by side cannot `return`: return after the block"
            self._declared.refuse(form.at, "body_return_in_parallel", message)
        if isinstance(form.value, nodes.Call):
            return replace(self._call(form.value, after), returns=True)
        return steps.Return(
            form.at.line, compile_plain(self.site, form.value) if form.value else None
        )

    def _call(self, call: nodes.Call, after: Trailers) -> steps.Call:
        declared, kind, target = self._declared, call.at.text, None
        if kind not in ("query", "logic"):
            self._not_before_write(call.at)
        if declared.kind == "logic" and kind in ("automation", "action"):
            message = f"a logic cannot call an {kind}: call it from an automation"
            declared.refuse(call.at, "body_call_not_in_logic", message)
        else:
            names = self.site.world.names
            target = names.require(declared, call.at, call.name, "body_call_unknown", kind)
        if target and target.disabled and kind == "action":
            declared.refuse(call.at, "body_call_unknown", f"action {call.name} is disabled")
        elif target:
            self.calls.append((call, target))
        return steps.Call(
            call.at.line,
            cast("steps.CallKind", kind),
            target.qualified if target else "",
            compile_payload(self.site, call.arguments),
            retries=after.retries,
            continues=after.continues,
            surface=after.surface,
        )

    def _not_before_write(self, at: Token) -> None:
        if self._before_write:
            message = f"a before-write body only reads and sets fields, so it holds no `{at.text}`"
            self._declared.refuse(at, "before_write_writes", message)

    def _field_write(self, form: nodes.FieldWrite) -> steps.SetField:
        if not self._before_write:
            message = "only an automation under `@trigger(before=...)` sets a field of `row`"
            self._declared.refuse(form.at, "before_write_outside", message)
        elif self._row and form.field not in self._row.schema.fields:
            hint = suggest(form.field, self._row.schema.fields)
            message = f"{self._row.name} has no field `{form.field}` to set{hint}"
            self._declared.refuse(form.at, "before_write_field", message)
        self.sets.append(form.field)
        return steps.SetField(form.at.line, form.field, compile_plain(self.site, form.value))

    def _branches(self, blocks: Sequence[nodes.Block]) -> list[steps.Block]:
        exports: dict[str, object] = {}
        compiled = []
        for block in blocks:
            with self._bindings.branch(exports):
                compiled.append(self._block(block))
        self._bindings.visible.update(exports)
        return compiled

    def _switch(self, form: nodes.Switch) -> steps.Switch:
        subject = compile_value(self.site, form.subject)
        seen: set[Hashable] = set()
        for case in form.cases:
            for at, label in [(e.at, _label(e)) for e in case.labels] or [(case.at, ("default",))]:
                if label in seen or label == _NOT_LITERAL:
                    message = "a switch has literal labels, each once, and at most one `default`"
                    self._declared.refuse(at, "body_case_label", message)
                seen.add(label)
        arms = list(zip(form.cases, self._branches([c.body for c in form.cases]), strict=True))
        cases = tuple((_matcher(case.labels), block) for case, block in arms if case.labels)
        default = next((block for case, block in arms if not case.labels), ())
        return steps.Switch(form.at.line, subject, cases, default)

    def _loop(self, form: nodes.For, after: Trailers) -> steps.For:
        self._not_before_write(form.at)
        source = compile_value(self.site, form.source)
        width = (trees.whole_number(form.width) or 0) if form.width else 1
        if form.width and not 2 <= width <= MAX_PARALLEL:
            message = f"`parallel(n)` takes a whole number from 2 to {MAX_PARALLEL}"
            self._declared.refuse(form.width.at, "body_parallel_width", message)
        with self._bindings.own_scope():
            self._bindings.bind(form.variable)
            where = compile_condition(self.site, form.guard) if form.guard else None
            body = self._side_by_side(form.body) if form.width else self._block(form.body)
        return steps.For(
            form.at.line,
            form.variable.text,
            lambda scope: as_rows(as_list(source(scope), "for")),
            where,
            body,
            width,
            after.continues,
        )

    def _side_by_side(self, block: nodes.Block) -> steps.Block:
        outer, self._in_parallel = self._in_parallel, True
        compiled = self._block(block)
        self._in_parallel = outer
        return compiled

    def _parallel(self, form: nodes.Parallel, after: Trailers) -> steps.Parallel:
        self._not_before_write(form.at)
        branches: dict[str, steps.Block] = {}
        for label, block in form.branches:
            refuse_hyphen(self._declared, label)
            if label.text in branches:
                message = f"two branches are labelled `{label.text}`: rename one"
                self._declared.refuse(label, "body_duplicate_name", message)
            with self._bindings.own_scope():
                branches[label.text] = self._side_by_side(block)
        return steps.Parallel(
            form.at.line,
            tuple(branches.items()),
            wait_any=after.wait_any,
            continues=after.continues,
        )

    def _publish(self, form: nodes.Publish) -> steps.Publish:
        self._not_before_write(form.at)
        if self._declared.kind == "logic":
            message = "a logic cannot `publish`: return the value, and publish from an automation"
            self._declared.refuse(form.at, "body_publish_in_logic", message)
        topic = form.topic.value if isinstance(form.topic, nodes.Literal) else None
        if not isinstance(topic, str) or is_blank(topic) or form.payload.at.starts_line:
            message = '`publish` takes a literal topic and, on its line, a map: `publish "t" { }`'
            self._declared.refuse(form.at, "body_publish_form", message)
        self.published.append((str(topic), form.payload.entries))
        return steps.Publish(
            form.at.line, str(topic), compile_payload(self.site, form.payload.entries)
        )


_NOT_LITERAL: Final = ("not a literal",)


def _label(expr: nodes.Expr) -> Hashable:
    if not isinstance(expr, nodes.Literal):
        return _NOT_LITERAL
    return None if is_unset(expr.value) else identity(expr.value)


def _matcher(labels: Sequence[nodes.Expr]) -> Callable[[Value], bool]:
    values = [label.value for label in labels if isinstance(label, nodes.Literal)]
    return lambda subject: any(equal(subject, value) for value in values)
