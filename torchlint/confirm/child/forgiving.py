"""Rewrite a snippet's file so that a failing statement is replaced and its loops can be cut."""

import ast
import builtins
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from .omissions import only_reports
from .sites import header_lines, hook, short

_HELD = "__torchlint_value__"  # a block's header is computed into this, ahead of the block
_SIMPLE = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return, ast.Raise, ast.Assert)
_COUNTS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq, ast.In, ast.NotIn)
_COLLECTS = {"append", "extend", "insert", "add", "cat", "concat", "concatenate", "stack"}

# The names that a target binds: one, or a list for a tuple. A starred name keeps its star.
Pattern = str | list["Pattern"]


@dataclass
class Statement:
    """`node` is as the user wrote it. `leads` are its file's lines on the way to the finding."""

    file: str
    node: ast.stmt
    leads: list[int]

    @cached_property
    def lines(self) -> range:
        return header_lines(self.node)

    @cached_property
    def text(self) -> str:
        return short(self.node)

    @property
    def where(self) -> str:
        return f"{self.file.rpartition('/')[2]}:{self.node.lineno}"

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, (ast.Import, ast.ImportFrom))

    @cached_property
    def pattern(self) -> Pattern:
        if isinstance(self.node, ast.For):
            return _pattern(self.node.target)
        return _pattern(self.node.targets[0]) if isinstance(self.node, ast.Assign) else ""

    @cached_property
    def leads_on(self) -> bool:
        return self._leads_into([self.node])

    @cached_property
    def collects(self) -> bool:
        """For a loop: whether a size may depend on the number of its passes."""
        return any(
            getattr(each, "attr", None) in _COLLECTS
            or (isinstance(each, ast.Subscript) and isinstance(each.ctx, ast.Store))
            for each in ast.walk(self.node)
        )

    @cached_property
    def wanted(self) -> bool | None:
        """For an `if`: the outcome that leads to the finding."""
        return next((it for it in (True, False) if self._leads_into(self._block(it))), None)

    @cached_property
    def is_periodic(self) -> bool:
        """Its test is like `step % 100 == 0`."""
        return any(isinstance(each, ast.Mod) for each in self._test)

    @cached_property
    def may_change(self) -> bool:
        """Its test compares numbers, and so may turn out otherwise on a later pass."""
        is_text = any(isinstance(getattr(each, "value", None), str) for each in self._test)
        compares = any(isinstance(each, _COUNTS) for each in self._test)
        is_joined = any(isinstance(each, ast.BoolOp) for each in self._test)
        return self.is_periodic or (compares and (is_joined or not is_text))

    def matters(self, outcome: bool) -> bool:
        """Whether that branch of an `if` could keep the symptom from showing."""
        return self.wanted is not outcome and not only_reports(self._block(outcome))

    @cached_property
    def _test(self) -> list[ast.AST]:
        return list(ast.walk(self.node.test)) if isinstance(self.node, ast.If) else []

    def _block(self, outcome: bool) -> list[ast.stmt]:
        return getattr(self.node, "body" if outcome else "orelse", [])

    def _leads_into(self, block: list[ast.stmt]) -> bool:
        return any(line in _block_lines(block) for line in self.leads)


@dataclass
class Program:
    """What the rewritten files refer to by number."""

    statements: list[Statement] = field(default_factory=list)
    # For each file, the lines that the user's own `try` covers, with the exceptions it names.
    handled: dict[str, list[tuple[range, set[str]]]] = field(default_factory=dict)


def free_names(tree: ast.Module) -> set[str]:
    """The names that are read, but bound nowhere in the file."""
    read, bound = set[str](), set(dir(builtins))
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            (read if isinstance(node.ctx, ast.Load) else bound).add(node.id)
        elif isinstance(node, ast.arg):
            bound.add(node.arg)
        elif isinstance(node, ast.alias):
            bound.add(node.asname or node.name.partition(".")[0])
        elif isinstance(name := getattr(node, "name", None), str):
            bound.add(name)
    return {name for name in read - bound if not name.startswith("__")}


def _pattern(target: ast.expr) -> Pattern:
    if isinstance(target, (ast.Tuple, ast.List)):
        return [_pattern(each) for each in target.elts]
    return ast.unparse(target)


def _block_lines(block: list[ast.stmt]) -> range:
    return range(block[0].lineno, (block[-1].end_lineno or 0) + 1) if block else range(0)


def describe(
    tree: ast.Module, twin: ast.Module, file: str, leads: list[int], program: Program
) -> dict[ast.AST, int]:
    """Number the statements of `tree`. Probes will obscure it, so `twin` is the one to read."""
    numbers: dict[ast.AST, int] = {}
    for rewritten, node in zip(ast.walk(tree), ast.walk(twin), strict=True):
        if isinstance(node, ast.Try):
            handlers = [each for each in node.handlers if not isinstance(each.body[-1], ast.Raise)]
            _note_handlers([each.type for each in handlers], node.body, file, program)
        elif isinstance(node, ast.stmt):
            numbers[rewritten] = len(program.statements)
            program.statements.append(Statement(file, node, leads))
        if isinstance(node, ast.With):
            for call in (each.context_expr for each in node.items):
                if isinstance(call, ast.Call) and short(call.func).endswith("suppress"):
                    _note_handlers([*call.args], node.body, file, program)
    return numbers


def _note_handlers(
    caught: list[ast.expr | None], body: list[ast.stmt], file: str, program: Program
) -> None:
    parts = (part for each in caught for part in ast.walk(each or ast.Name("BaseException")))
    names = {getattr(part, "id", getattr(part, "attr", "")) for part in parts}
    program.handled.setdefault(file, []).append((_block_lines(body), names))


class Forgive(ast.NodeTransformer):
    def __init__(self, numbers: dict[ast.AST, int], tree: ast.Module) -> None:
        self.numbers = numbers
        self.used = {each.id for each in ast.walk(tree) if isinstance(each, ast.Name)}

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.expr):
            return node
        self.generic_visit(node)
        number = self.numbers.get(node)
        if number is None or not isinstance(node, ast.stmt):
            return node
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            return _imports(node, number, self.used)
        if isinstance(node, _SIMPLE):
            return _simple(node, number)
        before = []
        if isinstance(node, ast.If):
            before.append(_hold(node.test, number))
            node.test = hook("branch", number, _held(), at=node)
        elif isinstance(node, ast.For):
            before.append(_hold(node.iter, number))
            node.iter = hook("passes", number, _held(), at=node)
        elif isinstance(node, ast.With):
            before.append(_hold(node.items[0].context_expr, number))
            node.items[0].context_expr = _held()
        elif isinstance(node, ast.While):
            before.append(ast.copy_location(ast.Expr(hook("start", number, at=node)), node))
            node.test = ast.BoolOp(ast.And(), [hook("goes_on", number, at=node), node.test])
        elif isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            stand_in = ast.Assign([_store(node.name)], hook("undefined", number, at=node))
            return _attempt(node, number, [stand_in])
        else:
            return node
        return [*before, _attempt(node, number, [])]


def _held() -> ast.expr:
    return ast.Name(_HELD, ast.Load())


def _store(name: str) -> ast.expr:
    return ast.Name(name, ast.Store())


def _hold(value: ast.expr, number: int) -> ast.stmt:
    computed = ast.copy_location(ast.Assign([_store(_HELD)], value), value)
    fallback = ast.Assign([_store(_HELD)], hook("unknown", number, at=value))
    return _attempt(computed, number, [fallback])


def _attempt(node: ast.stmt, number: int, instead: list[ast.stmt]) -> ast.stmt:
    refusal = ast.If(hook("forgives", number, at=node), instead or [ast.Pass()], [ast.Raise()])
    handler = ast.ExceptHandler(None, None, [refusal])
    return ast.copy_location(ast.Try([node], [handler], [], []), node)


def _replace(targets: list[ast.expr], number: int, at: ast.AST) -> ast.stmt:
    value = hook("conform", number, hook("unknown", number, at=at), at=at)
    return _attempt(ast.copy_location(ast.Assign(targets, value), at), number, [])


def _simple(node: ast.stmt, number: int) -> ast.stmt:
    instead: list[ast.stmt] = []
    if isinstance(node, ast.Assign):
        node.value = hook("conform", number, node.value, at=node)
        instead = [_replace(node.targets, number, node)]
    elif isinstance(node, ast.AnnAssign) and node.value:
        instead = [_replace([node.target], number, node)]
    elif isinstance(node, ast.Return):
        instead = [ast.Return(hook("unknown", number, at=node))]
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return node  # a docstring
    elif isinstance(node, ast.Expr):
        node.value = hook("dropped", number, node.value, at=node)
    return _attempt(node, number, instead)


def _imports(node: ast.Import | ast.ImportFrom, number: int, used: set[str]) -> list[ast.stmt]:
    """One statement for each name. After a missing package is supplied, it is tried again."""
    if getattr(node, "module", "") == "__future__":
        return [node]
    statements = []
    for alias in node.names:
        single: ast.stmt = ast.Import([alias])
        module = alias.name
        if isinstance(node, ast.ImportFrom):
            single = ast.ImportFrom(node.module, [alias], node.level)
            module = "." * node.level + (node.module or "")
        name = alias.asname or alias.name.partition(".")[0]
        absent = hook("absent", number, module, name, at=node)
        instead: ast.stmt = ast.Assign([_store(name)], absent)
        if name == "*" or module.partition(".")[0] == "torch":  # nothing takes torch's place
            instead = ast.Expr(absent)
        again = _attempt(ast.copy_location(single, node), number, [instead])
        is_used = isinstance(node, ast.ImportFrom) or name in used
        statements += [
            _attempt(single, number, [again]),
            ast.copy_location(ast.Expr(hook("imported", module, is_used, at=node)), node),
        ]
    return statements
