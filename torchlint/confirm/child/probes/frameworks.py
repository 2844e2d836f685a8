"""Probes of loops that a trainer runs."""

from typing import Any

from torch.optim import Optimizer

from ..sites import Site
from .inspecting import has_gradient, weights_in
from .probe import Probe

_ENOUGH_STEPS = 4


class NoGradients(Probe):
    """The optimizer steps after the line has been defined or run, and finds no gradient."""

    about = ("graph",)

    def after_step(self, optimizer: Optimizer) -> None:
        weights = weights_in(optimizer)
        self.judge(
            not any(map(has_gradient, weights)),
            f"none of the optimizer's {len(weights)} parameters had a gradient at the step",
            "the optimizer stepped on gradients",
        )


class ScheduleLags(Probe):
    """The scheduler that the line makes falls behind its optimizer."""

    def prepare(self) -> None:
        self.scheduler: Any = None
        self.steps = 0

    def left(self, site: Site) -> None:
        if site is self.flagged and hasattr(site.value, "last_epoch"):
            self.scheduler = site.value

    def after_step(self, optimizer: Optimizer) -> None:
        self.steps += getattr(self.scheduler, "optimizer", None) is optimizer
        if self.steps == _ENOUGH_STEPS:
            count = self.scheduler.last_epoch
            self.judge(
                count < self.steps - 1,
                f"after {self.steps} steps of its optimizer, the scheduler had made {count}",
                "the scheduler stepped with its optimizer",
            )
