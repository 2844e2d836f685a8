"""Fit a fix to the f-strings that its edits lie in."""

import re
from bisect import bisect_left
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter

from torchlint.fixes.edit import Edit, Fix
from torchlint.syntax import ir
from torchlint.syntax.ancestry import first_offset

_OPENING = re.compile(r"""\b(?:r?[ft]|[ft]r)("{3}|'{3}|"|')""", re.IGNORECASE)
_QUOTED_WORD = re.compile(r'"(\w+)"')
_ECHO = re.compile(r"[\s)]*=")
_END = attrgetter("end")  # children are in the order of the text
_children = lru_cache(maxsize=32)(ir.Node.children)


def fitted(fix: Fix, module: ir.Module) -> Fix | None:
    """Before Python 3.12, a field cannot hold the quotes of its string."""
    edits, safe = [], fix.safe
    for edit in fix.edits:
        if fields := _fields_around(module, edit):
            written, text = module.source.text, edit.text
            quotes = set(_OPENING.findall(written, fields[0][0].start, edit.start))
            if '"' in quotes:
                text = _QUOTED_WORD.sub(r"'\1'", text)
            if any(each in text for each in quotes):
                return None
            if text.startswith("{") and written.endswith("{", 0, edit.start):
                text = f" {text}"  # two braces are a literal one
            # `{x=}` prints its own code.
            safe &= not any(_ECHO.match(written, field.end) for _, field in fields)
            edit = replace(edit, text=text)
        edits.append(edit)
    return Fix(fix.title, tuple(edits), safe)


def _fields_around(module: ir.Module, edit: Edit) -> list[tuple[ir.Node, ir.Node]]:
    """Each f-string around an edit, outermost first, and its expression that holds the edit."""
    path: list[ir.Node] = [module]
    while edit.source is module.source:
        children = _children(path[-1])
        at = bisect_left(children, edit.end, key=_END)
        if at == len(children) or first_offset(children[at]) > edit.start:
            break
        path.append(children[at])
    return [pair for pair in pairwise(path) if isinstance(pair[0], ir.FormattedText)]
