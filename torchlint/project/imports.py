"""Find the imports of a file that lead to project files which cannot be analysed."""

from collections.abc import Container, Iterator
from pathlib import Path

from torchlint.project.loader import Project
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
