"""Findings about code that could not be checked: a file, a cell, or a file that is imported."""

import sys
from collections.abc import Iterator
from dataclasses import replace

from torchlint.engine.catalog import diagnose
from torchlint.engine.diagnostic import SYNTAX_ERROR, UNREADABLE, Diagnostic, Location, Related
from torchlint.libraries.tables import library
from torchlint.project.imports import broken_imports
from torchlint.project.loader import Project
from torchlint.syntax import ir
from torchlint.syntax.source import InvalidSyntax, Source, SourceError


def not_checked(source: Source, error: SourceError) -> tuple[Diagnostic, int]:
    location = Location.of(source, error.offset, error.offset)
    if isinstance(error, InvalidSyntax):
        return diagnose(SYNTAX_ERROR, f"syntax error: {error}", location), error.offset
    return diagnose(UNREADABLE, f"not checked: {error}", location), error.offset


def imports_not_checked(module: ir.Module, project: Project) -> Iterator[tuple[Diagnostic, int]]:
    outside = {*library().packages, *sys.stdlib_module_names}
    for statement, path in broken_imports(module, project, outside):
        source, error = project.broken[path]
        own, _ = not_checked(source, error)
        cause = f"syntax error on line {own.location.line}: " * (own.code == SYNTAX_ERROR)
        name = "/".join(path.parts[-2:]) if path.stem == "__init__" else path.name
        found = replace(
            own,
            message=f"the imported `{name}` is not checked: {cause}{error}",
            location=Location.of(module.source, statement.start, statement.end),
            related=(Related(own.location, str(error)),),
            remedy=f"mend `{name}`; until then nothing is known of what comes from it",
        )
        yield found, statement.start
