"""Shapes in the editor: inlay hints and hovers."""

from contextlib import suppress
from itertools import groupby

from lsprotocol import types

from torchlint.engine.inspection import Inspection, inspect
from torchlint.engine.settings import UsageError
from torchlint.facts.sizes.values import in_words
from torchlint.lsp.answers import settings_of
from torchlint.lsp.snapshot import Snapshot
from torchlint.report.sizes import headline, memory_lines, some_of
from torchlint.syntax.source import SourceError

_MOST_IN_A_HINT = 2


def inspected(snapshot: Snapshot) -> Inspection:
    """Empty for a file that cannot be checked: its findings say why."""
    with suppress(UsageError, SourceError):
        if settings := settings_of(snapshot):
            return inspect(snapshot.source, settings, observes=True)
    return Inspection()


def hints(
    snapshot: Snapshot, found: Inspection, uri: str, within: types.Range
) -> list[types.InlayHint]:
    start, end = (snapshot.offset(uri, each) for each in (within.start, within.end))
    own = (each for each in found.values if each.target.source.path == snapshot.path)
    shown = (each for each in own if each.shape is not None and start <= each.target.end <= end)
    made = []
    for target, group in groupby(shown, key=lambda each: each.target):
        values = list(group)
        shapes = list(dict.fromkeys(in_words(each.shape) for each in values))
        label = " | ".join(shapes[:_MOST_IN_A_HINT] + ["..."] * (len(shapes) > _MOST_IN_A_HINT))
        tooltip = some_of([in_words(each.shape, each.dtype, each.device) for each in values])
        position = snapshot.range(target.start, target.end).end
        made.append(
            types.InlayHint(position, f": {label}", types.InlayHintKind.Type, tooltip=tooltip)
        )
    return made


def hover(
    snapshot: Snapshot, found: Inspection, uri: str, position: types.Position
) -> types.Hover | None:
    node = found.expression_at(snapshot.offset(uri, position))
    if node is None or not found.words[node]:
        return None
    text = some_of(list(dict.fromkeys(found.words[node])))
    if model := found.models_at.get(node):
        text = "\n".join([headline(model), *memory_lines(model)])
    content = types.MarkupContent(types.MarkupKind.PlainText, text)
    return types.Hover(content, snapshot.range(node.start, node.end))
