"""The small tree that the interpreter, the rules and the fixes work on.

A node's span leaves out the parentheses around it, as in Python's `ast`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

from typing_extensions import dataclass_transform

from torchlint.syntax.source import Source

T = TypeVar("T")


@dataclass_transform(eq_default=False)
def _node(cls: type[T]) -> type[T]:
    return dataclass(slots=True, eq=False, repr=False)(cls)


@_node
class Node:
    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def line(self) -> int:
        return self.source.position(self.start)[0]

    def contains(self, other: Node) -> bool:
        return self.source is other.source and self.start <= other.start and other.end <= self.end

    def children(self) -> list[Node]:
        found: list[Node] = []
        fields: tuple[str, ...] = self.__match_args__
        for name in fields[3:]:
            child = getattr(self, name)
            if type(child) is list:
                found += child
            elif isinstance(child, Node):
                found.append(child)
        return found

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.text[:40]!r} at line {self.line}>"


def walk(*roots: Node) -> Iterator[Node]:
    """The roots and everything below them, parents first."""
    pending = list(reversed(roots))
    while pending:
        node = pending.pop()
        yield node
        if type(node) is not Name and type(node) is not Literal:
            pending += reversed(node.children())


@_node
class Name(Node):
    name: str


@_node
class Literal(Node):
    value: object


@_node
class FormattedText(Node):
    """An f-string or t-string; `parts` are the expressions in it."""

    parts: list[Node]
    template: str | None = None  # for `str.format`, where that gives the same text


@_node
class Attribute(Node):
    value: Node
    name: str


@_node
class Subscript(Node):
    value: Node
    index: Node


@_node
class Slice(Node):
    lower: Node | None
    upper: Node | None
    step: Node | None


@_node
class Argument(Node):
    value: Node
    keyword: str | None
    star: str  # "", "*" or "**"


@_node
class Call(Node):
    callee: Node
    arguments: list[Argument]

    def keyword(self, name: str) -> Argument | None:
        return next((each for each in self.arguments if each.keyword == name), None)


@_node
class Binary(Node):
    """Arithmetic or one comparison. `a < b < c` is a `Logical` of two that share `b`."""

    operator: str
    left: Node
    right: Node


@_node
class Logical(Node):
    operator: str  # "and" or "or"
    left: Node
    right: Node


@_node
class Unary(Node):
    operator: str  # "-", "+", "~", "not" or "await"
    operand: Node


@_node
class Conditional(Node):
    then: Node
    test: Node
    otherwise: Node


@_node
class Starred(Node):
    value: Node


@_node
class Display(Node):
    kind: str  # "tuple", "list" or "set"
    items: list[Node]


@_node
class Pair(Node):
    key: Node | None  # None for `**value`
    value: Node


@_node
class DictDisplay(Node):
    pairs: list[Pair]


@_node
class Clause(Node):
    target: Node
    iterable: Node
    conditions: list[Node]


@_node
class Comprehension(Node):
    kind: str  # "list", "set", "generator" or "dict"
    element: Node  # a `Pair` in a dict
    clauses: list[Clause]


@_node
class Walrus(Node):
    target: Node
    value: Node


@_node
class Yield(Node):
    value: Node | None
    delegates: bool


@_node
class Parameter(Node):
    name: str
    kind: str  # "positional", "keyword" (only), "*" or "**"
    annotation: Node | None
    default: Node | None


@_node
class Function(Node):
    """A `def`, from its keyword on, or a lambda: that has no name, and a `Return` for a body."""

    decorators: list[Node]
    name: str
    parameters: list[Parameter]
    returns: Node | None
    body: list[Node]
    is_generator: bool
    mentions: frozenset[str]  # every name and attribute name in the body
    stored_attributes: frozenset[str]

    @property
    def is_coroutine(self) -> bool:
        return self.source.text.startswith("async", self.start) and not self.is_generator


@_node
class Class(Node):
    decorators: list[Node]
    name: str
    bases: list[Argument]
    body: list[Node]


@_node
class Expression(Node):
    """An expression used as a statement."""

    value: Node


@_node
class Assign(Node):
    targets: list[Node]
    annotation: Node | None
    value: Node | None  # None in a bare declaration, `x: int`


@_node
class AugmentedAssign(Node):
    target: Node
    operator: str  # without the "="
    value: Node


@_node
class Return(Node):
    value: Node | None


@_node
class Raise(Node):
    operands: list[Node]


@_node
class Assert(Node):
    test: Node
    message: Node | None


@_node
class Delete(Node):
    target: Node


@_node
class Jump(Node):
    keyword: str  # "pass", "break" or "continue"


@_node
class Declare(Node):
    keyword: str  # "global" or "nonlocal"
    names: tuple[str, ...]


@_node
class Alias(Node):
    name: str  # dotted, or "*"
    rename: str | None


@_node
class Import(Node):
    aliases: list[Alias]


@_node
class ImportFrom(Node):
    module: str
    level: int
    aliases: list[Alias]


@_node
class If(Node):
    test: Node
    body: list[Node]
    otherwise: list[Node]


@_node
class For(Node):
    target: Node
    iterable: Node
    body: list[Node]
    otherwise: list[Node]


@_node
class While(Node):
    test: Node
    body: list[Node]
    otherwise: list[Node]


@_node
class WithItem(Node):
    manager: Node
    target: Node | None


@_node
class With(Node):
    items: list[WithItem]
    body: list[Node]


@_node
class Handler(Node):
    exception: Node | None
    target: Node | None
    body: list[Node]


@_node
class Try(Node):
    body: list[Node]
    handlers: list[Handler]
    otherwise: list[Node]
    final: list[Node]


@_node
class Case(Node):
    """One arm of a `match`. Only patterns that compare with constants keep their meaning."""

    constants: list[Node]
    captures: tuple[str, ...]
    always: bool
    guard: Node | None
    body: list[Node]


@_node
class Match(Node):
    subject: Node
    cases: list[Case]


@_node
class Unread(Node):
    """A statement in syntax that the lowering does not know. `names` are the words in it."""

    names: frozenset[str]


@_node
class Module(Node):
    body: list[Node]
    mentions: frozenset[str]  # every name and attribute name in the file
    rebound_globals: frozenset[str]  # names in `global` statements
    packages: frozenset[str]  # the first name of each absolute import, and "*" after a star import
