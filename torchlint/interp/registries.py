"""Dicts that decorators fill. Imports and definitions wait, so a missing key sets them off."""

from torchlint.domain.objects import Class, Function, Wrapped
from torchlint.domain.slots import CONTENT
from torchlint.domain.values import Container, Items, Symbol, Value, as_text, content, entries_of
from torchlint.interp import names
from torchlint.interp.state import Run
from torchlint.syntax import ir

_MAX_FILES = 4


def fill(run: Run, mapping: Container, key: Value) -> None:
    word, entries = as_text(key), entries_of(mapping)
    is_unknown = isinstance(key, Symbol)
    if not (word or is_unknown) or key in entries or mapping.node is None or word in run.registered:
        return
    is_imported = mapping.node.source is not run.module.source and mapping.node.source in run.files
    if not is_imported or not all(
        isinstance(e, (Class, Function, Wrapped)) for e in entries.values()
    ):
        return
    if not word:  # it may name an entry that has not been set off
        if entries and isinstance(mapping.node, ir.DictDisplay) and not mapping.node.pairs:
            run.store.write(mapping, CONTENT, Items(content(mapping).values, exact=False))
        return
    run.registered.add(word)
    start = run.project.package_of(mapping.node.source.path) or run.host.script
    for path in run.project.files_registering(word, start)[:_MAX_FILES]:
        scope = names.scope_of(run, names.module_at(run, path))
        for node in scope.module.body if scope else ():
            if scope and isinstance(node, (ir.Class, ir.Function)) and _may_register(node, word):
                names.forced(scope.slots.get(node.name, key))


def _may_register(node: ir.Class | ir.Function, word: str) -> bool:
    is_named = node.name.lower() == word.lower()
    return any(is_named or word in each.text for each in node.decorators)
