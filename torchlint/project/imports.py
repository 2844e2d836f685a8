"""Where the imports of a parsed file lead: to broken files, or to another framework alone."""

import sys
from collections.abc import Container, Iterator, Set
from pathlib import Path

from torchlint.project.loader import MAX_SEARCHED, Project
from torchlint.syntax import ir
from torchlint.syntax.names import names_in


def broken_imports(
    module: ir.Module, project: Project, outside: Container[str]
) -> Iterator[tuple[ir.Node, Path]]:
    """Each file of `project.broken` that the module imports, with the first statement to do so.

    What it imports directly always counts; what those files import, once the analysis has asked
    for it. `outside` has the names of the packages that are never looked for in the project.
    """
    direct = list(_imported(module, project, outside))
    for _, path in direct:
        project.vet(path)
    seen = {module.source.path}
    for statement, first in direct if project.broken else ():
        pending = [first]
        while pending:
            if (path := pending.pop()) in seen:
                continue
            seen.add(path)
            if path in project.broken:
                yield statement, path
            elif path in project.loaded and (inner := project.load(path)):
                pending += [each for _, each in _imported(inner, project, outside)]


def uses_only(others: Set[str], own: str, module: ir.Module, project: Project) -> bool:
    """Whether a file and all that it imports use other frameworks, and none named for `own`."""
    if any(own in each for each in module.packages):
        return False
    importer = module.source.path.absolute()
    direct = [path for _, path in _imported(module, project, sys.stdlib_module_names)]
    outlines = project.outlines_from(direct, importer)
    dotted = {name for each in outlines.values() for name in each.imports}
    packages = module.packages | {each.partition(".")[0] for each in dotted}
    is_whole = len(outlines) < MAX_SEARCHED - 1
    if not is_whole or others.isdisjoint(packages) or any(own in each for each in packages):
        return False
    project.depend_on(outlines, importer)
    return True


def _imported(
    module: ir.Module, project: Project, outside: Container[str]
) -> Iterator[tuple[ir.Node, Path]]:
    """Each import statement, with each file that it runs: its packages' and the module's."""
    importer = module.source.path.absolute()
    for _, alias, statement in names_in(module).imports:
        level, dotted = 0, alias.name
        if isinstance(statement, ir.ImportFrom):
            level, dotted = statement.level, f"{statement.module}.{alias.name}"
        parts = [part for part in dotted.split(".") if part not in ("", "*")]
        if level or parts[0] not in outside:
            yield from ((statement, each) for each in project.along(parts, level, importer))
