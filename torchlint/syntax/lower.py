"""Lower libcst statements, in one walk by node type: libcst's visitors cost twice the parse."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import libcst as cst

from torchlint.syntax import ir
from torchlint.syntax.cursor import Cursor, UnknownSyntax
from torchlint.syntax.lexical import COMMENT, STRING
from torchlint.syntax.lower_expression import (
    OPERATORS,
    arguments,
    expression,
    function_body,
    optional,
    parameters,
)
from torchlint.syntax.source import Source, SourceError

_TOKEN = re.compile(rf"{COMMENT}|({STRING}|\w+|[^\s\\,;:=])")


def lower(tree: cst.Module, source: Source) -> ir.Module:
    source.skipped.clear()
    at = Cursor(source)
    body = _statements(tree.body, at)
    mentions, rebound = frozenset(at.mentions), frozenset(at.rebound_globals)
    return ir.Module(source, 0, len(source.text), body, mentions, rebound, frozenset(at.packages))


def _statements(nodes: Sequence[cst.CSTNode], at: Cursor) -> list[ir.Node]:
    lowered = []
    for node in nodes:
        for each in node.body if isinstance(node, cst.SimpleStatementLine) else (node,):
            lowered.append(_statement(each, at))
    return lowered


def _statement(node: cst.CSTNode, at: Cursor) -> ir.Node:
    """Syntax that is newer than this code costs its statement, and is reported."""
    start, lower = at.offset, _LOWERINGS.get(type(node).__name__)
    try:
        if lower is None:
            raise UnknownSyntax(type(node).__name__)
        return lower(node, at)
    except UnknownSyntax as kind:
        at.offset = start
        start = at.peek()
        message = f"this statement has syntax that torchlint does not know ({kind})"
        at.source.skipped.append(SourceError(message, start))
    _skip(node, at)
    names = frozenset(re.findall(r"\w+", at.code[start : at.offset]))
    at.mentions |= names
    return ir.Unread(at.source, start, at.offset, names)


def _block(node: cst.Else | cst.Finally | None, at: Cursor) -> list[ir.Node]:
    if node is None:
        return []
    at.take("else" if isinstance(node, cst.Else) else "finally")
    return _statements(node.body.body, at)


def _skip(node: cst.CSTNode | None, at: Cursor) -> None:
    """Step over syntax that means nothing to the model."""
    if node is None:
        return
    for token in filter(None, _TOKEN.findall(cst.Module([]).code_for_node(node))):
        at.take(token)


def _target(node: cst.BaseExpression, at: Cursor) -> ir.Node:
    target = expression(node, at)
    if not isinstance(target, ir.Name):
        at.stored.update(each.name for each in ir.walk(target) if isinstance(each, ir.Attribute))
    return target


def _renamed(node: cst.AsName | None, at: Cursor) -> ir.Node | None:
    if node is None:
        return None
    at.take("as")
    return _target(node.name, at)


def _expression(node: cst.Expr, at: Cursor) -> ir.Node:
    start, value = at.peek(), expression(node.value, at)
    return ir.Expression(at.source, start, at.offset, value)


def _assign(node: cst.Assign, at: Cursor) -> ir.Node:
    start, targets = at.peek(), [_target(each.target, at) for each in node.targets]
    value = expression(node.value, at)
    return ir.Assign(at.source, start, at.offset, targets, None, value)


def _annotated(node: cst.AnnAssign, at: Cursor) -> ir.Node:
    start, target = at.peek(), _target(node.target, at)
    annotation, value = expression(node.annotation.annotation, at), optional(node.value, at)
    return ir.Assign(at.source, start, at.offset, [target], annotation, value)


def _augmented(node: cst.AugAssign, at: Cursor) -> ir.Node:
    start, target = at.peek(), _target(node.target, at)
    operator = OPERATORS[type(node.operator).__name__.removesuffix("Assign")]
    at.take(operator)
    value = expression(node.value, at)
    return ir.AugmentedAssign(at.source, start, at.offset, target, operator, value)


def _type_alias(node: cst.TypeAlias, at: Cursor) -> ir.Node:
    start, target = at.take("type"), expression(node.name, at)
    _skip(node.type_parameters, at)
    value = expression(node.value, at)
    return ir.Assign(at.source, start, at.offset, [target], value, None)


def _return(node: cst.Return, at: Cursor) -> ir.Node:
    start, value = at.take("return"), optional(node.value, at)
    return ir.Return(at.source, start, at.offset, value)


def _raise(node: cst.Raise, at: Cursor) -> ir.Node:
    start = at.take("raise")
    operands = [expression(node.exc, at)] if node.exc else []
    if node.cause:
        at.take("from")
        operands.append(expression(node.cause.item, at))
    return ir.Raise(at.source, start, at.offset, operands)


def _assert(node: cst.Assert, at: Cursor) -> ir.Node:
    start, test, message = at.take("assert"), expression(node.test, at), optional(node.msg, at)
    return ir.Assert(at.source, start, at.offset, test, message)


def _delete(node: cst.Del, at: Cursor) -> ir.Node:
    start, target = at.take("del"), expression(node.target, at)
    return ir.Delete(at.source, start, at.offset, target)


def _jump(node: cst.Pass | cst.Break | cst.Continue, at: Cursor) -> ir.Node:
    keyword = type(node).__name__.lower()
    return ir.Jump(at.source, at.take(keyword), at.offset, keyword)


def _declare(node: cst.Global | cst.Nonlocal, at: Cursor) -> ir.Node:
    keyword = type(node).__name__.lower()
    start, names = at.take(keyword), tuple(_dotted(each.name, at) for each in node.names)
    if keyword == "global":
        at.rebound_globals.update(names)
    return ir.Declare(at.source, start, at.offset, keyword, names)


def _dotted(node: cst.BaseExpression, at: Cursor) -> str:
    if isinstance(node, cst.Attribute):
        head = _dotted(node.value, at)
        at.take(".")
        return f"{head}.{_dotted(node.attr, at)}"
    assert isinstance(node, cst.Name)
    at.take(node.value)
    return node.value


def _alias(node: cst.ImportAlias, at: Cursor) -> ir.Alias:
    start, name, rename = at.peek(), _dotted(node.name, at), None
    if node.asname:
        at.take("as")
        rename = _dotted(node.asname.name, at)
    return ir.Alias(at.source, start, at.offset, name, rename)


def _import(node: cst.Import, at: Cursor) -> ir.Node:
    start = at.peek()
    at.take_words("import" if isinstance(node, cst.Import) else "lazy import")
    aliases = [_alias(each, at) for each in node.names]
    at.packages.update(each.name.partition(".")[0] for each in aliases)
    return ir.Import(at.source, start, at.offset, aliases)


def _import_from(node: cst.ImportFrom, at: Cursor) -> ir.Node:
    start = at.peek()
    at.take_words("from" if isinstance(node, cst.ImportFrom) else "lazy from")
    at.take_words(". " * len(node.relative))
    module = _dotted(node.module, at) if node.module else ""
    at.take_words("import (" if node.lpar else "import")
    if not node.relative:
        at.packages.add(module.partition(".")[0])
    if isinstance(node.names, cst.ImportStar):
        at.packages.add("*")
        aliases = [ir.Alias(at.source, at.take("*"), at.offset, "*", None)]
    else:
        aliases = [_alias(each, at) for each in node.names]
    if node.rpar:
        at.take(")")
    return ir.ImportFrom(at.source, start, at.offset, module, len(node.relative), aliases)


def _if(node: cst.If, at: Cursor, keyword: str = "if") -> ir.Node:
    start, test = at.take(keyword), expression(node.test, at)
    body, rest = _statements(node.body.body, at), node.orelse
    otherwise = [_if(rest, at, "elif")] if isinstance(rest, cst.If) else _block(rest, at)
    return ir.If(at.source, start, at.offset, test, body, otherwise)


def _opening(node: cst.For | cst.With | cst.FunctionDef, keyword: str, at: Cursor) -> int:
    start = at.peek()
    at.take_words(f"async {keyword}" if node.asynchronous else keyword)
    return start


def _for(node: cst.For, at: Cursor) -> ir.Node:
    start, target = _opening(node, "for", at), _target(node.target, at)
    at.take("in")
    iterable, body = expression(node.iter, at), _statements(node.body.body, at)
    otherwise = _block(node.orelse, at)
    return ir.For(at.source, start, at.offset, target, iterable, body, otherwise)


def _while(node: cst.While, at: Cursor) -> ir.Node:
    start, test = at.take("while"), expression(node.test, at)
    body, otherwise = _statements(node.body.body, at), _block(node.orelse, at)
    return ir.While(at.source, start, at.offset, test, body, otherwise)


def _with(node: cst.With, at: Cursor) -> ir.Node:
    start, items = _opening(node, "with", at), []
    if isinstance(node.lpar, cst.LeftParen):
        at.take("(")
    for item in node.items:
        item_start, manager = at.peek(), expression(item.item, at)
        target = _renamed(item.asname, at)
        items.append(ir.WithItem(at.source, item_start, at.offset, manager, target))
    if isinstance(node.rpar, cst.RightParen):
        at.take(")")
    body = _statements(node.body.body, at)
    return ir.With(at.source, start, at.offset, items, body)


def _handler(node: cst.ExceptHandler | cst.ExceptStarHandler, at: Cursor) -> ir.Handler:
    start = at.take("except")
    if isinstance(node, cst.ExceptStarHandler):
        at.take("*")
    exception, target = optional(node.type, at), _renamed(node.name, at)
    body = _statements(node.body.body, at)
    return ir.Handler(at.source, start, at.offset, exception, target, body)


def _try(node: cst.Try | cst.TryStar, at: Cursor) -> ir.Node:
    start, body = at.take("try"), _statements(node.body.body, at)
    handlers = [_handler(each, at) for each in node.handlers]
    otherwise, final = _block(node.orelse, at), _block(node.finalbody, at)
    return ir.Try(at.source, start, at.offset, body, handlers, otherwise, final)


def _captures(node: cst.CSTNode) -> list[str]:
    name = node.name if isinstance(node, (cst.MatchAs, cst.MatchStar)) else None
    name = node.rest if isinstance(node, cst.MatchMapping) else name
    inner = [each for child in node.children for each in _captures(child)]
    return [*inner, name.value] if name else inner


def _case(node: cst.MatchCase, at: Cursor) -> ir.Case:
    start, pattern, constants = at.take("case"), node.pattern, []
    choices = (
        [p.pattern for p in pattern.patterns] if isinstance(pattern, cst.MatchOr) else [pattern]
    )
    values = [p.value for p in choices if isinstance(p, (cst.MatchValue, cst.MatchSingleton))]
    if len(values) == len(choices) and not (isinstance(pattern, cst.MatchOr) and pattern.lpar):
        for value in values:
            at.take_if("|")
            constants.append(expression(value, at))
    else:
        _skip(pattern, at)
    if node.guard:
        at.take("if")
    guard, body = optional(node.guard, at), _statements(node.body.body, at)
    always = isinstance(pattern, cst.MatchAs) and pattern.pattern is None
    captures = tuple(_captures(pattern))
    return ir.Case(at.source, start, at.offset, constants, captures, always, guard, body)


def _match(node: cst.Match, at: Cursor) -> ir.Node:
    start, subject = at.take("match"), expression(node.subject, at)
    cases = [_case(each, at) for each in node.cases]
    return ir.Match(at.source, start, at.offset, subject, cases)


def _decorators(nodes: Sequence[cst.Decorator], at: Cursor) -> list[ir.Node]:
    lowered = []
    for node in nodes:
        at.take("@")
        lowered.append(expression(node.decorator, at))
    return lowered


def _function(node: cst.FunctionDef, at: Cursor) -> ir.Node:
    decorators = _decorators(node.decorators, at)
    start, name = _opening(node, "def", at), _dotted(node.name, at)
    _skip(node.type_parameters, at)
    at.take("(")
    lowered = parameters(node.params, at)
    at.take_words(") ->" if node.returns else ")")
    returns = expression(node.returns.annotation, at) if node.returns else None
    summary = function_body(at, lambda: _statements(node.body.body, at))
    return ir.Function(at.source, start, at.offset, decorators, name, lowered, returns, *summary)


def _class(node: cst.ClassDef, at: Cursor) -> ir.Node:
    decorators = _decorators(node.decorators, at)
    start, name, bases = at.take("class"), _dotted(node.name, at), []
    _skip(node.type_parameters, at)
    if at.take_if("("):
        bases = arguments([*node.bases, *node.keywords], at)
        at.take(")")
    body = _statements(node.body.body, at)
    return ir.Class(at.source, start, at.offset, decorators, name, bases, body)


# By name, since older versions of libcst lack some of these classes.
_LOWERINGS: dict[str, Callable[[Any, Cursor], ir.Node]] = {
    "Expr": _expression,
    "Assign": _assign,
    "AnnAssign": _annotated,
    "AugAssign": _augmented,
    "TypeAlias": _type_alias,
    "Return": _return,
    "Raise": _raise,
    "Assert": _assert,
    "Del": _delete,
    **dict.fromkeys(("Pass", "Break", "Continue"), _jump),
    **dict.fromkeys(("Global", "Nonlocal"), _declare),
    **dict.fromkeys(("Import", "LazyImport"), _import),
    **dict.fromkeys(("ImportFrom", "LazyImportFrom"), _import_from),
    "If": _if,
    "For": _for,
    "While": _while,
    "With": _with,
    **dict.fromkeys(("Try", "TryStar"), _try),
    "Match": _match,
    "FunctionDef": _function,
    "ClassDef": _class,
}
