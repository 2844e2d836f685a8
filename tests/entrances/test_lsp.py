"""The language server, through a real client."""

import asyncio
import re
import sys

import pytest

from tests.command import BUG, BUGGY, HEAD, notebook

pytest_lsp = pytest.importorskip("pytest_lsp")
types = pytest.importorskip("lsprotocol.types")
pytestmark = pytest.mark.asyncio

# The real server, with one more rule whose steps are known.
SERVER = """
from torchlint.engine.catalog import catalog
from torchlint.lsp.main import run
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Rule, Severity

def check(trace):
    if "STORY" in trace.module.source.text:
        first, last = trace.module.body
        yield Finding(last, "it ends here", steps=(Step(first, "it starts here"),))

catalog()["TL990"] = Rule("TL990", "story", Severity.WARNING, "retell it", "Made up.", check)
run()
"""
COMMAND = [sys.executable, "-c", SERVER]


@pytest_lsp.fixture(config=pytest_lsp.ClientServerConfig(server_command=COMMAND))
async def client(lsp_client: pytest_lsp.LanguageClient):
    lsp_client.registered = []

    @lsp_client.feature(types.CLIENT_REGISTER_CAPABILITY)
    def register(params):
        lsp_client.registered += params.registrations

    watching = types.DidChangeWatchedFilesClientCapabilities(dynamic_registration=True)
    able = types.ClientCapabilities(
        types.WorkspaceClientCapabilities(did_change_watched_files=watching)
    )
    await lsp_client.initialize_session(types.InitializeParams(able))
    yield
    await lsp_client.shutdown_session()


async def published(client, uri):
    """The next diagnostics of a document."""
    client.diagnostics.pop(uri, None)
    for _ in range(3000):
        if uri in client.diagnostics:
            return list(client.diagnostics[uri])
        await asyncio.sleep(0.02)
    pytest.fail(f"nothing was published for {uri}")


async def opened(client, uri, text):
    item = types.TextDocumentItem(uri, "python", 1, text)
    client.text_document_did_open(types.DidOpenTextDocumentParams(item))
    return await published(client, uri)


async def actions(client, uri, where, only=None):
    context = types.CodeActionContext([], only)
    request = types.CodeActionParams(types.TextDocumentIdentifier(uri), where, context)
    return await client.text_document_code_action_async(request)


def edited(text, edits):
    """Apply edits as an editor does, counting UTF-16 units."""
    units = [line.encode("utf-16-le") for line in re.split("(?<=\n)", text)]
    whole = b"".join(units)
    for edit in sorted(edits, key=lambda edit: edit.range.start, reverse=True):
        ends = edit.range.start, edit.range.end
        start, end = (sum(map(len, units[: at.line])) + 2 * at.character for at in ends)
        whole = whole[:start] + edit.new_text.encode("utf-16-le") + whole[end:]
    return whole.decode("utf-16-le")


async def test_findings_follow_the_typing_and_can_be_fixed(client, tmp_path):
    uri = (tmp_path / "not saved é.py").as_uri()
    text = f"{HEAD}s = '🔥'; {BUG}".replace("\n", "\r\n")
    [found] = await opened(client, uri, text)
    assert (found.code, found.range.start) == ("TL130", types.Position(2, 27))

    fix, ignore = await actions(client, uri, found.range)
    fixed = edited(text, fix.edit.changes[uri])
    assert fixed == text.replace("retain_variables", "retain_graph")
    assert edited(text, ignore.edit.changes[uri]) == text.rstrip() + "  # noqa: TL130\r\n"
    [everything] = await actions(client, uri, found.range, ["source.fixAll"])
    assert edited(text, everything.edit.changes[uri]) == fixed
    assert not await actions(client, uri, types.Range(types.Position(0, 0), types.Position(0, 1)))

    for version, (typed, codes) in enumerate([(fixed, []), (fixed + "def (", ["TL001"])], 2):
        document = types.VersionedTextDocumentIdentifier(version, uri)
        change = types.TextDocumentContentChangeWholeDocument(typed)
        client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))
        assert [each.code for each in await published(client, uri)] == codes
    closing = types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(uri))
    client.text_document_did_close(closing)
    assert await published(client, uri) == []


async def test_the_configuration_is_honoured_and_read_again_on_save(client, tmp_path):
    uri = (tmp_path / "a.py").as_uri()
    (tmp_path / "torchlint.toml").write_text("selct = []")
    [found] = await opened(client, uri, BUGGY)
    assert "did you mean `select`" in found.message
    for config, count in [("", 1), ("ignore = ['TL130']", 0), ("exclude = ['a.py']", 0)]:
        (tmp_path / "torchlint.toml").write_text(config)
        saving = types.DidSaveTextDocumentParams(types.TextDocumentIdentifier(uri))
        client.text_document_did_save(saving)
        assert len(await published(client, uri)) == count


async def test_a_change_on_disk_is_watched_for(client, tmp_path):
    uri, config = (tmp_path / "a.py").as_uri(), tmp_path / "torchlint.toml"
    assert await opened(client, uri, BUGGY)
    [registration] = client.registered
    assert {"globPattern": "**/*.toml"} in registration.register_options["watchers"]
    config.write_text("ignore = ['TL130']")
    event = types.FileEvent(config.as_uri(), types.FileChangeType.Created)
    client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))
    assert await published(client, uri) == []


async def test_steps_are_related_places(client, tmp_path):
    uri = (tmp_path / "a.py").as_uri()
    [found] = await opened(client, uri, "s = '🔥'\nSTORY = s\n")
    span = types.Range(types.Position(0, 0), types.Position(0, 8))
    step = types.DiagnosticRelatedInformation(types.Location(uri, span), "it starts here")
    assert list(found.related_information) == [step]
    assert found.severity == types.DiagnosticSeverity.Warning


async def test_a_buffer_without_a_file(client):
    assert [each.code for each in await opened(client, "untitled:Untitled-1", BUGGY)] == ["TL130"]


async def test_a_notebook(client, tmp_path):
    texts = {"cell:a#1": HEAD, "cell:a#2": "prose", "cell:a#3": "%%time\n" + BUG.rstrip()}
    kinds = [
        types.NotebookCellKind.Code,
        types.NotebookCellKind.Markup,
        types.NotebookCellKind.Code,
    ]
    cells = [types.NotebookCell(kind, uri) for kind, uri in zip(kinds, texts, strict=True)]
    items = [
        types.TextDocumentItem(uri, "markdown" if text == "prose" else "python", 1, text)
        for uri, text in texts.items()
    ]
    document = types.NotebookDocument((tmp_path / "a.ipynb").as_uri(), "jupyter-notebook", 1, cells)
    client.notebook_document_did_open(types.DidOpenNotebookDocumentParams(document, items))
    [found] = await published(client, "cell:a#3")
    assert found.range.start == types.Position(1, 17)
    for only in (None, ["source.fixAll.torchlint"]):
        action, *_ = await actions(client, "cell:a#3", found.range, only)
        fixed = edited(texts["cell:a#3"], action.edit.changes["cell:a#3"])
        assert fixed == "%%time\nx.sum().backward(retain_graph=True)"


def span(line, character, end_line, end_character):
    return types.Range(types.Position(line, character), types.Position(end_line, end_character))


def code_cells(texts):
    cells = [types.NotebookCell(types.NotebookCellKind.Code, uri) for uri in texts]
    return cells, [types.TextDocumentItem(uri, "python", 1, text) for uri, text in texts.items()]


async def test_a_notebook_that_is_typed_in_and_rearranged(client, tmp_path):
    uri, (head, bug, new) = (tmp_path / "a.ipynb").as_uri(), (f"cell:a%20b#{n}" for n in "123")
    texts = {head: HEAD, bug: "s = '\f\u2028🔥'; x.sum().backward()\r\n"}
    cells, items = code_cells(texts)
    document = types.NotebookDocument(uri, "jupyter-notebook", 1, cells)
    client.notebook_document_did_open(types.DidOpenNotebookDocumentParams(document, items))
    assert await published(client, bug) == []

    def change(**cells):
        event = types.NotebookDocumentChangeEvent(cells=types.NotebookDocumentCellChanges(**cells))
        version = types.VersionedNotebookDocumentIdentifier(2, uri)
        client.notebook_document_did_change(types.DidChangeNotebookDocumentParams(version, event))

    def type_in(cell, *edits):
        ranged = [types.TextDocumentContentChangePartial(at, text) for at, text in edits]
        version = types.VersionedTextDocumentIdentifier(2, cell)
        change(text_content=[types.NotebookDocumentCellContentChanges(version, ranged)])

    def splice(start, count, inserted, opening, closing):
        cells, items = code_cells(inserted)
        array = types.NotebookCellArrayChange(start, count, cells)
        closed = [types.TextDocumentIdentifier(each) for each in closing]
        opened = items if opening else []
        change(structure=types.NotebookDocumentCellChangeStructure(array, opened, closed))

    for column, key in enumerate("retain_variables=True", 29):
        type_in(bug, (span(0, column, 0, column), key))
    type_in(bug, (span(1, 0, 1, 0), "n = 1"), (span(0, 0, 0, 0), "# 🔥\r\n"))
    texts[bug] = "# 🔥\r\ns = '\f\u2028🔥'; x.sum().backward(retain_variables=True)\r\nn = 1"
    [found] = await published(client, bug)
    assert found.range.start == types.Position(1, 29)

    splice(1, 0, {new: BUG}, True, [])
    assert len(await published(client, new)) == 1
    splice(1, 2, {bug: texts[bug], new: BUG}, False, [])  # a move
    splice(1, 2, {new: BUG, bug: texts[bug]}, True, [new, bug])  # a move by closing and opening
    assert len(await published(client, bug)) == 1
    for kind in ("source.fixAll", "notebook.source.fixAll"):
        [action] = await actions(client, head, span(0, 0, 0, 0), [kind])
        assert action.kind == f"{kind}.torchlint" and set(action.edit.changes) == {new, bug}
        for cell, text in {new: BUG, bug: texts[bug]}.items():
            fixed = text.replace("retain_variables", "retain_graph")
            assert edited(text, action.edit.changes[cell]) == fixed
    splice(1, 1, {}, False, [new])
    assert await published(client, new) == []


async def test_ranges_in_a_file_and_what_it_cannot_see(client, tmp_path):
    (tmp_path / "model.py").write_text("\ndef (")
    (tmp_path / "requirements.txt").write_text("torch=>2")
    uri = (tmp_path / "a.py").as_uri()
    assert await opened(client, uri, "\f\nimport os\n") == []
    change = types.TextDocumentContentChangePartial(span(1, 7, 1, 99), "model")
    document = types.VersionedTextDocumentIdentifier(2, uri)
    client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))
    [found] = await published(client, uri)
    assert (found.code, found.range) == ("TL001", span(1, 0, 1, 12))
    assert found.related_information[0].location.uri == (tmp_path / "model.py").as_uri()
    [warning] = client.messages
    assert "requirements.txt" in warning.message


async def hovered(client, uri, line, character):
    at = types.HoverParams(types.TextDocumentIdentifier(uri), types.Position(line, character))
    return await client.text_document_hover_async(at)


async def test_a_hover_shows_shape_dtype_and_device_through_a_source_root(client, tmp_path):
    (tmp_path / "torchlint.toml").write_text("src = ['lib']")
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/data.py").write_text(
        "import torch\ndef load():\n    return torch.ones(7, 31, dtype=torch.float64)\n"
    )
    uri = (tmp_path / "a.py").as_uri()
    await opened(client, uri, "from data import load\nbatch = load()\nprint('🔥', batch)\n\n")
    hover = await hovered(client, uri, 2, 12)
    assert hover.range == types.Range(types.Position(2, 12), types.Position(2, 17))
    assert all(fact in hover.contents.value for fact in ("7, 31", "float64", "cpu"))
    assert await hovered(client, uri, 3, 0) is None


MODEL = """\
from torch import nn
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(8, 3)
    def forward(self, x):
        B, T, C = x.shape
        heads = x.view(B, T, 2, C // 2)
        return self.head(x), heads
"""


async def hinted(client, uri):
    whole = types.Range(types.Position(0, 0), types.Position(99, 0))
    asked = types.InlayHintParams(types.TextDocumentIdentifier(uri), whole)
    found = await client.text_document_inlay_hint_async(asked)
    return [(each.position.line, each.position.character, each.label) for each in found]


async def test_hints_and_hovers_use_the_names_in_the_code(client, tmp_path):
    uri = (tmp_path / "net.py").as_uri()
    await opened(client, uri, MODEL)
    assert await hinted(client, uri) == [(7, 13, ": (B, T, 2, C//2)")]
    assert "(B, T, 2, C//2)" in (await hovered(client, uri, 8, 30)).contents.value


async def test_a_script_gives_a_model_its_shapes_and_its_size(client, tmp_path):
    script = "import torch\nfrom net import Net\nmodel = Net()\nmodel(torch.ones(4, 5, 8))\n"
    (tmp_path / "net.py").write_text(MODEL)
    (tmp_path / "train.py").write_text(script)
    net, train = ((tmp_path / each).as_uri() for each in ("net.py", "train.py"))
    await opened(client, net, MODEL)
    assert await hinted(client, net) == [(7, 13, ": (4, 5, 2, 4)")]
    await opened(client, train, script)
    assert (await hovered(client, train, 3, 1)).contents.value.startswith("Net, 27 parameters")


async def test_each_cell_has_its_own_hints(client, tmp_path):
    texts = {"cell:1": "import torch\nx = torch.ones(2, 3)", "cell:2": "'🔥'; y = x.T"}
    cells = [types.NotebookCell(types.NotebookCellKind.Code, uri) for uri in texts]
    items = [types.TextDocumentItem(uri, "python", 1, text) for uri, text in texts.items()]
    document = types.NotebookDocument((tmp_path / "a.ipynb").as_uri(), "jupyter-notebook", 1, cells)
    client.notebook_document_did_open(types.DidOpenNotebookDocumentParams(document, items))
    assert await hinted(client, "cell:1") == [(1, 1, ": (2, 3)")]
    assert await hinted(client, "cell:2") == [(0, 7, ": (3, 2)")]


async def test_what_only_a_script_shows_comes_second_and_then_stays(client, tmp_path):
    model = "import torch\ndef project(x):\n    return x @ torch.ones(3, 2)\n"
    (tmp_path / "net.py").write_text(model)
    (tmp_path / "train.py").write_text("import torch, net\nnet.project(torch.ones(4, 3))\n")
    uri = (tmp_path / "net.py").as_uri()

    def type_in(version, text):
        document = types.VersionedTextDocumentIdentifier(version=version, uri=uri)
        whole = types.TextDocumentContentChangeWholeDocument(text)
        client.text_document_did_change(types.DidChangeTextDocumentParams(document, [whole]))

    assert await opened(client, uri, model) == []
    type_in(2, model.replace("3", "5"))
    assert await published(client, uri) == []
    [found] = await published(client, uri)
    type_in(3, model.replace("3", "6"))
    assert [each.code for each in await published(client, uri)] == [found.code]


async def test_saving_a_notebook_checks_the_files_that_it_runs(client, tmp_path):
    model = "import torch\ndef project(x):\n    return x @ torch.ones(3, 2)\n"
    (tmp_path / "net.py").write_text(model)
    uri, saved = (tmp_path / "net.py").as_uri(), tmp_path / "train.ipynb"
    assert await opened(client, uri, model) == []
    saved.write_text(notebook("import torch, net", "net.project(torch.ones(4, 5))"), "utf-8")
    document = types.NotebookDocumentIdentifier(saved.as_uri())
    client.notebook_document_did_save(types.DidSaveNotebookDocumentParams(document))
    [found] = await published(client, uri)
    assert found.range.start.line == 2
    [registration] = client.registered
    assert {"globPattern": "**/*.ipynb"} in registration.register_options["watchers"]
