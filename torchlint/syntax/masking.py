"""Hide from libcst what users' files hold and Python's grammar does not, keeping every offset."""

import re

from torchlint.syntax.encoding import Replacement, replaced
from torchlint.syntax.lexical import COMMENT, STRING

_TOKEN = re.compile(rf"{STRING}|{COMMENT}|\\\n|[][(){{}}\n]|\basync(?=\s*=(?!=))")
_REST = r"(?:\\\n|[^\n])*"
_TARGETS = r"(?:[\w.\[\]()*, ]|(?<=\[)['\"]\w*['\"])+=[ \t]*"
_COMPOUND = r"(?:for|while|if|with|try|def|class|async)\b"
# Magics that run the statement after their options.
_TIMED = re.compile(
    rf"(?P<targets>{_TARGETS})?"
    r"(?P<magic>%(?:time|timeit|prun|memit)(?:[ \t]+(?:-[nrplsTD][ \t]*\S+|--?[a-z-]+))*)"
    rf"[ \t]+(?=[\w(\[])(?!{_COMPOUND})"
)
_ASSIGNED = re.compile(rf"{_TARGETS}(?P<magic>(?:!|%[a-zA-Z]){_REST})")
_ESCAPED = re.compile(rf"(?:!|%%? ?[a-zA-Z]|\?+[\w%*]){_REST}|[\w.*\[\]]+\?\??[ \t]*(?=\n|\Z)")
# IPython lets these go without their `%`.
_AUTOMAGIC = re.compile(
    r"(?:pip|conda|mamba|uv|cd|ls|ll|cat|cp|mv|rm|mkdir|env|run|load_ext|autoreload|matplotlib"
    r"|tensorboard)"
    rf"[ \t]+(?:[\w/~$'\"]|[-.]+(?![ =])){_REST}"
)
_PROMPT = re.compile(r">>>|\.\.\.(?= +\S)")  # IPython strips these from pasted code
_INDENTATION = re.compile(r"[ \t\f]*")
_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#[^\n]*)?\n)*[ \t]*%%(\w+)")
_PYTHON_CELL_MAGICS = {"time", "timeit", "capture", "prun", "memit", "debug", "px", "ipytest"}
_OTHER_CELL_MAGICS = frozenset(
    """bash sh shell script sx system cmd powershell writefile file python python2 python3 pypy
    cython perl ruby js javascript html svg latex markdown sql bigquery R cu cuda""".split()
)


def blank(code: str) -> str:
    return re.sub("[^\n]", " ", code)


def is_foreign_cell(code: str) -> bool:
    """Whether a cell magic hands the cell to something other than the notebook's Python."""
    magic = _CELL_MAGIC.match(code)
    return magic is not None and magic[1] in _OTHER_CELL_MAGICS


def may_be_foreign_cell(code: str) -> bool:
    """Whether its cell magic is not known. Many of those run the cell as it is, and watch it."""
    magic = _CELL_MAGIC.match(code)
    return magic is not None and magic[1] not in _PYTHON_CELL_MAGICS


def mask(code: str, *, automagics: bool = False) -> str:
    """Turn IPython's magics, shell lines and help into plain statements, and `async=` too."""
    masks: list[Replacement] = []
    offset, depth, at_statement = 0, 0, True
    while True:
        if at_statement and (magic := _magic_at(code, offset, automagics)):
            masks.append(magic)
            offset = magic[1]
        token = _TOKEN.search(code, offset)
        if token is None:
            return replaced(code, masks)
        offset, text = token.end(), token[0]
        depth = max(0, depth + (text in "([{") - (text in ")]}"))
        at_statement = text == "\n" and depth == 0
        if text == "async":
            masks.append((token.start(), offset, "asyn_"))


def _magic_at(code: str, line_start: int, automagics: bool) -> Replacement | None:
    start = _INDENTATION.match(code, line_start).end()  # type: ignore[union-attr]
    if automagics and (match := _PROMPT.match(code, start)):
        span, stand_in = match.span(), ""
    elif match := _TIMED.match(code, start):
        span, stand_in = match.span("magic"), "" if match["targets"] else "0;"
    elif match := _ASSIGNED.match(code, start):
        span, stand_in = match.span("magic"), "_"  # an unbound name: nothing is known of it
    elif match := _ESCAPED.match(code, start) or (
        _AUTOMAGIC.match(code, start) if automagics else None
    ):
        # A line magic may be alone in a block. A cell magic must not set the cell's indentation.
        span, stand_in = match.span(), "#" if code.startswith("%%", line_start) else "0"
    else:
        return None
    return *span, stand_in + blank(code[span[0] + len(stand_in) : span[1]])
