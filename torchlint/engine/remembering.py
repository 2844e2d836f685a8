"""Analyse a run once: it is remembered in memory and in the cache, until what it read changes."""

import json
from collections import OrderedDict
from dataclasses import asdict, replace
from typing import NamedTuple

from torchlint.engine.analysis import project_for
from torchlint.engine.examination import Examination, Placed, examined
from torchlint.engine.outcome import Notice
from torchlint.engine.settings import Launch, Settings
from torchlint.engine.stored import Digests, diagnostics_from, plain, seen_from
from torchlint.project.consulted import stamp_of
from torchlint.project.graph import import_graph
from torchlint.project.shelf import Shelf
from torchlint.syntax import ir

_MOST_REMEMBERED = 256
_LISTS = ("found", "problems", "elsewhere")


class _Remembered(NamedTuple):
    script: str  # its text
    edits: dict[str, str]  # the unsaved text that it has read, by path
    examination: Examination


_remembered: OrderedDict[str, _Remembered] = OrderedDict()


def forget_runs() -> None:
    """After any change on disk. Only those to the files that a run has read are noticed."""
    _remembered.clear()
    import_graph.cache_clear()


def examination_of(
    module: ir.Module,
    launch: Launch,
    settings: Settings,
    codes: frozenset[str],
    unsaved: ir.Module | None = None,
) -> Examination:
    """`unsaved` stands in for a file that the run imports."""
    common = replace(settings, selections=(), dormant=(), baseline=(), launches=())
    name, text = f"{launch}{common}{sorted(codes)}", f"{module.source.cells}{module.source.text}"
    shelf = Shelf(settings.cache, "runs") if settings.cache else None
    known = _remembered.pop(name, None)
    if known is None or not _holds(known, text, unsaved):
        stored = shelf.get(name, text) if shelf else None
        known = _loaded(stored, text) if stored else None
    if known is None or _edits_read(known.examination, unsaved) != known.edits:
        project = project_for(launch, settings)
        project.unsaved = {unsaved.source.path: unsaved} if unsaved else {}
        made = examined(module, launch, settings, codes, project)
        if made.failures:
            return made
        known = _Remembered(text, _edits_read(made, unsaved), made)
        if shelf and not known.edits:
            shelf.put(name, text, _dumped(made))
    _remembered[name] = known
    if len(_remembered) > _MOST_REMEMBERED:
        _remembered.popitem(last=False)
    return known.examination


def _edits_read(run: Examination, unsaved: ir.Module | None) -> dict[str, str]:
    is_read = unsaved is not None and str(unsaved.source.path) in run.stamps
    return {str(unsaved.source.path): unsaved.source.text} if unsaved and is_read else {}


def _holds(known: _Remembered, script: str, unsaved: ir.Module | None) -> bool:
    run = known.examination
    return (known.script, known.edits) == (script, _edits_read(run, unsaved)) and all(
        stamp_of(path) == stamp for path, stamp in run.stamps.items()
    )


def _dumped(run: Examination) -> bytes:
    lists: dict[str, list[Placed]] = {name: getattr(run, name) for name in _LISTS}
    stored = {
        name: [plain([each.diagnostic for each in placed]), [each.offset for each in placed]]
        for name, placed in lists.items()
    }
    notices = [asdict(each) for each in run.notices]
    rest = {"seen": asdict(run.seen), "consulted": run.consulted, "read": list(run.stamps)}
    return json.dumps({**stored, **rest, "notices": notices}).encode()


def _loaded(body: bytes, script: str) -> _Remembered | None:
    stored = json.loads(body)
    stamps = {path: stamp_of(path) for path in stored["read"]}
    if not Digests().hold(stored["consulted"]):
        return None
    run = Examination(seen=seen_from(stored["seen"]), consulted=stored["consulted"], stamps=stamps)
    run.notices = [Notice(**each) for each in stored["notices"]]
    for name in _LISTS:
        diagnostics, offsets = stored[name]
        setattr(run, name, list(map(Placed, diagnostics_from(diagnostics), offsets)))
    return _Remembered(script, {}, run)
