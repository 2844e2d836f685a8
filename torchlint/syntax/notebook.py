"""Read the code cells of a Jupyter notebook, and edit them in place in its JSON."""

import json
import json.scanner
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from torchlint.syntax.encoding import Replacement, normalize, with_own_line_ends
from torchlint.syntax.source import Cell, Source, SourceError

# The blank line makes "after a cell's last line" a different offset from "before the next cell".
_AFTER_CELL = "\n\n"
_LANGUAGE_KEYS = {"language_info": "name", "kernelspec": "language", "vscode": "languageId"}
_PYTHON = re.compile("python|pyspark", re.IGNORECASE)
_JSON: Any = json.JSONDecoder()
_JSON_CHARACTER = re.compile(r"(?i:\\ud[89ab]..\\ud[c-f]..)|\\u....|\\.|.", re.DOTALL)


class OtherLanguage(SourceError):
    """The notebook is sound, but is not for Python."""


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def from_cells(path: Path, texts: dict[int, str]) -> Source:
    """One source from the text of each code cell, by its number."""
    cells, parts, start = [], [], 0
    for number, text in texts.items():
        parts.append(normalize(text))
        cells.append(Cell(number, start, start + len(parts[-1])))
        start = cells[-1].end + len(_AFTER_CELL)
    whole = "".join(part + _AFTER_CELL for part in parts)
    return Source(path, whole, whole, tuple(cells))


def read_notebook(path: Path, document: str) -> Source:
    cells = _code_cells(document)
    return from_cells(path, {number: "".join(stored) for number, stored in cells.items()})


def _code_cells(document: str) -> dict[int, Any]:
    """Each code cell's source as it is stored: a string, or a list of them."""
    try:
        notebook = _decoder(_located, _without_outputs).decode(document)
    except (ValueError, RecursionError) as error:
        raise SourceError(f"the notebook is not valid JSON: {error}") from None
    match notebook:
        case {"cells": [*cells]}:
            key = "source"
        case {"worksheets": [{"cells": [*cells]}]}:  # format 3
            key = "input"
        case _:
            raise SourceError("the notebook has no list of cells")
    if language := _other_language(notebook):
        raise OtherLanguage(f"the notebook's language is {language}")
    found = {}
    for number, cell in enumerate(cells, 1):
        if not isinstance(cell, dict) or "cell_type" not in cell:
            raise SourceError(f"cell {number} has no type")
        if cell["cell_type"] == "code" and not _other_language(cell):
            stored = cell.get(key)
            if not all(isinstance(piece, str) for piece in _pieces(stored)):
                raise SourceError(f"the source of cell {number} is not text")
            found[number] = stored
    return found


def _pieces(stored: Any) -> list[Any]:
    return stored if isinstance(stored, list) else [stored]


def _other_language(notebook_or_cell: dict[str, Any]) -> str | None:
    """None if any of its labels says Python: a change of kernel can leave the others stale."""
    metadata, labels = notebook_or_cell.get("metadata"), []
    for table, key in _LANGUAGE_KEYS.items():
        if isinstance(metadata, dict) and isinstance(metadata.get(table), dict):
            labels.append(str(metadata[table].get(key) or ""))
    return None if any(map(_PYTHON.search, labels)) else next(filter(None, labels), None)


class _Located(str):
    """A JSON string that knows where it stands, between its quotes."""

    start: int
    end: int


def _decoder(parse_string: Callable[..., Any], parse_array: Callable[..., Any]) -> Any:
    decoder: Any = json.JSONDecoder()
    decoder.parse_string, decoder.parse_array = parse_string, parse_array
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    return decoder


def _located(document: str, start: int, strict: bool) -> tuple[str, int]:
    value, after = _JSON.parse_string(document, start, strict)
    located = _Located(value)
    located.start, located.end = start, after - 1
    return located, after


def _dropped(document: str, start: int, strict: bool) -> tuple[None, int]:
    return None, _JSON.parse_string(document, start, strict)[1]


def _without_outputs(place: tuple[str, int], scan: Callable[..., Any]) -> Any:
    """Outputs are nearly all of a large notebook, so their text is passed over and not kept."""
    document, start = place
    if not document.endswith('"outputs"', 0, document.rfind('"', 0, start) + 1):
        return _JSON.parse_array(place, scan)
    return [], _JSON.parse_array(place, _decoder(_dropped, _JSON.parse_array).scan_once)[1]


def in_document(
    source: Source, document: str, replacements: Sequence[Replacement]
) -> Iterator[Replacement]:
    """Move replacements from `source.text` to the JSON `document` that it was read from."""
    stored_cells = _code_cells(document)
    escape = document.isascii()
    for replacement in replacements:
        cell, within = within_cell(source, replacement)
        stored = stored_cells[cell.number]
        pieces = _pieces(stored)
        if not pieces:
            raise SourceError(f"the change is in cell {cell.number}, which is empty")
        [(start, end, new)] = with_own_line_ends("".join(pieces), [within])
        between = _between_lines(document, pieces) if isinstance(stored, list) else ""
        lines = [json.dumps(line, ensure_ascii=escape)[1:-1] for line in new.split("\n")]
        yield (
            _document_offset(document, pieces, start),
            _document_offset(document, pieces, end),
            ("\\n" + between).join(lines),
        )


def within_cell(source: Source, replacement: Replacement) -> tuple[Cell, Replacement]:
    """The cell of a replacement in `source.text`, and the replacement in that cell's own text."""
    start, end, new = replacement
    cell = source.cell_at(start)
    if cell is None or end > cell.end + len(_AFTER_CELL):
        raise SourceError("the change spans several cells")
    # A cell's last line has no line end of its own.
    if start > cell.end:
        new = "\n" + new
    if end > cell.end:
        new = new.removesuffix("\n")
    if start == cell.start and source.text.startswith("%%", start):
        raise SourceError(f"the change would displace the magic of cell {cell.number}")
    return cell, (min(start, cell.end) - cell.start, min(end, cell.end) - cell.start, new)


def _between_lines(document: str, pieces: list[_Located]) -> str:
    """What closes one line of a cell and opens the next, in the notebook's own layout."""
    if len(pieces) > 1:
        return document[pieces[0].end : pieces[1].start]
    quote = pieces[0].start - 1
    bracket = document.rfind("[", 0, quote)
    after_colon = document[document.rfind(":", 0, bracket) + 1 : bracket]
    return f'",{document[bracket + 1 : quote] or after_colon}"'


def _document_offset(document: str, pieces: list[_Located], offset: int) -> int:
    for piece in pieces:
        if offset < len(piece):
            characters = _JSON_CHARACTER.finditer(document, piece.start, piece.end)
            return [character.start() for character in characters][offset]
        offset -= len(piece)
    return pieces[-1].end
