"""Compiles the calls within an expression: of functions, of methods, and of specs and traits."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from memql.errors import Invalid
from memql.language import ids
from memql.language.diagnostics import suggest
from memql.language.expressions import catalog, operators
from memql.language.expressions.reads import nothing
from memql.language.expressions.site import NamedPredicate, Parameter, Site
from memql.language.names import Declared
from memql.language.scope import BUDGET, Condition, Evaluator, Scope
from memql.language.syntax import nodes, trees
from memql.language.values import MISSING, Integer, Value, is_absent

if TYPE_CHECKING:
    from memql.language.expressions.compiler import Compiler


def check_arguments(site: Site, call: nodes.Function | nodes.Method, takes: str) -> bool:
    letters, given = takes.removesuffix("?"), len(call.arguments)
    if given != len(letters) and not (takes.endswith("?") and given == len(letters) - 1):
        wanted = f"{len(letters)} argument{'s' * (len(letters) != 1)}"
        site.refuse(call.at, "argument_count", f"`{call.name}` takes {wanted}, not {given}")
        return False
    for letter, argument in zip(letters, call.arguments, strict=False):
        example = {"v": "a value", "r": "`(total, x) => ...`"}.get(letter, "`x => ...`")
        if isinstance(argument, nodes.Lambda) == (letter == "v"):
            site.refuse(argument.at, "invalid_argument", f"`{call.name}` takes {example} here")
            return False
        if isinstance(argument, nodes.Lambda) and len(argument.parameters) != 1 + (letter == "r"):
            site.refuse(argument.at, "argument_count", f"`{call.name}` takes {example} here")
            return False
    return True


def forgiving(
    apply: operators.Binary, left: Evaluator, right: Evaluator, stored: Sequence[Condition]
) -> Evaluator:
    """A test that is false, instead of an error, where a stored operand has the wrong type."""

    def evaluate(scope: Scope) -> Value:
        operands = left(scope), right(scope)
        try:
            return apply(*operands)
        except Invalid:
            if any(is_stored(scope) for is_stored in stored):
                return False
            raise

    return evaluate


def method(compiler: "Compiler", call: nodes.Method) -> Evaluator:
    site, name = compiler.site, call.name
    receiver, stored = compiler.traced(call.of)
    entry = catalog.METHODS.get(name)
    if name == "contains":
        message = "`.contains` is retired: write `s.includes(part)` or `value in list`"
        site.refuse(call.at, "retired_contains_method", message)
    elif entry is None:
        hint = ": it is an operator" if name == "startsWith" else suggest(name, catalog.METHODS)
        code = site.code("body_call_unknown", "lower_refused")
        site.refuse(call.at, code, f"there is no method `{name}`{hint}")
    if entry is None or not check_arguments(site, call, entry.takes):
        return nothing
    if name == "includes":
        part, part_is_stored = compiler.traced(call.arguments[0])
        return forgiving(entry.run, receiver, part, [stored, part_is_stored])
    known = compiler.type_of(call.of)
    element = known.element if known and known.name == "list" else None
    arguments = [
        _lambda(compiler, argument, letter, Parameter(element, stored=stored))
        if isinstance(argument, nodes.Lambda)
        else compiler.value(argument)
        for letter, argument in zip(entry.takes, call.arguments, strict=False)
    ]
    run = entry.run

    def evaluate(scope: Scope) -> Value:
        items = receiver(scope)
        if not isinstance(items, list):
            if name == "count" and isinstance(items, str):
                return Integer(len(items))
            if is_absent(items):
                if name in ("first", "last"):
                    return MISSING
            elif name in catalog.ON_STORED_NON_LIST and stored(scope):
                return catalog.ON_STORED_NON_LIST[name]
            items = catalog.as_list(items, name)
        return run(items, *[argument(scope) for argument in arguments])

    return evaluate


def _lambda(
    compiler: "Compiler", function: nodes.Lambda, letter: str, element: Parameter
) -> Callable[[Scope], Callable[..., Value]]:
    slots = [Parameter(), element] if letter == "r" else [element]
    inner = compiler.within(dict(zip(function.parameters, slots, strict=True)))
    body = inner.condition(function.body) if letter == "p" else inner.value(function.body)
    size = sum(1 for _ in trees.walk(function.body))

    def bind(scope: Scope) -> Callable[..., Value]:
        def apply(*values: Value) -> Value:
            _spend(scope, size)
            scope.parameters.update(zip(slots, values, strict=True))
            return body(scope)

        return apply

    return bind


def _spend(scope: Scope, visited: int) -> None:
    scope.budget -= visited
    if scope.budget < 0:
        raise operators.over_budget(f"visits more than {BUDGET:,} nodes")


def function(compiler: "Compiler", call: nodes.Function) -> Evaluator:
    site, entry = compiler.site, catalog.FUNCTIONS.get(call.name)
    if entry is None:
        return _application(compiler, call)
    if not check_arguments(site, call, entry.takes):
        return nothing
    arguments = [compiler.value(call.arguments[0])]
    if call.name == "shortId":
        concepts = site.world.by_id
        arguments.append(lambda _: concepts)
    elif call.name == "canonicalId":
        arguments += _concept_argument(compiler, call.arguments[1])
    else:
        arguments += [compiler.value(argument) for argument in call.arguments[1:]]
    run = entry.run
    return lambda scope: run(scope, *[argument(scope) for argument in arguments])


def _concept_argument(compiler: "Compiler", argument: nodes.Expr) -> list[Evaluator]:
    """The concept's id and, where it is known, whether its ids are an origin's."""
    site = compiler.site
    if not (isinstance(argument, nodes.Literal) and isinstance(name := argument.value, str)):
        return [compiler.value(argument)]
    concept = site.world.by_id.get(name)
    if not ids.CONCEPT_ID.fullmatch(name):
        declared = _find(site, name, "concept")
        concept = site.world.concepts.get(declared) if declared else None
        if not declared and (why := site.world.names.why_missing(site.owner.unit, name, "concept")):
            site.refuse(argument.at, "signature_concept_unresolved", why)
    concept_id = concept.id if concept else name
    verbatim = concept is not None and concept.data_state == "mirror"
    return [lambda _: concept_id, lambda _: verbatim]


def _find(site: Site, name: str, *kinds: str) -> Declared | None:
    names = site.world.names
    find = names.find_anywhere if site.position == "alone" else names.find
    return find(site.owner.unit, name, *kinds)


def find_predicate(site: Site, name: str) -> Declared | None:
    if name in catalog.FUNCTIONS or name in catalog.TRAVERSALS:
        return None
    return _find(site, name, "spec", "trait")


def cost_of(site: Site, name: str) -> int:
    declared = find_predicate(site, name)
    predicate = site.world.predicates.get(declared) if declared else None
    return predicate.cost if predicate else 0


def is_retired_contains(site: Site, call: nodes.Function) -> bool:
    is_traversal = any(isinstance(argument, nodes.Lambda) for argument in call.arguments)
    if call.name != "contains" or is_traversal or len(call.arguments) != 2:
        return False
    message = "`contains(s, part)` is retired: write `s.includes(part)`"
    site.refuse(call.at, "retired_contains_call", message)
    return True


def applied(compiler: "Compiler", call: nodes.Function) -> NamedPredicate | None:
    """The spec or trait that `call` applies, if there is one and it fits its argument."""
    site, name = compiler.site, call.name
    declared = find_predicate(site, name)
    if declared is None or declared.disabled:
        why = site.world.names.why_missing(site.owner.unit, name, "spec", "trait")
        if declared:
            why = f"`{name}` is disabled, so it cannot be applied"
        elif why and (hint := suggest(name, catalog.FUNCTIONS)):
            why = f"there is no function `{name}`{hint}"
        if why:
            site.refuse(call.at, site.code("body_call_unknown"), why)
        return None
    predicate = site.world.predicates.get(declared)
    if not check_arguments(site, call, "v") or predicate is None:
        return None
    subject = trees.dotted(call.arguments[0])
    if predicate.on_actor and subject != ("actor",):
        message = f"`{name}` is about the caller: write `{name}(actor)`"
        site.refuse(call.at, "lower_context_spec_on_row", message)
    elif subject == ("actor",) and not predicate.on_actor:
        message = f"`{name}` is about a row, so it cannot be applied to `actor`"
        site.refuse(call.at, "lower_row_predicate_on_actor", message)
    else:
        given = compiler.parameters.get(".".join(subject), Parameter()).concept
        wanted = predicate.parameter.concept
        if not given or not wanted or given.id == wanted.id:
            return predicate
        message = f"`{name}` is about rows of {wanted.name}, and this is a row of {given.name}"
        site.refuse(call.at, "lower_refused", message)
    return None


def _application(compiler: "Compiler", call: nodes.Function) -> Evaluator:
    site = compiler.site
    if is_retired_contains(site, call):
        return nothing
    predicate = None if call.name in catalog.TRAVERSALS else applied(compiler, call)
    test = predicate and predicate.test
    if call.name in catalog.TRAVERSALS or (predicate and not test):
        message = f"`{call.name}` follows relationships, which only a query's filter can do"
        site.refuse(call.at, site.code("body_call_unknown", "lower_refused"), message)
    if not predicate or not test:
        return nothing
    if predicate.on_actor and site.actor != "forbidden":
        return lambda scope: test(scope, catalog.envelope(scope))
    subject, stored = compiler.traced(call.arguments[0])
    size = sum(1 for _ in trees.walk(predicate.function))

    def evaluate(scope: Scope) -> bool:
        _spend(scope, size)
        argument = subject(scope)
        scope.parameters[predicate.declared] = stored(scope)
        return test(scope, argument)

    return evaluate
