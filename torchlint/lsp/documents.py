"""Keep the editor's documents as the editor has them.

pygls ends lines at form feeds and other separators, where the protocol does not, and so would
misplace the ranges that editors send.
"""

import re
from functools import cached_property

from lsprotocol import types
from pygls.protocol import LanguageServerProtocol
from pygls.workspace import PositionCodec, Workspace

_LINE = re.compile(r"(?:\A|(?<=\n)|(?<=\r)(?!\n))[^\r\n]*")


def offset_of(text: str, position: types.Position, codec: PositionCodec) -> int:
    """A position past the end of its line, or of the text, means that end."""
    for number, line in enumerate(_LINE.finditer(text)):
        if number == position.line:
            offset, units = line.start(), 0
            while offset < line.end() and units < position.character:
                units += codec.client_num_units(text[offset])
                offset += 1
            return offset
    return len(text)


class _Documents(Workspace):
    def update_text_document(
        self,
        text_doc: types.VersionedTextDocumentIdentifier,
        change: types.TextDocumentContentChangeEvent,
    ) -> None:
        document, text = self.get_text_document(text_doc.uri), change.text
        if document not in self.text_documents.values():
            return  # a cell that this same change deletes
        if isinstance(change, types.TextDocumentContentChangePartial):
            old, ends = document.source, (change.range.start, change.range.end)
            start, end = (offset_of(old, each, self.position_codec) for each in ends)
            text = old[:start] + text + old[end:]
        language = document.language_id or ""
        self.put_text_document(
            types.TextDocumentItem(document.uri, language, text_doc.version, text)
        )

    def update_notebook_document(self, params: types.DidChangeNotebookDocumentParams) -> None:
        if (cells := params.change.cells) and (structure := cells.structure):
            # A moved cell may be closed and opened in one change. pygls would close it last.
            opened = {each.uri for each in structure.did_open or ()}
            structure.did_close = [
                each for each in structure.did_close or () if each.uri not in opened
            ]
        super().update_notebook_document(params)


class Protocol(LanguageServerProtocol):
    @cached_property
    def workspace(self) -> Workspace:
        plain = super().workspace
        folders = list(plain.folders.values())
        return _Documents(
            plain.root_uri, workspace_folders=folders, position_encoding=plain.position_encoding
        )
