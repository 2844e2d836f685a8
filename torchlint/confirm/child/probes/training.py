"""Probes of the training loop: optimizers, schedulers, scalers and loaders."""

import ast
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch.optim import Optimizer
from torch.utils.data import DistributedSampler, dataloader

from ..calls import Call, leaves, tensors_in
from ..gpu import on_gpu
from ..ledger import LEDGER
from ..sites import Site
from .inspecting import counted, has_gradient, leaves_of, weights_in
from .probe import Probe

_PATIENCE = 1000  # passes without a step, in a run that does not end


def listen(owner: Any, method: str, listener: Callable[[Any], None]) -> None:
    """Call `listener` with the instance, after each call of a method."""
    original = getattr(owner, method)

    def heard(instance: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(instance, *args, **kwargs)
        listener(instance)
        return result

    setattr(owner, method, heard)


class GradientsCarried(Probe):
    undone_by = r"zero_|\.grad\b"

    def prepare(self) -> None:
        self.stale: dict[Optimizer, list[torch.Tensor]] = {}

    def _forget_the_cleared(self) -> None:
        self.stale = {key: list(filter(has_gradient, each)) for key, each in self.stale.items()}

    def before(self, call: Call) -> None:
        if call.name == "backward":
            self._forget_the_cleared()

    def before_step(self, optimizer: Optimizer) -> None:
        self._forget_the_cleared()
        if self.is_involved and optimizer in self.stale:
            self.judge(
                stale := self.stale[optimizer],
                f"{counted(len(stale), 'parameter')} still held the previous step's gradients",
                "the gradients were cleared between the steps",
            )

    def after_step(self, optimizer: Optimizer) -> None:
        if self.is_involved and (used := list(filter(has_gradient, weights_in(optimizer)))):
            self.stale[optimizer] = used


class GradientsAdded(Probe):
    """A backward pass adds to gradients that the line has used, with or without an optimizer."""

    undone_by = r"zero_|\.grad\b"

    def prepare(self) -> None:
        self.filled: dict[int, torch.Tensor] = {}
        self.runs = 0  # of the line, at the last backward pass

    def before(self, call: Call) -> None:
        if call.name != "backward":
            return
        had_filled = bool(self.filled)
        self.filled = {key: each for key, each in self.filled.items() if has_gradient(each)}
        if not self.is_involved:
            return
        reached = {id(each): each for each in leaves_of(call.args[0])}
        if had_filled and (self.flagged.depth or self.flagged.runs > self.runs):
            self.judge(
                stale := reached.keys() & self.filled.keys(),
                f"`backward` added to the old gradients of {counted(len(stale), 'tensor')}",
                "the gradients were cleared before each backward pass",
            )
        self.filled, self.runs = self.filled | reached, self.flagged.runs


class IdleStep(Probe):
    about = ("graph",)
    undone_by = "backward|requires_grad"

    def before_step(self, optimizer: Optimizer) -> None:
        if self.is_involved and self.has_run:
            self.pending = optimizer

    def after_step(self, optimizer: Optimizer) -> None:
        """Afterwards, because a closure computes its gradients during the step."""
        if self.__dict__.pop("pending", None) is optimizer:
            weights = weights_in(optimizer)
            self.judge(
                not any(map(has_gradient, weights)),
                f"none of the optimizer's {len(weights)} parameters had a gradient at the step",
                "the optimizer stepped on gradients",
            )


class BatchesDropped(Probe):
    """The line clears gradients that no step has used."""

    about = ("graph",)
    undone_by = "step"

    def prepare(self) -> None:
        self.unused: dict[int, torch.Tensor] = {}
        self.cleared: set[int] = set()

    def before(self, call: Call) -> None:
        if call.name == "backward":
            self.unused |= {id(each): each for each in leaves_of(call.args[0])}

    def entered(self, site: Site) -> None:
        if site is self.flagged:
            self.unused = {key: each for key, each in self.unused.items() if has_gradient(each)}

    def left(self, site: Site) -> None:
        if site is self.flagged:
            self.cleared |= {key for key, each in self.unused.items() if not has_gradient(each)}

    def after_step(self, optimizer: Optimizer) -> None:
        held = set(map(id, weights_in(optimizer)))
        if self.has_run and self.is_involved:
            self.judge(
                lost := self.cleared & held,
                f"it cleared gradients of {counted(len(lost), 'parameter')} that no step had used",
                "each gradient that it cleared had been used by a step",
            )
        self.unused = {key: each for key, each in self.unused.items() if key not in held}
        self.cleared -= held


class NeverStepped(Probe):
    """An optimizer whose parameters get gradients, or a scheduler whose optimizer steps."""

    undone_by = "step"

    def prepare(self) -> None:
        self.subject: Any = None
        self.stepped: set[Optimizer] = set()
        self.chances = 0

    def left(self, site: Site) -> None:
        if site is self.flagged:
            for each in (site.operands.get("receiver"), site.value):
                if isinstance(each, Optimizer) or hasattr(each, "last_epoch"):
                    self.subject = each

    def after(self, call: Call) -> None:
        if call.name == "backward" and isinstance(self.subject, Optimizer):
            self.chances += any(map(has_gradient, weights_in(self.subject)))
            self._look(_PATIENCE)

    def after_step(self, optimizer: Optimizer) -> None:
        self.stepped.add(optimizer)
        self.chances += getattr(self.subject, "optimizer", None) is optimizer
        self._look(math.inf)

    def finished(self) -> None:
        self._look(2)

    def _look(self, enough: float) -> None:
        if isinstance(self.subject, Optimizer):
            has_stepped, chance = self.subject in self.stepped, "passes gave it gradients"
        else:
            has_stepped, chance = getattr(self.subject, "last_epoch", 0) > 0, "optimizer steps ran"
        if has_stepped:
            self.absent("it stepped")
        elif self.chances >= enough:
            self.present(f"{self.chances} {chance}, and it never stepped")


class ClipWithoutEffect(Probe):
    about = ("graph",)
    undone_by = "backward"

    def prepare(self) -> None:
        self.spent: set[int] = set()  # parameters that have stepped since the last backward pass
        self.clipped: list[torch.Tensor] = []

    def after(self, call: Call) -> None:
        if call.name == "backward":
            self.spent = set()
        elif call.name == "grad" and self.is_running and len(call.args) == 1:
            self.clipped.append(call.args[0])

    def after_step(self, optimizer: Optimizer) -> None:
        self.spent.update(map(id, weights_in(optimizer)))

    def left(self, site: Site) -> None:
        if site is self.flagged and self.clipped:
            live = list(filter(has_gradient, self.clipped))
            self.clipped = []
            self.judge(
                all(id(each) in self.spent for each in live),
                "the step had used the gradients already" if live else "there was no gradient yet",
                "it clipped gradients that were still to be used",
            )


class StillScaled(Probe):
    undone_by = "scale"

    def prepare(self) -> None:
        self.factor: float | None = None
        scaler = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler
        listen(scaler, "scale", lambda it: self._note(it, it.get_scale()))
        listen(scaler, "unscale_", lambda it: self._note(it, 1))

    def _note(self, scaler: Any, factor: float) -> None:
        self.factor = factor if scaler.is_enabled() else None

    def left(self, site: Site) -> None:
        if site is self.flagged and self.factor:
            self.judge(
                self.factor != 1,
                f"the gradients were still multiplied by {self.factor:g}",
                "the gradients had been unscaled",
            )


class OptimizerRebuilt(Probe):
    def prepare(self) -> None:
        self.trained: dict[frozenset[int], Optimizer] = {}

    def after_step(self, optimizer: Optimizer) -> None:
        self.trained[frozenset(map(id, weights_in(optimizer)))] = optimizer

    def optimizer_made(self, optimizer: Optimizer) -> None:
        weights = frozenset(map(id, weights_in(optimizer)))
        if self.is_running and weights in self.trained:
            self.present(f"a new optimizer took over {len(weights)} parameters that had stepped")

    def finished(self) -> None:
        if self.has_run and self.trained:
            self.absent("no optimizer was made twice for the same parameters")


class NotOptimized(Probe):
    undone_by = "optim|add_param_group"

    def prepare(self) -> None:
        self.optimizers: list[Optimizer] = []

    def optimizer_made(self, optimizer: Optimizer) -> None:
        self.optimizers.append(optimizer)

    def before_step(self, optimizer: Optimizer) -> None:
        if learning := list(filter(has_gradient, weights_in(self.flagged.value))):
            held = set(map(id, weights_in(self.optimizers)))
            self.judge(
                left_out := [each for each in learning if id(each) not in held],
                f"no optimizer holds {counted(len(left_out), 'parameter')} that got a gradient",
                "an optimizer holds its parameters",
            )


class StateLeftBehind(Probe):
    def before_step(self, optimizer: Optimizer) -> None:
        pairs = [
            (weight, each)
            for weight, state in optimizer.state.items()
            for each in tensors_in(state)
            if each.dim()
        ]
        if pairs and self.has_run:
            self.judge(
                any(on_gpu(weight) and not on_gpu(each) for weight, each in pairs),
                "at the step, the parameters were on the GPU and the optimizer's state was not",
                "the optimizer's state was with its parameters",
            )


class SamplesOnGpu(Probe):
    def left(self, site: Site) -> None:
        loader = site.value
        if site in self.own_sites and isinstance(loader, dataloader.DataLoader):
            if loader.pin_memory or loader.num_workers:
                self.experiment = lambda: self._draw(loader.dataset)
            else:
                self.absent("the loader has no workers and pins nothing")

    def _draw(self, dataset: Any) -> None:
        with suppress(Exception):
            if sample := list(tensors_in(next(iter(dataset)))):
                self.judge(
                    any(map(on_gpu, sample)),
                    "the loader's first sample was on the GPU already",
                    "the loader's first sample was on the CPU",
                )


class SnapshotChanges(Probe):
    def prepare(self) -> None:
        self.copies: list[tuple[torch.Tensor, torch.Tensor]] = []

    def before_step(self, optimizer: Optimizer) -> None:
        site = self.own_sites[-1]
        if site.runs and any(map(has_gradient, weights_in(optimizer))):
            kept = weights_in([site.evaluate(each) for each in site.holders])
            self.copies = [(each, each.detach().clone()) for each in kept]

    def after_step(self, optimizer: Optimizer) -> None:
        if self.copies:
            changed = sum(not torch.equal(*pair) for pair in self.copies)
            self.copies = []
            self.judge(
                changed,
                f"the next step changed {counted(changed, 'tensor')} of what was kept",
                "the next step left what was kept as it was",
            )


class SameOrder(Probe):
    undone_by = "set_epoch"

    def prepare(self) -> None:
        self.epochs: dict[Any, int] = {}
        listen(DistributedSampler, "__iter__", self._compare)

    def _compare(self, sampler: Any) -> None:
        is_ours = any(sampler is site.value for site in self.sites)
        if is_ours and sampler.shuffle and sampler in self.epochs:
            self.judge(
                self.epochs[sampler] == sampler.epoch,
                f"two passes over the data were both shuffled as epoch {sampler.epoch}",
                "the sampler was told of each new epoch",
            )
        self.epochs[sampler] = sampler.epoch


class NeedsLoader(Probe):
    """A base: `batches` is the iterator that gave the latest batch."""

    def prepare(self) -> None:
        self.batches: Any = None
        self.earlier: Any = None
        listen(dataloader._BaseDataLoaderIter, "__next__", self._drawn)

    def _drawn(self, batches: Any) -> None:
        self.batches = batches


class EveryBatch(NeedsLoader):
    def left(self, site: Site) -> None:
        if site is not self.flagged or self.batches is None:
            return
        now = self.batches, self.batches._num_yielded
        if self.earlier:
            self.judge(
                now == (self.earlier[0], self.earlier[1] + 1),
                f"it ran after batch {now[1] - 1} of a loader, and again after batch {now[1]}",
                "it did not run on two batches in a row",
            )
        self.earlier = now


class FreshIterator(Probe):
    def prepare(self) -> None:
        self.earlier: Any = None

    def left(self, site: Site) -> None:
        if site is self.flagged and hasattr(site.value, "_num_yielded"):
            earlier, self.earlier = self.earlier, site.value
            if earlier is not None and len(earlier) > 1:
                drawn = f"{earlier._num_yielded} of its {len(earlier)} batches"
                evidence = f"the loader was restarted after {drawn}"
                self.judge(earlier._num_yielded == 1, evidence, evidence)


class DividedBySamples(NeedsLoader):
    def prepare(self) -> None:
        super().prepare()
        self.terms: list[float] = []

    def left(self, site: Site) -> None:
        if site not in self.own_sites:
            self.terms += [float(each) for each in leaves(site.value) if _is_number(each)]
        elif site is self.flagged and self.terms and self._knows_the_batches():
            if isinstance(site.statement, ast.AugAssign) and 1 not in site.operands:
                divisor = float(site.operands["value"])
                total = float(site.evaluate(site.holders[0])) * divisor
            else:
                total, divisor = float(site.operands[0]), float(site.operands[1])
            sums = (sum(self.terms[start:]) for start in range(len(self.terms)))
            is_plain_sum = any(math.isclose(each, total, rel_tol=1e-4) for each in sums)
            batches = len(self.batches) if self.batches else len(self.terms)
            self.terms = []
            if divisor == batches:
                self.absent("the sum was divided by the number of batches")
            elif is_plain_sum and divisor > batches:
                self.present(f"a sum of means over {batches} batches was divided by {divisor:g}")

    def _knows_the_batches(self) -> bool:
        return self.batches is not None or not (LEDGER.cut or LEDGER.stand_ins)


class FractionalEpoch(Probe):
    trusts_operands = True

    def left(self, site: Site) -> None:
        if site is self.flagged:
            epoch = getattr(site.operands.get("receiver"), "last_epoch", None)
            if epoch is not None:
                self.judge(
                    not isinstance(epoch, int),
                    f"the scheduler now takes the epoch to be {float(epoch):.4g}",
                    "the scheduler counts whole epochs",
                )


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) or (torch.is_tensor(value) and value.numel() == 1)
