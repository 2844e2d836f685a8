"""What the names in a file stand for, by imports, scopes and simple aliases, from one walk.

A name resolves only if every binding of it in its scope agrees, so order does not matter.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors, block_in

# What a pasted fragment means by the names that it never binds.
USUAL_NAMES = {
    "torch": "torch",
    "nn": "torch.nn",
    "F": "torch.nn.functional",
    "np": "numpy",
    "Variable": "torch.autograd.Variable",
}
_FOREIGN_HOMONYMS = ("F", "Variable", "nn")  # a star import may well bring another library's


class Imported(NamedTuple):
    dotted: str  # what the bound name stands for: "torch" after `import torch.nn`
    alias: ir.Alias
    statement: ir.Import | ir.ImportFrom

    @property
    def name(self) -> str:
        return self.alias.rename or self.alias.name.partition(".")[0]


class Reference(NamedTuple):
    """A whole chain of names such as `F.relu`, with its meaning and the call of it, if any."""

    node: ir.Node
    dotted: str
    call: ir.Call | None


@dataclass(eq=False)
class Scope:
    node: ir.Node
    parent: Scope | None
    # For each binding: the import, the assigned expression, or None for any other kind.
    bindings: dict[str, list[Imported | ir.Node | None]] = field(default_factory=dict)
    uses: dict[str, list[ir.Node]] = field(default_factory=lambda: defaultdict(list))
    declared: dict[str, str] = field(default_factory=dict)  # to "global" or "nonlocal"

    def bind(self, name: str, value: Imported | ir.Node | None) -> None:
        self.bindings.setdefault(name, []).append(value)

    def owner(self, name: str) -> Scope | None:
        """The scope whose binding of `name` is seen from this one."""
        scope: Scope | None = self
        while scope:
            if name in scope.bindings and (scope is self or type(scope.node) is not ir.Class):
                return scope
            scope = scope.parent
        return None


class Names:
    def __init__(self, module: ir.Module) -> None:
        self.module = module
        self.imports: list[Imported] = []
        self.star_imports: list[str] = []
        self.calls: dict[ir.Node, ir.Call] = {}  # every call, by its callee
        self.references: list[Reference] = []  # every chain that resolves, in source order
        self.classes: list[ir.Class] = []
        self.patched: set[str] = set()  # dotted names that the file assigns to
        self._scopes: dict[ir.Node, Scope] = {}
        self._stores: list[tuple[Scope, ir.Node]] = []
        self._meanings: dict[tuple[Scope, str], str | None] = {}
        self._open(module, None, list(module.body))
        self._resolve()
        self._by_node = {each.node: each.dotted for each in self.references}

    def dotted(self, node: ir.Node) -> str | None:
        """The full name that a chain of names stands for: `torch.nn.functional.relu`."""
        if node in self._by_node:
            return self._by_node[node]
        return self._chain(self.scope_at(node), node) if root_name(node) else None

    def called(self, node: ir.Node) -> str | None:
        """The full name of what `node` calls, if it is a call."""
        return self._by_node.get(node.callee) if isinstance(node, ir.Call) else None

    def scope_at(self, node: ir.Node) -> Scope:
        for parent in ancestors(self.module, node):
            inside = isinstance(parent, ir.Comprehension) or isinstance(node, ir.Return)
            if parent in self._scopes and (inside or block_in(parent, node)):
                return self._scopes[parent]
            node = parent
        return self._scopes[self.module]

    def is_read(self, scope: Scope, name: str) -> bool:
        """Whether anything in the file reads the variable that `name` is in `scope`."""
        owner = scope.owner(name)
        return any(
            name in each.uses and each.owner(name) is owner for each in self._scopes.values()
        )

    def meaning(self, scope: Scope, name: str) -> str | None:
        owner = scope.owner(name)
        if owner is None:
            doubtful = self.star_imports and name in _FOREIGN_HOMONYMS
            if doubtful and (name == "F" or "torch" not in self.module.mentions):
                return None
            return USUAL_NAMES.get(name)
        if (owner, name) not in self._meanings:
            self._meanings[owner, name] = None  # ends a cycle of aliases
            self._meanings[owner, name] = self._agreed(owner, owner.bindings[name])
        return self._meanings[owner, name]

    def _agreed(self, scope: Scope, bindings: list[Imported | ir.Node | None]) -> str | None:
        found: set[str] = set()
        for each in bindings:
            if isinstance(each, ir.Literal) and each.value is None:
                continue  # the stand-in for an optional import
            if each is None:
                return None
            dotted = each.dotted if isinstance(each, Imported) else self._chain(scope, each)
            if dotted is None:
                return None
            found.add(dotted)
        return found.pop() if len(found) == 1 else None

    def _chain(self, scope: Scope, node: ir.Node) -> str | None:
        root = root_name(node)
        head = self.meaning(scope, root.name) if root else None
        return head + _attributes(node) if head else None

    def _resolve(self) -> None:
        top = self._scopes[self.module]
        for scope in self._scopes.values():
            for name, keyword in scope.declared.items():
                if scope.parent and name in scope.bindings:
                    outer = top if keyword == "global" else scope.parent.owner(name) or top
                    for each in scope.bindings.pop(name):
                        outer.bind(name, each if isinstance(each, Imported) else None)
        for scope in self._scopes.values():
            for name, nodes in scope.uses.items():
                if head := self.meaning(scope, name):
                    self.references += [
                        Reference(node, head + _attributes(node), self.calls.get(node))
                        for node in nodes
                    ]
        self.references.sort(key=lambda each: each.node.start)
        self.patched.update(filter(None, (self._chain(*store) for store in self._stores)))

    def _open(self, node: ir.Node, parent: Scope | None, pending: list[Any]) -> Scope:
        """Read a scope. The common nodes come first and inline: this loop sees every node."""
        scope = self._scopes[node] = Scope(node, parent)
        uses, calls, push = scope.uses, self.calls, pending.append
        name_type, attribute_type, call_type, literal_type = _HOT_TYPES
        while pending:
            each = pending.pop()
            kind = type(each)
            if kind is name_type:
                uses[each.name].append(each)
            elif kind is attribute_type:
                root = each.value
                while type(root) is attribute_type:
                    root = root.value
                if type(root) is name_type:
                    uses[root.name].append(each)
                else:
                    push(root)
            elif kind is call_type:
                calls[each.callee] = each
                push(each.callee)
                for argument in each.arguments:
                    push(argument.value)
            elif kind is literal_type or each is None:
                pass
            elif fields := _PLAIN_FIELDS.get(kind):
                for name in fields[0]:
                    push(getattr(each, name))
                for name in fields[1]:
                    pending += getattr(each, name)
            else:
                self._read_binding(each, scope, pending)
        return scope

    def _read_binding(self, node: ir.Node, scope: Scope, pending: list[Any]) -> None:
        if isinstance(node, ir.Assign):
            pending += (node.value, node.annotation)
            for target in node.targets:
                self._store(target, node.value, scope, pending)
        elif isinstance(node, ir.Function):
            scope.bind(node.name, None)
            inner = self._open(node, scope, list(node.body))
            pending += (node.returns, *node.decorators)
            for parameter in node.parameters:
                inner.bind(parameter.name, None)
                pending += (parameter.annotation, parameter.default)
        elif isinstance(node, ir.Class):
            scope.bind(node.name, None)
            self.classes.append(node)
            self._open(node, scope, list(node.body))
            pending += (*node.decorators, *(base.value for base in node.bases))
        elif isinstance(node, ir.Comprehension):
            self._open(node, scope, [node.element, *node.clauses])
        elif isinstance(node, (ir.Import, ir.ImportFrom)):
            self._read_import(node, scope)
        elif isinstance(node, ir.Declare):
            scope.declared.update(dict.fromkeys(node.names, node.keyword))
        else:
            bound = getattr(node, "target", None)
            is_read = isinstance(node, (ir.AugmentedAssign, ir.Delete))
            pending += (child for child in node.children() if is_read or child is not bound)
            if isinstance(node, ir.Case):
                for name in node.captures:
                    scope.bind(name, None)
            while isinstance(node, ir.Walrus) and isinstance(scope.node, ir.Comprehension):
                scope = scope.parent or scope
            if bound and (not is_read or isinstance(bound, ir.Name)):
                self._store(bound, None, scope, pending)

    def _store(
        self, target: ir.Node, value: ir.Node | None, scope: Scope, pending: list[Any]
    ) -> None:
        if isinstance(target, ir.Name):
            scope.bind(target.name, value)
        elif isinstance(target, (ir.Display, ir.Starred)):
            for each in target.children():
                self._store(each, None, scope, pending)
        elif isinstance(target, ir.Attribute):
            self._stores.append((scope, target))
            pending.append(target.value)
        else:
            pending.append(target)

    def _read_import(self, node: ir.Import | ir.ImportFrom, scope: Scope) -> None:
        for alias in node.aliases:
            name = alias.rename or alias.name.partition(".")[0]
            if isinstance(node, ir.Import):
                dotted = alias.name if alias.rename else name
            else:
                dotted = f"{'.' * node.level}{node.module}.{alias.name}"
            if alias.name == "*":
                self.star_imports.append(dotted.removesuffix(".*"))
            self.imports.append(Imported(dotted, alias, node))
            scope.bind(name, self.imports[-1])


_HOT_TYPES = (ir.Name, ir.Attribute, ir.Call, ir.Literal)
# The nodes that bind nothing: their fields that hold one node, and those that hold a list.
_PLAIN_FIELDS: dict[type, tuple[tuple[str, ...], tuple[str, ...]]] = {
    **dict.fromkeys((ir.Binary, ir.Logical), (("left", "right"), ())),
    **dict.fromkeys((ir.Expression, ir.Return, ir.Starred, ir.Yield), (("value",), ())),
    **dict.fromkeys((ir.If, ir.While), (("test",), ("body", "otherwise"))),
    ir.Subscript: (("value", "index"), ()),
    ir.Slice: (("lower", "upper", "step"), ()),
    ir.Unary: (("operand",), ()),
    ir.Conditional: (("then", "test", "otherwise"), ()),
    ir.Pair: (("key", "value"), ()),
    ir.Display: ((), ("items",)),
    ir.DictDisplay: ((), ("pairs",)),
    ir.FormattedText: ((), ("parts",)),
    ir.Raise: ((), ("operands",)),
}


@lru_cache(maxsize=2)
def names_in(module: ir.Module) -> Names:
    return Names(module)


def root_name(node: ir.Node) -> ir.Name | None:
    """The `a` of `a.b.c`."""
    while isinstance(node, ir.Attribute):
        node = node.value
    return node if isinstance(node, ir.Name) else None


def _attributes(node: ir.Node) -> str:
    """The `.b.c` of `a.b.c`."""
    tail = ""
    while isinstance(node, ir.Attribute):
        tail, node = f".{node.name}{tail}", node.value
    return tail
