"""Probes that look at what the flagged code is given, and at what it gives."""

import ast
import inspect
import re
from collections.abc import Iterator
from typing import Any

import torch

from ..calls import Call, tensors_in
from ..gpu import on_gpu
from ..sites import Site
from .inspecting import memory_of, shape_of, weights_in
from .probe import Probe


class Uninitialised(Probe):
    """Fresh memory may hold anything, so it is filled with NaN, which is then looked for."""

    undone_by = r"init|reset|_\("

    def prepare(self) -> None:
        self.marked: dict[int, torch.Tensor] = {}

    def left(self, site: Site) -> None:
        value = site.value
        if site is self.flagged and torch.is_tensor(value) and value.is_floating_point():
            self.marked[memory_of(value)] = value
            sizes = [each for key, each in site.operands.items() if isinstance(key, int)]
            is_legacy = re.match(r"[\w.]*(Tensor|new)\(", site.text)
            if "empty" in site.text or (is_legacy and list(value.shape) == sizes):
                value.detach().fill_(torch.nan)

    def after(self, call: Call) -> None:
        if self.is_involved and not self.is_running:
            read = [each for each in call.tensors if memory_of(each) in self.marked]
            made = [each for each in tensors_in(call.result) if memory_of(each) not in self.marked]
            if read and made:
                self.judge(
                    read[0].isnan().any() and made[0].isnan().any(),
                    f"the memory was marked with NaN, and `{call.name}` read it unchanged",
                    "the memory was filled before it was read",
                )


class TakenForSize(Probe):
    about = ("type",)

    def left(self, site: Site) -> None:
        given, made = site.operands.get(0), site.value
        if site is self.flagged and torch.is_tensor(made):
            is_integer = hasattr(given, "__index__") and not getattr(given, "shape", ())
            self.judge(
                is_integer and not torch.is_tensor(given) and made.shape == (given,),
                f"the number {given} gave an uninitialised tensor of shape {shape_of(made)}",
                "the argument was taken for data",
            )


class HiddenAlias(Probe):
    """`.data` of a tensor that autograd tracks."""

    about = ("type",)

    def left(self, site: Site) -> None:
        owner, alias = site.operands.get("receiver"), site.value
        if site is not self.flagged:
            return
        if not (isinstance(owner, torch.Tensor) and site.text.endswith(".data")):
            self.absent("the line does not take `.data` of a tensor")
        elif owner.requires_grad and memory_of(owner) == memory_of(alias):
            self.present("it shares its memory with a tensor that autograd tracks, unseen by it")


class WrongSlot(Probe):
    """The message names the parameter that the argument lands in."""

    def left(self, site: Site) -> None:
        named = re.search(r"sets `(\w+)`", self.message)
        if site is self.own_sites[-1] and named:
            given = [value for key, value in site.operands.items() if isinstance(key, int)]
            bound = inspect.signature(site.operands["callee"]).bind_partial(*given).arguments
            self.judge(
                named[1] in bound and bound[named[1]] is self.flagged.value,
                f"`{named[1]}` got {bound.get(named[1])!r}",
                f"`{named[1]}` did not get the argument",
            )


class Uncalled(Probe):
    def left(self, site: Site) -> None:
        if site is self.flagged:
            self.judge(
                inspect.isroutine(site.value),
                f"`{site.text}` gave the function itself",
                f"`{site.text}` gave a `{type(site.value).__name__}`",
            )


class ResultDropped(Probe):
    trusts_operands = True

    def left(self, site: Site) -> None:
        result = site.value
        subject = next(tensors_in([site.operands.get("receiver"), site.operands.get(0)]), None)
        if site is not self.flagged or subject is None or not torch.is_tensor(result):
            return
        if not isinstance(site.statement, ast.Expr) or re.search(r"\w_\(", site.text):
            self.absent("the result is kept")
        elif difference := _difference(subject, result):
            self.present(
                f"the result, which nothing keeps, differs from the tensor in {difference}"
            )


def _difference(one: torch.Tensor, other: torch.Tensor) -> str | None:
    if on_gpu(one) != on_gpu(other):
        return "its device"
    for attribute in ("shape", "dtype", "requires_grad"):
        if getattr(one, attribute) != getattr(other, attribute):
            return f"its `{attribute}`"
    changed = int((~torch.isclose(one, other, 0, 0, equal_nan=True)).sum())
    return f"{changed} of {one.numel()} values" if changed else None


class DeviceAgainstText(Probe):
    about = ("type",)

    def left(self, site: Site) -> None:
        if site is self.flagged and 1 in site.operands:
            left, right = site.operands[0], site.operands[1]
            self.judge(
                isinstance(left, torch.device) != isinstance(right, torch.device),
                f"it compared {left!r} with {right!r}, which can never be equal",
                f"it compared {left!r} with {right!r}",
            )


class KeysMissed(Probe):
    """`load_state_dict` with `strict=False` reports what it would have raised."""

    about = ("type",)

    def left(self, site: Site) -> None:
        if site in self.own_sites and hasattr(site.value, "missing_keys"):
            missing, unexpected = map(len, site.value)
            self.judge(
                missing and unexpected,
                f"{missing} of the model's keys were not loaded, and {unexpected} were left over",
                "the keys matched",
            )


class StillTrainable(Probe):
    def left(self, site: Site) -> None:
        wanted = site.operands.get("value", site.operands.get(0))
        weights = weights_in(site.operands.get("receiver"))
        if site is self.flagged and weights and isinstance(wanted, bool):
            self.judge(
                any(each.requires_grad != wanted for each in weights),
                f"after the line, `requires_grad` is still {not wanted}",
                f"after the line, `requires_grad` is {wanted}",
            )


class UsedUp(Probe):
    """An iterator of parameters that gives none."""

    about = ("graph",)

    def entered(self, site: Site) -> None:
        if site is self.own_sites[-1]:
            self.touched = 0

    def before(self, call: Call) -> None:
        if self.is_running:
            self.touched += any(isinstance(each, torch.nn.Parameter) for each in call.tensors)

    def left(self, site: Site) -> None:
        if site is self.own_sites[-1]:
            self.judge(
                isinstance(self.flagged.value, Iterator) and not self.touched,
                f"`{self.flagged.text}` gave no parameter",
                f"`{self.flagged.text}` gave parameters",
            )


class NeverBeaten(Probe):
    """A best value that three comparisons have not replaced."""

    about = ("value",)
    watches_tests = True

    def prepare(self) -> None:
        self.start: Any = None
        self.comparisons = 0

    def left(self, site: Site) -> None:
        if site is self.flagged:
            self.start, self.comparisons = self._best(), 0
        elif self.flagged.runs and site is self.sites[-1]:
            self.comparisons += 1
            self._look(self.comparisons - 1, 3)

    def finished(self) -> None:
        self._look(self.comparisons, 2)

    def _best(self) -> Any:
        return self.flagged.evaluate(self.flagged.holders[0])

    def _look(self, comparisons: int, enough: int) -> None:
        name = self.flagged.holders[0]
        if self._best() != self.start:
            self.absent(f"`{name}` was replaced")
        elif comparisons >= enough:
            self.present(f"`{name}` was still {self.start!r} after {comparisons} comparisons")


class ResultUnused(Probe):
    """A statement makes a new callable, and lets go of it."""

    def left(self, site: Site) -> None:
        if site is self.flagged:
            self.judge(
                isinstance(site.statement, ast.Expr) and callable(site.value),
                "the call returned something to call, and the statement dropped it",
                "nothing was dropped",
            )
