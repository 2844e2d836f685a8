"""Probes for exceptions and warnings."""

import ast
import re
import warnings
from typing import Any

import torch

from ..calls import Call
from ..sites import Site
from .probe import Failure, Probe, names_a_stand_in, summary

_ENVIRONMENT = (NameError, OSError, SystemExit, MemoryError)


class Raises(Probe):
    is_immediate = True

    def failed(self, failure: Failure) -> None:
        # Without a pattern, an exception from deeper in the user's code might be any other bug.
        is_narrow = any(self.options)
        sites = self.sites if is_narrow else self.own_sites
        if self.matches(failure) and failure.is_at(sites, or_below=is_narrow):
            self.saw(failure)

    def matches(self, failure: Failure) -> bool:
        text, pattern = summary(failure.error, 5000), self.options[0]
        if names_a_stand_in(failure.error) or isinstance(failure.error, _ENVIRONMENT):
            return False
        is_missing = isinstance(failure.error, ModuleNotFoundError) and "'torch." not in text
        return not is_missing and bool(re.search(pattern, text))

    def saw(self, failure: Failure) -> None:
        where = "the line" if failure.is_at([self.flagged]) else failure.where
        self.present(f"{where} raised {failure}")

    def left(self, site: Site) -> None:
        if site is self.own_sites[-1]:
            self.absent("the line ran and raised nothing")


class RaisesLater(Raises):
    is_immediate = False

    def failed(self, failure: Failure) -> None:
        # The flaw of a method may be that nothing calls it.
        is_method = isinstance(self.flagged.statement, ast.FunctionDef)
        is_due = self.has_run or is_method or failure.is_at(self.sites, or_below=True)
        if is_due and failure.places and self.matches(failure):
            self.saw(failure)
        else:
            self.is_disturbed = True

    def prepare(self) -> None:
        self.is_disturbed = self.was_used = False

    def left(self, site: Site) -> None:
        """The exception may come at any time."""

    def after(self, call: Call) -> None:
        self.was_used |= self.has_run and call.name == "backward" and "graph" in self._about

    def module_returned(self, module: torch.nn.Module, inputs: Any, output: Any) -> None:
        self.was_used |= self.has_run and "device" in self._about and module is self.flagged.owner

    @property
    def _about(self) -> list[str]:
        return self.sought["about"]

    def finished(self) -> None:
        """A program that never uses what the line made has put nothing to the test."""
        if self.was_used and not self.is_disturbed:
            self.absent("the line ran, and the program ended without the exception")


class MayRaise(Raises):
    def left(self, site: Site) -> None:
        """Passing once refutes nothing."""


class Warns(Probe):
    """Silence refutes nothing: torch deprecates much in its documentation alone."""

    def entered(self, site: Site) -> None:
        warnings.simplefilter("always")
        torch.set_warn_always(True)

    def warned(self, text: str) -> None:
        if self.is_running and re.search(self.options[0], text):
            self.present(f"the line gave {' '.join(text.split())[:200]}")
