"""Whether what a run saw at an expression is what every caller would see there.

A run shows one caller. A fix that is right for its values may break another, unless the code
around the expression leaves a caller no say: no parameter, branch or second assignment.
"""

import builtins
from dataclasses import dataclass, replace

from torchlint.domain.events import Event, Region
from torchlint.domain.objects import Function, Instance
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Container
from torchlint.facts.bindings import assigned_to, binder_of, stores_in
from torchlint.facts.trace import Trace, once
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors
from torchlint.syntax.names import names_in

_MAX_DEPTH = 24
_PLAIN = (ir.Literal, ir.FormattedText)
COLLECTIONS = (ir.Display, ir.DictDisplay, ir.Comprehension)
_OPERATORS = (ir.Binary, ir.Unary, ir.Slice, ir.Display, ir.Argument)


def is_in_script(trace: Trace, event: Event) -> bool:
    """Whether the file's own code gets here, with no invented caller, guess or handler."""
    return event.region.entry.node is trace.module and not may_be_caught(trace, event)


def may_be_caught(trace: Trace, event: Event) -> bool:
    """Whether the file expects an exception here, in this run of the function or in another."""
    functions = {each.function.node for each in event.region.outward() if each.function}
    return (
        event.speculative
        or _is_tried(trace, event.node)
        or not functions.isdisjoint(_called_in_a_try(trace))
    )


def _is_tried(trace: Trace, place: ir.Node) -> bool:
    return any(map(_catches, ancestors(trace.module, place)))


@once
def _called_in_a_try(trace: Trace) -> set[ir.Function]:
    places = {each for each in {e.node for e in trace.regions} if _is_tried(trace, each)}
    tried: set[Region] = set()
    for each in trace.regions:  # parents come first
        if each.node in places or each.parent in tried:
            tried.add(each)
    return {each.function.node for each in tried if each.function}


def _catches(statement: ir.Node) -> bool:
    if isinstance(statement, ir.Try):
        caught = (each.exception for each in statement.handlers)
        return any(each is None or each.text != "KeyboardInterrupt" for each in caught)
    managers = (each.manager for each in statement.items) if isinstance(statement, ir.With) else ()
    names = (getattr(each.callee, "name", "") for each in managers if isinstance(each, ir.Call))
    return any(each == "suppress" or "raises" in each.lower() for each in names)


def is_same_for_all(trace: Trace, event: Event, node: ir.Node | None) -> bool:
    """Whether `node` has the type that it has at `event` on every path, whoever calls."""
    if node is None or node.source is not trace.module.source or may_be_caught(trace, event):
        return False
    return _Proof(trace, trace.module, trusts_self=is_in_script(trace, event)).holds(node)


def has_one_caller(trace: Trace, event: Event) -> bool:
    """Whether each function on the way to an event is called from one place in this run."""
    called = {each.function.node: each.node for each in event.region.outward() if each.function}
    return all(
        called.get(each.function.node, each.node) is each.node
        for each in trace.regions
        if each.function
    )


@dataclass(frozen=True)
class _Proof:
    """`trusts_self` takes an object for what its class makes it. `given` is a callee whose
    arguments are proven. With `in_parts`, the elements of a collection count too.
    """

    trace: Trace
    module: ir.Module
    trusts_self: bool
    given: ir.Function | None = None
    in_parts: bool = False
    depth: int = 0

    def holds(self, node: ir.Node | None) -> bool:
        if node is None or self.depth > _MAX_DEPTH:
            return False
        if isinstance(node, _PLAIN) or (isinstance(node, COLLECTIONS) and not self.in_parts):
            return True
        inner = replace(self, depth=self.depth + 1)
        if isinstance(node, (ir.Name, ir.Attribute)):
            return inner._variable(node)
        if isinstance(node, ir.Call):
            return inner._call(node)
        if isinstance(node, ir.Subscript):
            is_stored = any(each.text == node.text for each in stores_in(self.module))
            is_fixed = not any(isinstance(each, ir.Name) for each in ir.walk(node.index))
            return is_fixed and not is_stored and replace(inner, in_parts=True).holds(node.value)
        return isinstance(node, _OPERATORS) and all(map(inner.holds, node.children()))

    def _variable(self, node: ir.Name | ir.Attribute) -> bool:
        if isinstance(node, ir.Name) and node.name in self.module.rebound_globals:
            return False
        if names_in(self.module).dotted(node):
            return True
        if binder := binder_of(self.module, node):
            return self._bound(binder, node.text)
        if isinstance(node, ir.Attribute):
            return self.holds(node.value) and self._attribute(node)
        owner = names_in(self.module).scope_at(node).owner(node.name)
        if owner is None:
            return hasattr(builtins, node.name)
        if len(owner.bindings[node.name]) > 1:
            return False
        if isinstance(function := owner.node, ir.Function):
            names = [each.name for each in function.parameters]
            if node.name in names:
                is_self = node.name == names[0] and self._is_method(function)
                return self.trusts_self if is_self else function is self.given
        return any(self._bound(each, node.name) for each in getattr(owner.node, "body", ()))

    def _is_method(self, function: ir.Function) -> bool:
        is_member = isinstance(ancestors(self.module, function)[0], ir.Class)
        return is_member and not function.decorators

    def _bound(self, statement: ir.Node, name: str) -> bool:
        match statement:
            case ir.Function() | ir.Class():
                return statement.name == name and not statement.decorators
            case ir.For(iterable=ir.Call() as drawn, target=target) if target.text == name:
                return replace(self, in_parts=True).holds(drawn)
            case ir.With(items=items):
                named = (each for each in items if each.target and each.target.text == name)
                return any(self.holds(each.manager) for each in named)
        value, is_part = assigned_to(statement, name)
        return replace(self, in_parts=self.in_parts or is_part).holds(value)

    def _attribute(self, node: ir.Attribute) -> bool:
        """It is a library's, or is set in one place, outside any branch."""
        around = ancestors(self.module, node)
        classes = names_in(self.module).classes
        strangers = [each for each in classes if each not in around and self._stands_alone(each)]
        if not any(self._stands_alone(each) for each in classes if each in around):
            strangers = []
        stores = [
            each
            for each in stores_in(self.module)
            if isinstance(each, ir.Attribute) and each.name == node.name
            if not any(cls.contains(each) for cls in strangers)
        ]
        if len(stores) != 1:
            return not stores
        outer = [each for each in ancestors(self.module, stores[0]) if type(each) is not ir.Display]
        return isinstance(outer[1], ir.Function) and self._bound(outer[0], stores[0].text)

    def _stands_alone(self, cls: ir.Class) -> bool:
        return all(names_in(self.module).dotted(each.value) for each in cls.bases)

    def _call(self, call: ir.Call) -> bool:
        whole = replace(self, in_parts=False)
        if not whole.holds(call.callee):
            return False
        entered = {
            each.function.node: each.function
            for each in self.trace.regions
            if each.node is call and each.function and each.function.node.name != "__init__"
        }
        if not entered and self._ignores_arguments(call):
            return True
        are_proven = all(map(self.holds, call.arguments))
        if entered:
            return all(self._returns(each, are_proven) for each in entered.values())
        return are_proven

    def _returns(self, function: Function, are_proven: bool) -> bool:
        node = function.node
        returns = [each for each in ir.walk(*node.body) if isinstance(each, ir.Return)]
        given = node if are_proven else None
        inside = replace(self, module=function.scope.module, trusts_self=True, given=given)
        return returns == node.body[-1:] and inside.holds(returns[0].value)

    def _ignores_arguments(self, call: ir.Call) -> bool:
        """An operation or a layer gives what it gives, unless it wraps or hands on an argument."""
        own = [each for each in self.trace.below("torch.", "numpy.") if each.node is call]
        return bool(own) and not any(map(_passes_on, own))


def _passes_on(event: Event) -> bool:
    written = {each.value for each in getattr(event.node, "arguments", ())}
    passed = (*event.passed.positional, *event.passed.keywords.values()) if event.passed else ()
    given = [value for value, node in passed if node in written]
    wraps = any(isinstance(each, (Instance, Container, Function)) for each in given)
    is_spread = any(each.star for each in getattr(event.node, "arguments", ()))
    if (wraps or is_spread) and event.layer is None and event.name != "__call__":
        return True
    made = event.result
    shared = {each.storage for each in given if isinstance(each, Tensor)}
    return isinstance(made, Tensor) and made.storage in shared
