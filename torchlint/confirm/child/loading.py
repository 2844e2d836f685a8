"""Get instrumented code into the import system. This module needs no torch."""

import os
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import CodeType


def intercept_imports(
    is_wanted: Callable[[str], bool], compiled: Callable[[str], CodeType]
) -> None:
    """Have some files compiled with their probes, past any cached bytecode."""
    plain = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        path = os.path.realpath(loader.path)
        return compiled(path) if is_wanted(path) else plain(loader, fullname)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]
