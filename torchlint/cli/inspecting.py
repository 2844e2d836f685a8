"""`--show-values` and `--summary`: show what the model knows, and check nothing."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from torchlint.cli import presenting
from torchlint.engine.inspection import Inspection, distinct, inspect
from torchlint.engine.settings import UsageError
from torchlint.engine.workspace import Workspace
from torchlint.report import sizes
from torchlint.report.text import Palette
from torchlint.syntax import ir
from torchlint.syntax.notebook import from_cells, is_notebook
from torchlint.syntax.reading import from_bytes, from_text, read_bytes
from torchlint.syntax.source import Source, SourceError


def show_sizes(
    files: Sequence[Path], workspace: Workspace, options: Namespace, data: bytes | None
) -> bool:
    """Whether every file could be read."""
    whole, is_whole, added = Inspection(), True, set[ir.Node]()
    written: dict[Path, Source] = {}
    for file in files:
        try:
            source = written[file] = from_bytes(file, read_bytes(file) if data is None else data)
            longer = _with_model(source, options.model)
            found = inspect(longer, workspace.settings_for(file), options.input)
        except SourceError as error:
            presenting.complain(f"{file} was not read: {error}")
            is_whole = False
            continue
        for name in sorted(found.exhausted):
            presenting.complain(f"{file}: the budget for {name} ran out", "warning")
        added.update(each.node for each in found.models if _is_added(each.node, source))
        whole.values += (each for each in found.values if not _is_added(each.target, source))
        whole.models += found.models
    if options.model and is_whole and not added:
        raise UsageError(f"--model: `{options.model}` builds no module in these files")
    values, as_json = distinct(whole.values), options.output_format == "json"
    paint = Palette() if options.output_file else Palette.of(sys.stdout)
    if options.summary and as_json:
        text = sizes.models_as_json(whole.models, added, options.memory)
    elif options.summary:
        text = sizes.models_as_tables(whole.models, added, options.memory, paint)
    elif as_json:
        text = sizes.values_as_json(values)
    else:
        text = sizes.values_beside_source(values, written, paint)
    if options.output_file:
        presenting.write_report(options.output_file, text)
    else:
        presenting.show(text)
    return is_whole


def _is_added(node: ir.Node, source: Source) -> bool:
    """Whether it stands in the line that `_with_model` gave this source."""
    return node.source.path == source.path and node.start >= len(source.text.rstrip("\n"))


def _with_model(source: Source, expression: str | None) -> Source:
    """As if the file ended by building it."""
    if expression is None:
        return source
    line = f"\nmodel = {expression}\n"
    if not is_notebook(source.path):
        return from_text(source.path, source.text.rstrip("\n") + line)
    cells = {each.number: source.text[each.start : each.end] for each in source.cells}
    return from_cells(source.path, cells | {max(cells, default=0) + 1: line})
