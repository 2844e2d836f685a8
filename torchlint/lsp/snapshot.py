"""An open file or notebook at one moment, and positions in it as the editor counts them."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lsprotocol import types
from pygls import uris
from pygls.workspace import PositionCodec
from pygls.workspace import Workspace as Editor

from torchlint.engine.diagnostic import Location
from torchlint.engine.workspace import absolute
from torchlint.lsp.documents import offset_of
from torchlint.syntax.encoding import Replacement, narrowed, normalize
from torchlint.syntax.notebook import from_cells, is_notebook, within_cell
from torchlint.syntax.source import Source


@dataclass(frozen=True)
class Part:
    """One of the editor's text documents: a whole file, or a cell."""

    uri: str
    text: str


@dataclass(frozen=True)
class Snapshot:
    path: Path
    parts: dict[int | None, Part]  # by cell number; a plain file has the one key None
    codec: PositionCodec

    @staticmethod
    def of(editor: Editor, uri: str) -> Snapshot | None:
        """Of the file, or of the notebook, that is or holds `uri`. None unless it is open."""
        notebook = editor.get_notebook_document(notebook_uri=uri)
        notebook = notebook or editor.get_notebook_document(cell_uri=uri)
        cells: dict[int | None, str] = {None: uri}
        if notebook:
            cells = {
                number: cell.document
                for number, cell in enumerate(notebook.cells, 1)
                if cell.kind == types.NotebookCellKind.Code
            }
        opened = list(editor.text_documents.values())
        parts = {
            number: Part(document.uri, normalize(document.source).removeprefix("\ufeff"))
            for number, document in ((n, editor.get_text_document(u)) for n, u in cells.items())
            if document in opened and (not notebook or document.language_id == "python")
        }
        whole = notebook.uri if notebook else uri
        name = uris.to_fs_path(whole) if whole.startswith("file:") else None
        path = absolute(name or Path(editor.root_path or "", "untitled"))
        if is_notebook(path) != bool(notebook):  # the engine tells the two apart by name
            path = path.with_suffix(".ipynb" if notebook else ".py")
        return Snapshot(path, parts, editor.position_codec) if parts else None

    @cached_property
    def source(self) -> Source:
        if whole := self.parts.get(None):
            return Source(self.path, whole.text, whole.text)
        return from_cells(self.path, {n or 0: part.text for n, part in self.parts.items()})

    @property
    def data(self) -> bytes:
        """As if it were saved. The byte order mark overrules any coding comment."""
        if whole := self.parts.get(None):
            return whole.text.encode("utf-8-sig", "replace")
        cells = [
            {"cell_type": "code", "source": self.parts[n].text}
            if n in self.parts
            else {"cell_type": "raw"}
            for n in range(1, self.source.cells[-1].number + 1)
        ]
        return json.dumps({"cells": cells}).encode()

    def cell_of(self, uri: str) -> int | None:
        return next((number for number, part in self.parts.items() if part.uri == uri), None)

    def offset(self, uri: str, position: types.Position) -> int:
        cell = self.cell_of(uri)
        within = offset_of(self.parts[cell].text, position, self.codec)
        return self.source.offset(cell, 1, 1) + within

    def _position(self, offset: int) -> types.Position:
        if cell := self.source.cell_at(offset):
            offset = min(offset, cell.end)
        before = self.source.text[self.source.line_span(offset)[0] : offset]
        return types.Position(self.source.place(offset)[1] - 1, self.codec.client_num_units(before))

    def range(self, start: int, end: int) -> types.Range:
        return types.Range(self._position(start), self._position(end))

    def location(self, at: Location) -> types.Location:
        if at.path != str(self.path):  # an imported file, of which only the excerpt is at hand
            line = "".join(at.excerpt[:1])
            last = at.end_column - 1 if at.end_line == at.line else len(line)
            start, end = (
                types.Position(at.line - 1, self.codec.client_num_units(line[:column]))
                for column in (at.column - 1, last)
            )
            return types.Location(Path(at.path).as_uri(), types.Range(start, end))
        part = self.parts.get(at.cell) or next(iter(self.parts.values()))
        after = self.source.offset(at.cell, at.end_line, at.end_column)
        return types.Location(part.uri, self.range(at.offset_in(self.source), after))

    def edit(self, replacements: list[Replacement]) -> types.WorkspaceEdit:
        """Raises `SourceError` for a change that a notebook cannot take."""
        changes: dict[str, list[types.TextEdit]] = {}
        for start, end, new in replacements:
            number = None
            if self.source.cells:
                cell, (start, end, new) = within_cell(self.source, (start, end, new))
                number, start, end = cell.number, cell.start + start, cell.start + end
            edit = types.TextEdit(self.range(start, end), new)
            changes.setdefault(self.parts[number].uri, []).append(edit)
        return types.WorkspaceEdit(changes=dict(changes))

    def edit_into(self, changed: Source) -> types.WorkspaceEdit:
        """The edit after which the file, or each cell, reads as in `changed`."""
        before, after = _spans(self.source), _spans(changed)
        return self.edit(
            [
                narrowed(self.source.text, (start, end, changed.text[slice(*new)]))
                for (start, end), new in zip(before, after, strict=True)
                if self.source.text[start:end] != changed.text[slice(*new)]
            ]
        )


def _spans(source: Source) -> list[tuple[int, int]]:
    return [(cell.start, cell.end) for cell in source.cells] or [(0, len(source.text))]
