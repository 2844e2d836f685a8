"""Spell a library's name at a place in a file, and import it if the file has not."""

import re
import sys
from collections import defaultdict
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from torchlint.fixes.build import (
    Edits,
    delete_statement,
    insert_after,
    insert_before,
    make_fix,
    splice,
)
from torchlint.fixes.edit import Fix
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors, block_in
from torchlint.syntax.names import USUAL_NAMES, Imported, Names, Scope, names_in

# Submodules that importing their package does not load.
_IMPORTED_APART = (
    "collections.abc",
    "torch.utils.checkpoint",
    "torch.utils.model_zoo",
    "torch.utils.tensorboard",
)
READ_ANY_VARIABLE = frozenset({"eval", "exec", "globals", "locals", "vars"})
_INERT = (ir.Function, ir.Import, ir.ImportFrom)


class Spelling(NamedTuple):
    text: str
    edits: Edits  # the import, or nothing; pass it to `make_fix`


def spell(module: ir.Module, place: ir.Node, dotted: str) -> Spelling | None:
    """The shortest way to write `dotted`, such as `torch.nn.functional.relu`, at `place`.

    None if the names that it needs mean something else there.
    """
    names = names_in(module)
    scope = names.scope_at(place)
    root = dotted.partition(".")[0]
    needed = next((each for each in _IMPORTED_APART if _is_under(dotted, each)), root)
    options = [
        name + dotted.removeprefix(meaning)
        for name, meaning, loaded in _usable_names(names, scope, place, root)
        if _is_under(dotted, meaning) and _is_under(loaded, needed)
    ]
    if options:
        return Spelling(min(options, key=lambda text: (text.count("."), len(text), text)), ())
    owner, _, name = dotted.rpartition(".")
    # A name that the file uses and never binds comes from a star import, and must keep its meaning.
    is_free = scope.owner(root) is None and not (names.star_imports and root in module.mentions)
    if is_free or (names.meaning(scope, root) == root and not _is_hidden(names, root, place)):
        text, statement = dotted, f"import {needed}"
    elif owner and name not in module.mentions and scope.owner(name) is None:
        text, statement = name, f"from {owner} import {name}"
    else:
        return None
    edits = _add_import(module, place, statement, root)
    return Spelling(text, edits) if edits else None


def is_unused(module: ir.Module, imported: Imported) -> bool:
    """Whether nothing reads an imported name, not even a quoted annotation or `__all__`."""
    names, name = names_in(module), imported.name
    if name == "*" or module.source.path.name == "__init__.py":
        return False
    is_read = names.is_read(names.scope_at(imported.statement), name)
    return not is_read and not re.search(rf"""["']{name}["'.\[]""", module.source.text)


def remove_unused_import(module: ir.Module, imported: Imported, *, is_broken: bool) -> Fix | None:
    """Safe if the import raises, or if no other file can get the name from this one."""
    if not is_unused(module, imported):
        return None
    alias, aliases = imported.alias, imported.statement.aliases
    index = aliases.index(alias)
    if len(aliases) == 1:
        edits = delete_statement(module, imported.statement)
    else:
        # Rewrite the whole list, so that two removals from it cannot be made at once.
        first, last = aliases[0].start, aliases[-1].end
        is_last = index + 1 == len(aliases)
        start = aliases[index - 1].end if is_last else alias.start
        end = alias.end if is_last else aliases[index + 1].start
        text = module.source.text
        edits = splice(alias, first, last, text[first:start] + text[end:last])
    return make_fix("remove the import", edits, safe=is_broken or _is_private(module, imported))


def _is_private(module: ir.Module, imported: Imported) -> bool:
    """A script can be imported like any module. A notebook cannot, but its magics read names."""
    if module.mentions & READ_ANY_VARIABLE:
        return False
    home = names_in(module).scope_at(imported.statement).owner(imported.name)
    if home and isinstance(home.node, ir.Function):
        return True
    path = module.source.path
    is_importable = path.suffix != ".ipynb" and path.stem.isidentifier() and path.stem != "__main__"
    word = re.compile(rf"\b{imported.name}\b")
    is_named_once = len(word.findall(module.source.text)) == len(
        word.findall(imported.statement.text)
    )
    return not is_importable and is_named_once


def _is_under(dotted: str, package: str) -> bool:
    return f"{dotted}.".startswith(f"{package}.")


def _usable_names(
    names: Names, scope: Scope, place: ir.Node, package: str
) -> list[tuple[str, str, str]]:
    """Each name that is sure to be bound at `place`, its meaning, and the module it loaded."""
    usable = [
        (name, meaning, meaning)
        for name, meaning in USUAL_NAMES.items()
        if name in names.module.mentions and not scope.owner(name) and names.meaning(scope, name)
    ]
    for (name, meaning, loaded), alike in _imports_of(names, package).items():
        is_meant = names.meaning(scope, name) == meaning and not _is_hidden(names, name, place)
        if is_meant and any(_has_run(names, each, name, place) for each in alike):
            usable.append((name, meaning, loaded))
    return usable


@lru_cache(maxsize=4)
def _imports_of(names: Names, package: str) -> dict[tuple[str, str, str], list[Imported]]:
    """By name, meaning and loaded module: the cells of a notebook may all import the same."""
    found = defaultdict(list)
    for each in sorted(names.imports, key=lambda each: each.statement.start):
        if _is_under(each.dotted, package):
            loaded = each.alias.name if isinstance(each.statement, ir.Import) else each.dotted
            found[each.name, each.dotted, loaded].append(each)
    return found


def _is_hidden(names: Names, name: str, place: ir.Node) -> bool:
    """A function's own import hides that of the file, even before it has run."""
    home = names.scope_at(place).owner(name)
    if home is None or not isinstance(home.node, ir.Function):
        return False
    own = (each for each in home.bindings[name] if isinstance(each, Imported))
    return not any(_has_run(names, each, name, place) for each in own)


def _has_run(names: Names, imported: Imported, name: str, place: ir.Node) -> bool:
    """Whether the import comes before `place` in a block around it, or the code there needs it."""
    statement, around = imported.statement, [place, *ancestors(names.module, place)]
    is_needed = any(isinstance(each, ir.Name) and each.name == name for each in ir.walk(place))
    if statement.end > place.start:  # a function may be called before a later import runs
        before = (each for each in names.module.body if each.end <= statement.start)
        runs_first = statement in names.module.body and all(
            isinstance(each, _INERT) for each in before
        )
        return (is_needed or runs_first) and any(
            isinstance(each, ir.Function) for each in around[1:]
        )
    if is_needed:
        return True
    blocks = (block_in(parent, child) for child, parent in pairwise(around))
    return any(statement in block for block in blocks if block)


def _add_import(module: ir.Module, place: ir.Node, statement: str, package: str) -> Edits | None:
    """Beside the imports of the same package, since code above them may prepare for it."""
    if (kin := _first_import(module, package)) and kin.end <= place.start:
        return insert_before(module, kin, statement)
    code = (each for each in module.body if not _belongs_on_top(module, each))
    anchor = next(code)
    if package in sys.stdlib_module_names or not _package_of(anchor) or anchor.end > place.start:
        return insert_before(module, anchor, statement)
    for each in code:
        if not _package_of(each) or each.end > place.start:
            break
        anchor = each
    return insert_after(module, anchor, statement)


@lru_cache(maxsize=4)
def _first_import(module: ir.Module, package: str) -> ir.Node | None:
    return next((each for each in module.body if _package_of(each) == package), None)


def _package_of(statement: ir.Node) -> str | None:
    if isinstance(statement, ir.Import):
        return statement.aliases[0].name.partition(".")[0]
    if isinstance(statement, ir.ImportFrom):
        return "." if statement.level else statement.module.partition(".")[0]
    return None


def _belongs_on_top(module: ir.Module, statement: ir.Node) -> bool:
    match statement:
        case ir.Expression(value=ir.Literal(value=str())):
            return statement is module.body[0]
    return _package_of(statement) == "__future__"
