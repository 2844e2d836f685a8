"""Probes of jobs with several ranks. Each runs in every rank, and they share a board."""

import re
import time
import zlib
from typing import Any, ClassVar

import torch
from torch.optim import Optimizer

from ..board import BOARD
from ..calls import Call, tensors_in
from ..plan import STEP
from ..sites import Site
from .inspecting import counted, graph_of, weights_in
from .probe import Failure, Probe

_END_SECONDS = 15  # for the other ranks to end, too
_MOST_SAMPLES = 200
_HEAD_START_SECONDS = 1


class _OnBoard(Probe):
    @property
    def key(self) -> str:
        return f"{type(self).__name__} {self.flagged.number}"

    def share(self, value: Any) -> None:
        if BOARD.rank is not None:
            BOARD.write(**{self.key: value})

    def shared(self) -> list[Any]:
        return [each.get(self.key) for each in BOARD.pages()]


class RanksWait(_OnBoard):
    """Once a rank has come to the line, all stand still, each in another place."""

    def prepare(self) -> None:
        self.was_reached = False

    def entered(self, site: Site) -> None:
        if site is self.flagged and not self.was_reached:
            self.was_reached = True
            self.share(True)

    def hung(self, places: str) -> None:
        if any(self.shared()):
            self.present(f"the job hangs: {places}")

    def failed(self, failure: Failure) -> None:
        """Gloo notices that a rank has ended, where NCCL would go on waiting."""
        is_left_alone = re.search("closed by peer|reset by peer", str(failure.error))
        if is_left_alone and failure.places and any(self.shared()):
            time.sleep(_HEAD_START_SECONDS)
            if ended := [each["rank"] for each in BOARD.pages() if each.get("has_ended")]:
                self.present(
                    f"rank {BOARD.rank} was waiting at {failure.where} when rank {ended[0]} ended"
                )

    def finished(self) -> None:
        if BOARD.end(_END_SECONDS):
            self.absent("all ranks came to their end")


class _Compared(_OnBoard):
    """Each rank notes a series, and the ranks' series are compared as far as all have got."""

    clear: ClassVar[str]

    def prepare(self) -> None:
        self.series: list[Any] = []

    def note(self, value: Any) -> None:
        if len(self.series) < _MOST_SAMPLES:
            self.series.append(value)
            self.share(self.series)
            self.compare(self._rows())

    def _rows(self) -> list[tuple[Any, ...]]:
        return list(zip(*(each or [] for each in self.shared()), strict=False))

    def compare(self, rows: list[tuple[Any, ...]]) -> None: ...

    def finished(self) -> None:
        if BOARD.end(_END_SECONDS) and (rows := self._rows()):
            self.compare(rows)
            self.absent(self.clear)


class WeightsDiffer(_Compared):
    about, clear = ("graph",), "the ranks kept the same weights"

    def after_step(self, optimizer: Optimizer) -> None:
        if self.has_run:
            self.note(sum(float(each.detach().double().sum()) for each in weights_in(optimizer)))

    def compare(self, rows: list[tuple[Any, ...]]) -> None:
        for count, (first, second, *_) in enumerate(rows, 1):
            if abs(first - second) > 1e-6 * max(abs(first), 1):
                sums = f"{first:.6g} on rank 0 and to {second:.6g} on rank 1"
                self.present(f"after {counted(count, 'step')} the weights add up to {sums}")


class RatesDiffer(_Compared):
    about, clear = ("value",), "the ranks kept the same learning rate"

    def after_step(self, optimizer: Optimizer) -> None:
        self.note([float(group["lr"]) for group in optimizer.param_groups])

    def compare(self, rows: list[tuple[Any, ...]]) -> None:
        for count, (first, second, *_) in enumerate(rows, 1):
            if first != second:
                self.present(
                    f"at step {count} the rate is {first[0]:g} on rank 0, and {second[0]:g} "
                    "on rank 1"
                )


class SameBatches(_Compared):
    clear = "the ranks got different batches"

    def module_called(self, module: torch.nn.Module, inputs: tuple[Any, ...]) -> None:
        if "DataParallel" in type(module).__name__ and self.has_run and torch.is_grad_enabled():
            numbers = [each.flatten()[:4096].tolist() for each in tensors_in(inputs)]
            if numbers:
                self.note(zlib.crc32(repr(numbers).encode()))

    def compare(self, rows: list[tuple[Any, ...]]) -> None:
        if len(rows) > 1 and all(len(set(each)) == 1 for each in rows):
            self.present(f"the first {len(rows)} batches were the same on every rank")


class ReadTooEarly(_OnBoard):
    """The writer is held up for a moment, as a slow disk would do."""

    def prepare(self) -> None:
        self.writes = False

    def entered(self, site: Site) -> None:
        if site.place["role"] == STEP and not self.writes:
            self.writes = True
            time.sleep(_HEAD_START_SECONDS)
        elif site is self.flagged and not self.writes and BOARD.rank:
            self.judge(
                not any(self.shared()),
                f"rank {BOARD.rank} came to read the file before rank 0 had written it",
                "the file was written before another rank read it",
            )

    def left(self, site: Site) -> None:
        if site.place["role"] == STEP:
            self.share(True)


class GatherCuts(Probe):
    about = ("graph",)

    def prepare(self) -> None:
        self.own: torch.Tensor | None = None

    def left(self, site: Site) -> None:
        given = site.operands.get(1) if site is self.flagged else None
        if isinstance(given, torch.Tensor) and given.grad_fn:
            self.own = given

    def before(self, call: Call) -> None:
        if call.name == "backward" and self.own is not None:
            self.judge(
                self.own.grad_fn not in graph_of(call.tensors),
                "the backward pass did not reach the tensor that this rank gave",
                "the backward pass reached the rank's own tensor",
            )
            self.own = None


class SwitchIgnored(Probe):
    def prepare(self) -> None:
        self.wrapper: Any = None
        self.synced = True

    def module_called(self, module: torch.nn.Module, inputs: tuple[Any, ...]) -> None:
        if isinstance(module, torch.nn.parallel.DistributedDataParallel):
            self.wrapper, self.synced = module, module.require_backward_grad_sync

    def before(self, call: Call) -> None:
        if call.name == "backward" and self.wrapper is not None and self.has_run:
            wanted = bool(self.wrapper.require_backward_grad_sync)
            effect = "left the gradients apart" if wanted else "averaged the gradients"
            self.judge(
                wanted != bool(self.synced),
                f"syncing was {'on' if wanted else 'off'}, and the backward pass {effect}",
                "each backward pass synced as it was told",
            )
