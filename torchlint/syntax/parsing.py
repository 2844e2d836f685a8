"""Parse a `Source` with libcst."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast

import libcst as cst

from torchlint.syntax import ir, limits
from torchlint.syntax.encoding import replaced
from torchlint.syntax.lower import lower
from torchlint.syntax.masking import blank, is_foreign_cell, mask, may_be_foreign_cell
from torchlint.syntax.source import InvalidSyntax, Source, SourceError

_Statement = cst.SimpleStatementLine | cst.BaseCompoundStatement
_REJECTIONS = (cst.ParserSyntaxError, cst.CSTValidationError, cst.CSTLogicError)
_SURROGATE = re.compile("[\ud800-\udfff]")
_INDENTED = re.compile(r"(?:[ \t]*(?:#[^\n]*)?\n)*[ \t]+[^\s#]")
_MARGIN, _TAB_IN_MARGIN = re.compile(r"^[ \t]+", re.M), re.compile(r"^ *\t", re.M)
_OPENER = "if 1:\n"


def _heed_parentheses(expression: Any) -> None:
    """libcst refuses `return(a if b else c)`: it overlooks the parentheses of two expressions."""
    needs_no_space = expression._safe_to_use_with_word_operator
    expression._safe_to_use_with_word_operator = lambda node, side: (
        bool(node.lpar) or needs_no_space(node, side)
    )


_heed_parentheses(cst.IfExp)
_heed_parentheses(cst.Lambda)


def parse(source: Source) -> ir.Module:
    """Raises `SourceError`, except that a notebook's bad cells go to `source.broken_cells`."""
    limits.check_size(source.text)
    code = source.text if source.text.isascii() else _SURROGATE.sub("\ufffd", source.text)
    if source.cells:
        source.code, body = _parse_cells(source, code)
    else:
        source.code, body = _parse_code(code, in_cell=False)
    return lower(cst.Module(body), source)


def _parse_cells(source: Source, code: str) -> tuple[str, Sequence[_Statement]]:
    """Each cell is parsed alone, as it is run alone."""
    source.broken_cells.clear()
    masks = []
    body: list[_Statement] = []
    for cell in source.cells:
        text = code[cell.start : cell.end]
        masked = blank(text)
        try:
            if not is_foreign_cell(text):
                masked, statements = _parse_code(text, in_cell=True)
                body += statements
        except SourceError as error:
            error.offset += cell.start
            if not (isinstance(error, InvalidSyntax) and may_be_foreign_cell(text)):
                source.broken_cells.append(error)
        masks.append((cell.start, cell.end, masked))
    return replaced(code, masks), body


def _parse_code(code: str, *, in_cell: bool) -> tuple[str, Sequence[_Statement]]:
    """The code as it was parsed, and its statements. What libcst accepts is never masked."""
    if "\0" in code:
        raise SourceError("it holds NUL bytes", code.index("\0"))
    with suppress(InvalidSyntax):
        return code, _statements(code, in_cell)
    masked = mask(code, automagics=in_cell)
    if _TAB_IN_MARGIN.search(masked) and _is_python(masked):
        # libcst refuses some mixes of tabs and spaces. In valid Python, a tab may count as one.
        masked = _MARGIN.sub(lambda margin: " " * len(margin[0]), masked)
    return masked, _statements(masked, in_cell)


def _is_python(code: str) -> bool:
    limits.check_shape(code)
    with suppress(SyntaxError, RecursionError, MemoryError, ValueError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ast.parse(code)
        return True
    return False


def _statements(code: str, in_cell: bool) -> Sequence[_Statement]:
    limits.check_shape(code)
    opener = _OPENER if in_cell and _INDENTED.match(code) else ""  # IPython dedents such a cell
    try:
        body = cst.parse_module(f"{opener}{code}\n").body
    except _REJECTIONS as error:
        message, offset = _explain(opener + code, error)
        raise InvalidSyntax(message, max(offset - len(opener), 0)) from None
    if opener:
        block = cst.ensure_type(cst.ensure_type(body[0], cst.If).body, cst.IndentedBlock)
        return [*cast(Sequence[_Statement], block.body), *body[1:]]
    return body


def _explain(code: str, error: Exception) -> tuple[str, int]:
    """What is wrong, and where. Python's own parser words it better than libcst does."""
    line, column = getattr(error, "raw_line", 1), getattr(error, "raw_column", 0)
    message = str(getattr(error, "message", error))
    located = message.startswith("parser error")
    message = "invalid syntax" if located else message.removeprefix("tokenizer error: ")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(code)
    except SyntaxError as native:
        # Python also stops at syntax newer than itself, well before the place that is wrong.
        if native.lineno and not (located and _parses_through(code, native.lineno, line)):
            message, line, column = native.msg, native.lineno, (native.offset or 1) - 1
    except (RecursionError, MemoryError, ValueError):
        pass
    lines = code.rstrip("\n").split("\n")[:line]
    start = sum(len(each) + 1 for each in lines[:-1])
    return message, start + max(0, min(column, len(lines[-1])))


def _parses_through(code: str, line: int, stop: int) -> bool:
    """Whether libcst accepts the code up to a top-level statement after `line`, before `stop`."""
    lines = code.split("\n")
    for end in range(min(stop, len(lines)) - 2, line - 1, -1):
        if re.match(r"(?!(?:else|elif|except|finally)\b)\w", lines[end]):
            try:
                cst.parse_module("\n".join([*lines[:end], ""]))
            except _REJECTIONS:
                return False
            return True
    return False
