"""Lower libcst expressions. Each function consumes its node's tokens in source order."""

import ast
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import libcst as cst

from torchlint.syntax import ir
from torchlint.syntax.cursor import Cursor, UnknownSyntax

OPERATORS = {
    "Add": "+", "Subtract": "-", "Multiply": "*", "Divide": "/", "FloorDivide": "//",
    "Modulo": "%", "Power": "**", "MatrixMultiply": "@", "LeftShift": "<<", "RightShift": ">>",
    "BitOr": "|", "BitAnd": "&", "BitXor": "^", "LessThan": "<", "LessThanEqual": "<=",
    "GreaterThan": ">", "GreaterThanEqual": ">=", "Equal": "==", "NotEqual": "!=", "In": "in",
    "NotIn": "not in", "Is": "is", "IsNot": "is not", "And": "and", "Or": "or", "Not": "not",
    "Minus": "-", "Plus": "+", "BitInvert": "~",
}  # fmt: skip
_NAMED_CONSTANTS = {"None": None, "True": True, "False": False}


def expression(node: cst.BaseExpression, at: Cursor) -> ir.Node:
    lower = _LOWERINGS.get(type(node))
    if lower is None:
        raise UnknownSyntax(type(node).__name__)
    if not node.lpar:
        return lower(node, at)
    for _ in node.lpar:
        opening = at.take("(")
    lowered = lower(node, at)
    at.take(")")
    if isinstance(node, (cst.Tuple, cst.GeneratorExp)):
        lowered.start, lowered.end = opening, at.offset
    for _ in node.rpar[1:]:
        at.take(")")
    return lowered


def optional(node: cst.BaseExpression | None, at: Cursor) -> ir.Node | None:
    return None if node is None else expression(node, at)


def arguments(nodes: Sequence[cst.Arg], at: Cursor) -> list[ir.Argument]:
    lowered = []
    for node in nodes:
        start, keyword = at.peek(), None
        if node.star:
            at.take(node.star)
        if node.keyword:
            at.take(node.keyword.value)
            keyword = at.source.text[start : at.offset]  # unmasked: `async`
        value = expression(node.value, at)
        lowered.append(ir.Argument(at.source, start, at.offset, value, keyword, node.star))
    return lowered


def parameters(node: cst.Parameters, at: Cursor) -> list[ir.Parameter]:
    lowered = [_parameter(each, "positional", at) for each in node.posonly_params]
    if node.posonly_params:
        at.take("/")
    lowered += [_parameter(each, "positional", at) for each in node.params]
    if isinstance(node.star_arg, cst.Param):
        lowered.append(_parameter(node.star_arg, "*", at))
    elif isinstance(node.star_arg, cst.ParamStar):
        at.take("*")
    lowered += [_parameter(each, "keyword", at) for each in node.kwonly_params]
    if node.star_kwarg:
        lowered.append(_parameter(node.star_kwarg, "**", at))
    return lowered


def _parameter(node: cst.Param, kind: str, at: Cursor) -> ir.Parameter:
    if kind.startswith("*"):
        at.take(kind)
    start = at.take(node.name.value)
    name = at.source.text[start : at.offset]
    annotation = expression(node.annotation.annotation, at) if node.annotation else None
    default = optional(node.default, at)
    return ir.Parameter(at.source, start, at.offset, name, kind, annotation, default)


def function_body(
    at: Cursor, lower: Callable[[], list[ir.Node]]
) -> tuple[list[ir.Node], bool, frozenset[str], frozenset[str]]:
    """A body, and the summary of it that `ir.Function` keeps."""
    mentions, stored, yields = at.mentions, at.stored, at.yields
    at.mentions, at.stored, at.yields = set(), set(), False
    summary = lower(), at.yields, frozenset(at.mentions), frozenset(at.stored)
    mentions |= at.mentions
    stored |= at.stored
    at.mentions, at.stored, at.yields = mentions, stored, yields
    return summary


def _operator(node: cst.CSTNode, at: Cursor) -> str:
    operator = OPERATORS.get(type(node).__name__)
    if operator is None:
        raise UnknownSyntax(type(node).__name__)
    at.take_words(operator.rstrip("="))
    return operator


def _name(node: cst.Name, at: Cursor) -> ir.Node:
    name = node.value
    start = at.take(name)
    if name in _NAMED_CONSTANTS:
        return ir.Literal(at.source, start, at.offset, _NAMED_CONSTANTS[name])
    at.mentions.add(name)
    return ir.Name(at.source, start, at.offset, name)


def _literal(node: cst.Integer | cst.Float | cst.SimpleString, at: Cursor) -> ir.Node:
    text = node.value
    start = at.take(text)
    value: object
    if isinstance(node, cst.Float):
        value = float(text)
    elif text[0] in "'\"" and text[1] != text[0] and "\\" not in text:
        value = text[1:-1]
    elif text.isdigit() and len(text) < 100:
        value = int(text)
    else:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # the user's invalid escapes
                value = ast.literal_eval(text)
        except (SyntaxError, ValueError):  # a malformed escape: some text, with no known value
            return ir.FormattedText(at.source, start, at.offset, [])
    return ir.Literal(at.source, start, at.offset, value)


def _ellipsis(_: cst.Ellipsis, at: Cursor) -> ir.Node:
    return ir.Literal(at.source, at.take("..."), at.offset, ...)


def _concatenated(node: cst.ConcatenatedString, at: Cursor) -> ir.Node:
    left, right = expression(node.left, at), expression(node.right, at)
    match left, right:
        case ir.Literal(value=str(head)), ir.Literal(value=str(tail)):
            return ir.Literal(at.source, left.start, right.end, head + tail)
    halves = [half for half in (left, right) if isinstance(half, ir.FormattedText)]
    parts = [part for half in halves for part in half.parts]
    return ir.FormattedText(at.source, left.start, right.end, parts)


def _formatted(node: cst.FormattedString | cst.TemplatedString, at: Cursor) -> ir.Node:
    start = at.peek()
    at.offset = start + len(node.start)
    parts = _formatted_parts(node.parts, at)
    at.take(node.end)
    template = _template(node.parts) if isinstance(node, cst.FormattedString) else None
    return ir.FormattedText(at.source, start, at.offset, parts, template)


def _template(nodes: Sequence[cst.BaseFormattedStringContent]) -> str | None:
    pieces = []
    for node in nodes:
        if isinstance(node, cst.FormattedStringText) and "\\" not in node.value:
            pieces.append(node.value)
        elif isinstance(node, cst.FormattedStringExpression) and not node.equal:
            spec = _template(node.format_spec or ())
            if spec is None or "{" in spec:
                return None
            conversion = f"!{node.conversion}" if node.conversion else ""
            pieces.append(f"{{{conversion}:{spec}}}")
        else:
            return None
    return "".join(pieces)


def _formatted_parts(nodes: Sequence[cst.CSTNode], at: Cursor) -> list[ir.Node]:
    parts = []
    for node in nodes:
        if isinstance(node, (cst.FormattedStringText, cst.TemplatedStringText)):
            at.take(node.value)
        elif isinstance(node, (cst.FormattedStringExpression, cst.TemplatedStringExpression)):
            at.take("{")
            parts.append(expression(node.expression, at))
            at.take_if("=")
            if node.conversion:
                at.take_words(f"! {node.conversion}")
            if at.take_if(":"):
                parts += _formatted_parts(node.format_spec or (), at)
            at.take("}")
    return parts


def _attribute(node: cst.Attribute, at: Cursor) -> ir.Node:
    start, value, name = at.peek(), expression(node.value, at), node.attr.value
    at.take(".")
    at.take(name)
    at.mentions.add(name)
    return ir.Attribute(at.source, start, at.offset, value, name)


def _subscript(node: cst.Subscript, at: Cursor) -> ir.Node:
    start, value = at.peek(), expression(node.value, at)
    at.take("[")
    items = [_index(element.slice, at) for element in node.slice]
    index = items[0]
    if len(items) > 1 or isinstance(node.slice[0].comma, cst.Comma):
        index = ir.Display(at.source, index.start, at.offset, "tuple", items)
    at.take("]")
    return ir.Subscript(at.source, start, at.offset, value, index)


def _index(node: cst.BaseSlice, at: Cursor) -> ir.Node:
    if isinstance(node, cst.Index):
        return _starred(node, at) if node.star else expression(node.value, at)
    assert isinstance(node, cst.Slice)
    at.take_if(",")
    start, lower = at.after_space(), optional(node.lower, at)
    at.take_if(":")
    upper = optional(node.upper, at)
    at.take_if(":")
    step = optional(node.step, at)
    return ir.Slice(at.source, start, at.offset, lower, upper, step)


def _call(node: cst.Call, at: Cursor) -> ir.Node:
    start, callee = at.peek(), expression(node.func, at)
    at.take("(")
    lowered = arguments(node.args, at)
    at.take(")")
    return ir.Call(at.source, start, at.offset, callee, lowered)


def _binary(node: cst.BinaryOperation | cst.BooleanOperation, at: Cursor) -> ir.Node:
    start, left = at.peek(), expression(node.left, at)
    operator, right = _operator(node.operator, at), expression(node.right, at)
    kind = ir.Binary if isinstance(node, cst.BinaryOperation) else ir.Logical
    return kind(at.source, start, at.offset, operator, left, right)


def _comparison(node: cst.Comparison, at: Cursor) -> ir.Node:
    start, left = at.peek(), expression(node.left, at)
    links: list[ir.Node] = []
    for target in node.comparisons:
        operator, right = _operator(target.operator, at), expression(target.comparator, at)
        link_start = left.start if links else start
        links.append(ir.Binary(at.source, link_start, at.offset, operator, left, right))
        left = right
    chain = links[0]
    for link in links[1:]:
        chain = ir.Logical(at.source, start, link.end, "and", chain, link)
    return chain


def _unary(node: cst.UnaryOperation, at: Cursor) -> ir.Node:
    start, operator = at.peek(), _operator(node.operator, at)
    operand = expression(node.expression, at)
    if operator == "-" and isinstance(operand, ir.Literal):
        number = operand.value
        if isinstance(number, (int, float)):
            return ir.Literal(at.source, start, at.offset, -number)
    return ir.Unary(at.source, start, at.offset, operator, operand)


def _await(node: cst.Await, at: Cursor) -> ir.Node:
    start, operand = at.take("await"), expression(node.expression, at)
    return ir.Unary(at.source, start, at.offset, "await", operand)


def _conditional(node: cst.IfExp, at: Cursor) -> ir.Node:
    start, then = at.peek(), expression(node.body, at)
    at.take("if")
    test = expression(node.test, at)
    at.take("else")
    otherwise = expression(node.orelse, at)
    return ir.Conditional(at.source, start, at.offset, then, test, otherwise)


def _starred(node: cst.StarredElement | cst.Index, at: Cursor) -> ir.Node:
    start, value = at.take("*"), expression(node.value, at)
    return ir.Starred(at.source, start, at.offset, value)


def _elements(nodes: Sequence[cst.BaseElement], at: Cursor) -> list[ir.Node]:
    return [
        expression(node if isinstance(node, cst.StarredElement) else node.value, at)
        for node in nodes
    ]


def _tuple(node: cst.Tuple, at: Cursor) -> ir.Node:
    start, items = at.peek(), _elements(node.elements, at)
    if items and isinstance(node.elements[-1].comma, cst.Comma):
        at.take_if(",")
    return ir.Display(at.source, start, at.offset, "tuple", items)


def _display(node: cst.List | cst.Set, at: Cursor) -> ir.Node:
    kind, brackets = ("list", "[]") if isinstance(node, cst.List) else ("set", "{}")
    start, items = at.take(brackets[0]), _elements(node.elements, at)
    at.take(brackets[1])
    return ir.Display(at.source, start, at.offset, kind, items)


def _pair(node: cst.BaseDictElement | cst.DictComp, at: Cursor) -> ir.Pair:
    start, key = at.peek(), None
    if isinstance(node, (cst.DictElement, cst.DictComp)):
        key = expression(node.key, at)
    else:
        at.take("**")
    value = expression(node.value, at)
    return ir.Pair(at.source, start, at.offset, key, value)


def _dict(node: cst.Dict, at: Cursor) -> ir.Node:
    start, pairs = at.take("{"), [_pair(element, at) for element in node.elements]
    at.take("}")
    return ir.DictDisplay(at.source, start, at.offset, pairs)


_COMPREHENSIONS: dict[type, tuple[str, str, str]] = {
    cst.ListComp: ("list", "[", "]"),
    cst.SetComp: ("set", "{", "}"),
    cst.DictComp: ("dict", "{", "}"),
    cst.GeneratorExp: ("generator", "", ""),
}


def _comprehension(node: cst.BaseSimpleComp | cst.DictComp, at: Cursor) -> ir.Node:
    kind, opening, closing = _COMPREHENSIONS[type(node)]
    start = at.peek()
    at.take(opening)
    element = _pair(node, at) if isinstance(node, cst.DictComp) else expression(node.elt, at)
    clauses = []
    clause: cst.CompFor | None = node.for_in
    while clause:
        clauses.append(_clause(clause, at))
        clause = clause.inner_for_in
    at.take(closing)
    return ir.Comprehension(at.source, start, at.offset, kind, element, clauses)


def _clause(node: cst.CompFor, at: Cursor) -> ir.Clause:
    start = at.peek()
    at.take_words("async for" if node.asynchronous else "for")
    target = expression(node.target, at)
    at.take("in")
    iterable, conditions = expression(node.iter, at), []
    for condition in node.ifs:
        at.take("if")
        conditions.append(expression(condition.test, at))
    return ir.Clause(at.source, start, at.offset, target, iterable, conditions)


def _lambda(node: cst.Lambda, at: Cursor) -> ir.Node:
    def body() -> list[ir.Node]:
        value = expression(node.body, at)
        return [ir.Return(at.source, value.start, value.end, value)]

    start, lowered = at.take("lambda"), parameters(node.params, at)
    summary = function_body(at, body)
    return ir.Function(at.source, start, at.offset, [], "", lowered, None, *summary)


def _walrus(node: cst.NamedExpr, at: Cursor) -> ir.Node:
    target, value = expression(node.target, at), expression(node.value, at)
    return ir.Walrus(at.source, target.start, at.offset, target, value)


def _yield(node: cst.Yield, at: Cursor) -> ir.Node:
    start, at.yields = at.take("yield"), True
    if isinstance(node.value, cst.From):
        at.take("from")
    value = optional(node.value.item if isinstance(node.value, cst.From) else node.value, at)
    return ir.Yield(at.source, start, at.offset, value, isinstance(node.value, cst.From))


_LOWERINGS: dict[type, Callable[[Any, Cursor], ir.Node]] = {
    cst.Name: _name,
    **dict.fromkeys((cst.Integer, cst.Float, cst.Imaginary, cst.SimpleString), _literal),
    cst.Ellipsis: _ellipsis,
    cst.ConcatenatedString: _concatenated,
    **dict.fromkeys((cst.FormattedString, cst.TemplatedString), _formatted),
    cst.Attribute: _attribute,
    cst.Subscript: _subscript,
    cst.Call: _call,
    **dict.fromkeys((cst.BinaryOperation, cst.BooleanOperation), _binary),
    cst.Comparison: _comparison,
    cst.UnaryOperation: _unary,
    cst.Await: _await,
    cst.IfExp: _conditional,
    cst.StarredElement: _starred,
    cst.Tuple: _tuple,
    **dict.fromkeys((cst.List, cst.Set), _display),
    cst.Dict: _dict,
    **dict.fromkeys(_COMPREHENSIONS, _comprehension),
    cst.Lambda: _lambda,
    cst.NamedExpr: _walrus,
    cst.Yield: _yield,
}
