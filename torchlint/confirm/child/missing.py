"""Stand-ins for the world around a snippet: packages, options, samples."""

import argparse
import sys
import traceback
from collections.abc import Container
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import torch
from torch.utils.data._utils import collate

from .ledger import LEDGER
from .standins import Unknown, by_name


class _Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        value = Unknown(f"{self.__name__}.{name}", package=self.__name__.partition(".")[0])
        return self.__dict__.setdefault(name, value)


class MissingPackages:
    """The last finder. It answers for the names in `wanted`, and for what lies below them."""

    def __init__(self) -> None:
        self.wanted: set[str] = set()

    def supplies(self, error: BaseException) -> bool:
        """A whole package may be missing. A part of one that is there, as of torch, may not."""
        name = error.name if isinstance(error, ModuleNotFoundError) else None
        if not name or "." in name or name in self.wanted:
            return False
        self.wanted.add(name)
        return True

    def stands_in_for(self, module: str) -> bool:
        return module.partition(".")[0] in self.wanted

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        parent = sys.modules.get(name.rpartition(".")[0])
        if name in self.wanted or isinstance(parent, _Package):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Package(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """It has no code."""


def supply_options(chosen: dict[str, Any], files: Container[str]) -> None:
    """Parse an empty command line, with the options that lead to the finding."""
    parse = argparse.ArgumentParser.parse_known_args

    def parse_known_args(parser: Any, args: Any = None, namespace: Any = None) -> Any:
        callers = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1)))
        is_own = next(each for each in callers if each != argparse.__file__) in files  # not Hydra's
        needed = [each for each in parser._actions if each.required or (each.choices and is_own)]
        for each in (*needed, *parser._mutually_exclusive_groups):
            each.required = False
        options, rest = parse(parser, args, namespace)
        for action in needed:
            if getattr(options, action.dest, False) is None:
                LEDGER.note(f"the argument `{action.dest}`")
                setattr(options, action.dest, _argument(action))
        for name, value in chosen.items():
            if getattr(options, name, value) != value:
                LEDGER.note(f"the option {name}={value!r}", is_faithful=True)
                setattr(options, name, value)
        return options, rest

    argparse.ArgumentParser.parse_known_args = parse_known_args  # type: ignore[method-assign,assignment]


def _argument(action: argparse.Action) -> Any:
    if action.choices:
        return next(iter(action.choices))
    value = by_name(action.dest, Unknown(action.dest))
    if action.type in (int, float):
        value = action.type(value)
    elif isinstance(value, Unknown):
        value = "stand-in"
    return [value] if action.nargs in ("+", "*") else value


def doubt_autocast() -> None:
    """Without CUDA, its autocast does not cast as it would."""
    construct = torch.autocast.__init__

    def noted(context: Any, device_type: str, *args: Any, **kwargs: Any) -> None:
        if device_type == "cuda" and kwargs.get("enabled", True):
            LEDGER.guess("CUDA's autocast", "dtype")
        construct(context, device_type, *args, **kwargs)

    torch.autocast.__init__ = noted


def collate_stand_ins() -> None:
    collate.default_collate_fn_map[Unknown] = lambda batch, **_: batch[0]._part()
