"""The protocol's events, and when each leads to linting."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from torchlint import __version__
from torchlint.engine import baseline
from torchlint.engine.diagnostic import Diagnostic
from torchlint.engine.inspection import Inspection
from torchlint.engine.outcome import Notice, Outcome
from torchlint.engine.programs import SETTINGS_SUFFIXES
from torchlint.engine.remembering import forget_runs
from torchlint.engine.runtime import collect_if_due
from torchlint.engine.workspace import SUFFIXES
from torchlint.lsp import answers, shapes
from torchlint.lsp.documents import Protocol
from torchlint.lsp.snapshot import Snapshot
from torchlint.project.pins.formats import FORMATS

T = TypeVar("T")

# In seconds. A file is checked by itself at once, and with the scripts that reach it after a pause.
_BETWEEN_KEYS, _PAUSE_IN_TYPING, _SHORT_PAUSE = 0.03, 0.6, 0.2
_SUFFIXES = (*SUFFIXES, ".txt", *SETTINGS_SUFFIXES)
_OTHER_FILES = [name for name in (baseline.DEFAULT_NAME, *FORMATS) if not name.endswith(_SUFFIXES)]
_WATCHED = (*(f"**/*{each}" for each in _SUFFIXES), *(f"**/{name}" for name in _OTHER_FILES))
_PYTHON_CELLS = types.NotebookDocumentFilterWithCells([types.NotebookCellLanguage("python")])


class Server(LanguageServer):
    def __init__(self) -> None:
        super().__init__(
            "torchlint",
            __version__,
            protocol_cls=Protocol,
            notebook_document_sync=types.NotebookDocumentSyncOptions([_PYTHON_CELLS], save=True),
        )
        # One thread: the analysis changes process-wide limits, and must not block the protocol.
        self._analyzer = ThreadPoolExecutor(1)
        self._checks: dict[str, asyncio.Task[None]] = {}  # by the URI of each open file or notebook
        self._latest: dict[str, tuple[Snapshot, list[Diagnostic]]] = {}
        self._needs_scripts: set[str] = set()  # whose last findings came in part from other runs
        self._noticed: set[Notice] = set()
        self._inspections: dict[Path, tuple[Snapshot, asyncio.Future[Inspection]]] = {}

    async def analyze(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.wrap_future(self._analyzer.submit(work))
        finally:  # by then the answer is on its way
            asyncio.get_running_loop().call_later(
                _SHORT_PAUSE, self._analyzer.submit, lambda: collect_if_due(is_idle=True)
            )

    def check(self, uri: str, delay: float = 0, *, is_typing: bool = False) -> None:
        if earlier := self._checks.get(uri):
            earlier.cancel()
        self._checks[uri] = asyncio.ensure_future(self._check(uri, delay, is_typing))

    def check_all(self) -> None:
        """After a change on disk, which may be to an import or to the configuration."""
        self._inspections.clear()
        self._analyzer.submit(forget_runs)
        for uri in list(self._checks):
            self.check(uri, _SHORT_PAUSE)  # changes come in bursts
        self.refresh_hints()

    def refresh_hints(self) -> None:
        """An editor asks again by itself only in the document that was edited."""
        able = self.client_capabilities.workspace
        if able and able.inlay_hint and able.inlay_hint.refresh_support:
            self.workspace_inlay_hint_refresh(None)

    async def _check(self, uri: str, delay: float, is_typing: bool) -> None:
        await asyncio.sleep(delay)
        if not (snapshot := Snapshot.of(self.workspace, uri)):
            self._publish(uri, {})
            return
        alone = await self.analyze(lambda: answers.checked(snapshot, alone=True))
        is_early = is_typing and uri not in self._needs_scripts  # or its findings would flicker
        if is_early:
            self._show(uri, snapshot, alone)
        await asyncio.sleep(_PAUSE_IN_TYPING if is_early else _SHORT_PAUSE * is_typing)
        whole = await self.analyze(lambda: answers.checked(snapshot))
        differs = whole.diagnostics != alone.diagnostics
        (self._needs_scripts.add if differs else self._needs_scripts.discard)(uri)
        self._mention(whole.notices)
        if differs or not is_early:
            self._show(uri, snapshot, whole)

    def _show(self, uri: str, snapshot: Snapshot, outcome: Outcome) -> None:
        self._mention(outcome.notices)
        self._publish(uri, answers.published(snapshot, outcome.diagnostics))
        self._latest[uri] = snapshot, outcome.diagnostics

    def _mention(self, notices: list[Notice]) -> None:
        """Each once, since every keystroke would bring it up again."""
        for notice in notices:
            if notice not in self._noticed:
                self._noticed.add(notice)
                message = types.ShowMessageParams(types.MessageType.Warning, f"torchlint: {notice}")
                self.window_show_message(message)

    def _publish(self, uri: str, by_part: dict[str, list[types.Diagnostic]]) -> None:
        """Parts that have gone since the last time are cleared."""
        earlier = self._latest.pop(uri, None)
        gone = [part.uri for part in earlier[0].parts.values()] if earlier else []
        for part in dict.fromkeys([*gone, *by_part]):
            parameters = types.PublishDiagnosticsParams(part, by_part.get(part, []))
            self.text_document_publish_diagnostics(parameters)

    def forget(self, uri: str) -> None:
        if check := self._checks.pop(uri, None):
            check.cancel()
        self._inspections.clear()
        self._needs_scripts.discard(uri)
        self._publish(uri, {})

    async def inspection(self, uri: str) -> tuple[Snapshot, Inspection] | None:
        """Findings go first. None if the text has changed meanwhile."""
        snapshot = self.snapshot_with(uri)
        if pending := [each for each in self._checks.values() if not each.done()]:
            await asyncio.wait(pending)
        if not snapshot or not self.is_current(snapshot, uri):
            return None
        known = self._inspections.get(snapshot.path)
        if known is None or known[0].parts != snapshot.parts:
            work = asyncio.ensure_future(self.analyze(lambda: shapes.inspected(snapshot)))
            known = self._inspections[snapshot.path] = snapshot, work
        found = await asyncio.shield(known[1])  # the cells of a notebook share it
        return (known[0], found) if self.is_current(snapshot, uri) else None

    def is_current(self, snapshot: Snapshot, uri: str) -> bool:
        now = self.snapshot_with(uri)
        return now is not None and now.parts == snapshot.parts

    async def findings(self, snapshot: Snapshot) -> tuple[Snapshot, list[Diagnostic]]:
        """Editors ask for code actions at every move of the cursor, so the last check is reused."""
        for latest in self._latest.values():
            if latest[0].parts == snapshot.parts:
                return latest
        return snapshot, await self.analyze(lambda: answers.checked(snapshot).diagnostics)

    def snapshot_with(self, uri: str) -> Snapshot | None:
        snapshot = Snapshot.of(self.workspace, uri)
        has_part = snapshot and any(part.uri == uri for part in snapshot.parts.values())
        return snapshot if has_part else None


server = Server()


@server.feature(types.INITIALIZED)
def _initialized(ls: Server, params: types.InitializedParams) -> None:
    workspace = ls.client_capabilities.workspace
    watching = workspace.did_change_watched_files if workspace else None
    if watching and watching.dynamic_registration:
        watchers = [types.FileSystemWatcher(glob) for glob in _WATCHED]
        options = types.DidChangeWatchedFilesRegistrationOptions(watchers)
        wish = types.Registration("files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
        ls.client_register_capability(types.RegistrationParams([wish]))


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
def _opened(ls: Server, params: types.DidOpenTextDocumentParams) -> None:
    ls.check(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def _changed(ls: Server, params: types.DidChangeTextDocumentParams) -> None:
    ls.check(params.text_document.uri, _BETWEEN_KEYS, is_typing=True)


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def _closed(ls: Server, params: types.DidCloseTextDocumentParams) -> None:
    ls.forget(params.text_document.uri)


@server.feature(types.NOTEBOOK_DOCUMENT_DID_OPEN)
def _notebook_opened(ls: Server, params: types.DidOpenNotebookDocumentParams) -> None:
    ls.check(params.notebook_document.uri)


@server.feature(types.NOTEBOOK_DOCUMENT_DID_CHANGE)
def _notebook_changed(ls: Server, params: types.DidChangeNotebookDocumentParams) -> None:
    ls.check(params.notebook_document.uri, _BETWEEN_KEYS, is_typing=True)
    ls.refresh_hints()


@server.feature(types.NOTEBOOK_DOCUMENT_DID_CLOSE)
def _notebook_closed(ls: Server, params: types.DidCloseNotebookDocumentParams) -> None:
    ls.forget(params.notebook_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
def _saved(ls: Server, params: types.DidSaveTextDocumentParams) -> None:
    ls.check_all()


@server.feature(types.NOTEBOOK_DOCUMENT_DID_SAVE)
def _notebook_saved(ls: Server, params: types.DidSaveNotebookDocumentParams) -> None:
    ls.check_all()


@server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
def _changed_on_disk(ls: Server, params: types.DidChangeWatchedFilesParams) -> None:
    ls.check_all()


@server.feature(
    types.TEXT_DOCUMENT_CODE_ACTION,
    types.CodeActionOptions([types.CodeActionKind.QuickFix, *answers.FIX_ALL_KINDS]),
)
async def _code_actions(ls: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    uri, asked = params.text_document.uri, params.context.only
    if not (current := ls.snapshot_with(uri)):
        return []
    snapshot, found = await ls.findings(current)
    actions: list[types.CodeAction] = []
    if not asked or types.CodeActionKind.QuickFix in asked:
        actions += answers.quick_fixes(snapshot, found, uri, params.range)
    # Fixing everything takes a run of its own, so it is offered only to those who ask for it.
    wanted = tuple(f"{getattr(each, 'value', each)}." for each in asked or ())
    if kind := next((k for k in answers.FIX_ALL_KINDS if f"{k}.".startswith(wanted)), None):
        actions += await ls.analyze(lambda: answers.fix_all(snapshot, kind))
    # Edits for a text that has been typed over meanwhile would land in the wrong places.
    return actions if ls.is_current(snapshot, uri) else []


@server.feature(types.TEXT_DOCUMENT_HOVER)
async def _hover(ls: Server, params: types.HoverParams) -> types.Hover | None:
    uri = params.text_document.uri
    known = await ls.inspection(uri)
    return shapes.hover(*known, uri, params.position) if known else None


@server.feature(types.TEXT_DOCUMENT_INLAY_HINT)
async def _inlay_hints(ls: Server, params: types.InlayHintParams) -> list[types.InlayHint]:
    uri = params.text_document.uri
    known = await ls.inspection(uri)
    return shapes.hints(*known, uri, params.range) if known else []
