"""Put probes into the syntax tree of a file. The file itself is never changed."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch

from .plan import Place

HOOKS = "__torchlint__"  # the builtin through which instrumented code reports
_REPEATS = (ast.For, ast.AsyncFor, ast.While, ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_OPERANDS = {ast.BinOp: ("left", "right"), ast.UnaryOp: ("operand",), ast.Compare: ("left",)}


@dataclass(eq=False)
class Site:
    """A place of a finding, with what was seen when it last ran."""

    place: Place
    number: int
    stands_for_test: bool = False  # watch the test of the `if` around it
    text: str = ""
    lines: range = range(0)  # of its statement, without any block that the statement opens
    statement: ast.stmt | None = None
    holders: list[str] = field(default_factory=list)  # what that statement assigns or adds to
    runs_once: bool = False  # no loop or function holds it
    depth: int = 0  # above 0 while it is running
    runs: int = 0
    frame: FrameType | None = None
    operands: dict[int | str, Any] = field(default_factory=dict)  # by position, keyword or role
    value: Any = None

    def __post_init__(self) -> None:
        self.lines = range(self.place["span"][0], self.place["span"][2] + 1)

    @property
    def owner(self) -> torch.nn.Module | None:
        """The module in whose method the site last ran."""
        names = self.frame.f_code.co_varnames[: self.frame.f_code.co_argcount] if self.frame else ()
        first = self.evaluate(names[0]) if names else None
        return first if isinstance(first, torch.nn.Module) else None

    def evaluate(self, expression: str) -> Any:
        """Read a name or an attribute as the code at the site would. None if it has none."""
        try:
            return eval(expression, self.frame.f_globals, self.frame.f_locals)  # type: ignore[union-attr]
        except Exception:
            return None


def hook(name: str, *arguments: Any, at: ast.AST) -> ast.Call:
    values = [each if isinstance(each, ast.expr) else ast.Constant(each) for each in arguments]
    callee = ast.Attribute(ast.Name(HOOKS, ast.Load()), name, ast.Load())
    return ast.copy_location(ast.Call(callee, values, []), at)


def header_lines(statement: ast.stmt) -> range:
    body = getattr(statement, "body", None)
    if body and not isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
        return range(statement.lineno, max(body[0].lineno, statement.lineno + 1))
    return range(statement.lineno, (statement.end_lineno or statement.lineno) + 1)


def short(node: ast.AST) -> str:
    text = ast.unparse(node).partition("\n")[0]
    return text if len(text) <= 80 else text[:77] + "..."


def _path_to(node: ast.AST, span: list[int]) -> Iterator[Any]:
    """The nodes around a span, outermost first."""
    for child in ast.iter_child_nodes(node):
        inner: Any = child
        if not hasattr(child, "lineno"):
            yield from _path_to(child, span)
            continue
        first = min([inner, *getattr(child, "decorator_list", ())], key=lambda each: each.lineno)
        starts_before = [first.lineno, first.col_offset] <= span[:2]
        if starts_before and span[2:] <= [inner.end_lineno, inner.end_col_offset]:
            yield child
            yield from _path_to(child, span)
            return


def locate(tree: ast.Module, site: Site) -> ast.AST | None:
    """The smallest node around a site that can be watched. A callee stands for its call."""
    path = list(_path_to(tree, site.place["span"]))
    statements = [each for each in path if isinstance(each, ast.stmt)]
    if not statements or site.place["span"][:2] == site.place["span"][2:]:  # a fix removed it
        return None
    statement = statements[-1]
    tests = [each for each in statements if isinstance(each, ast.If)]
    if site.stands_for_test and tests:
        statement, path = tests[-1], [tests[-1], tests[-1].test]
    while path[-1] is not statement and not _can_watch(path[-1], path[-2]):
        path.pop()
    site.text, site.lines, site.statement = short(path[-1]), header_lines(statement), statement
    site.runs_once = not any(isinstance(each, _REPEATS + _COMPREHENSIONS) for each in path)
    site.holders = list(_holders(statement))
    node: ast.AST = path[-1]
    return node


def _holders(statement: ast.stmt) -> Iterator[str]:
    """Only what can be read again without calling anything."""
    targets = list(getattr(statement, "targets", None) or [getattr(statement, "target", None)])
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        targets = [getattr(statement.value.func, "value", None)]
    for target in targets:
        if isinstance(target, (ast.Tuple, ast.List)):
            targets += target.elts
        elif isinstance(target, ast.Subscript):
            targets.append(target.value)
        elif target and not any(isinstance(each, ast.Call) for each in ast.walk(target)):
            yield ast.unparse(target)


def _can_watch(node: ast.AST, parent: ast.AST) -> bool:
    if not isinstance(node, ast.expr) or isinstance(node, (ast.Starred, ast.Slice)):
        return False
    is_callee = getattr(parent, "func", None) is node and not isinstance(node, ast.Call)
    if is_callee or isinstance(parent, (ast.JoinedStr, ast.pattern)):
        return False
    return isinstance(getattr(node, "ctx", ast.Load()), ast.Load)


class Watch(ast.NodeTransformer):
    """Makes each watched node report when it starts, what it is given, and what comes of it."""

    def __init__(self, watched: dict[ast.AST, list[int]], way: dict[ast.AST, list[int]]) -> None:
        self.watched, self.way = watched, way

    def visit(self, node: ast.AST) -> Any:
        numbers, waypoints = self.watched.get(node, []), self.way.get(node)
        self.generic_visit(node)
        for number in numbers:
            _report_operands(node, number)
        for number in numbers:
            if isinstance(node, ast.expr):
                node = hook("leave", hook("enter", number, at=node), node, at=node)
            elif isinstance(node, ast.FunctionDef):
                node.body = [_during(number, node.body, node)]
            elif isinstance(node, ast.stmt):
                node = _during(number, [node], node)
        if not waypoints:
            return node
        passed = hook("passed", *waypoints, at=node)
        if isinstance(node, ast.expr):
            return ast.copy_location(ast.BoolOp(ast.Or(), [passed, node]), node)
        return [ast.copy_location(ast.Expr(passed), node), node]


class Witness(ast.NodeTransformer):
    """Makes some statements report their exceptions, even those that the program catches."""

    def __init__(self, statements: set[ast.stmt | None]) -> None:
        self.statements = statements

    def visit(self, node: ast.AST) -> Any:
        self.generic_visit(node)
        if not isinstance(node, ast.stmt) or node not in self.statements:
            return node
        handler = ast.ExceptHandler(None, None, [ast.Expr(hook("witness", at=node)), ast.Raise()])
        return ast.copy_location(ast.Try([node], [handler], [], []), node)


def _during(number: int, body: list[ast.stmt], at: ast.AST) -> ast.stmt:
    return ast.copy_location(ast.With([ast.withitem(hook("during", number, at=at))], body), at)


def _report_operands(node: ast.AST, number: int) -> None:
    def report(key: int | str, value: ast.expr) -> ast.expr:
        if isinstance(value, ast.Starred):
            return value
        return hook("operand", number, key, value, at=value)

    def report_receiver(part: ast.AST) -> None:
        if isinstance(part, (ast.Attribute, ast.Subscript)):
            part.value = report("receiver", part.value)

    report_receiver(node)
    for position, name in enumerate(_OPERANDS.get(type(node), ())):
        setattr(node, name, report(position, getattr(node, name)))
    if isinstance(node, ast.Compare):
        node.comparators[0] = report(1, node.comparators[0])
    elif isinstance(node, ast.Call):
        report_receiver(node.func)
        if getattr(node.func, "id", "") != "super":
            node.func = report("callee", node.func)
        node.args = [report(position, each) for position, each in enumerate(node.args)]
        for each in node.keywords:
            each.value = report(each.arg or "**", each.value)
    elif isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Return, ast.Expr)):
        for target in getattr(node, "targets", None) or [getattr(node, "target", node)]:
            report_receiver(target)
        if node.value:
            node.value = report("value", node.value)
    elif isinstance(node, ast.For):
        node.iter = report("value", node.iter)
