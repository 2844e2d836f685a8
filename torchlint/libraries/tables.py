"""Fill the library, by importing every table."""

import importlib
import pkgutil
from functools import cache

from torchlint.domain.library import LIBRARY, Library
from torchlint.libraries import frameworks, pytorch, settings, stdlib


@cache
def library() -> Library:
    for package in (stdlib, settings, pytorch, frameworks):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    return LIBRARY
