"""Probes of what goes into losses and activations."""

import torch

from ..calls import Call
from .inspecting import shape_of
from .probe import Probe

_TAKES_LOGITS = ("cross_entropy", "binary_cross_entropy_with_logits", "multilabel_soft_margin_loss")
_TAKES_LOGARITHMS = ("nll_loss", "kl_div", "ctc_loss")
_SOFTMAXES = ("softmax", "log_softmax")
_REMEMBERED = 8


def _sums_to_one(values: torch.Tensor, *dims: int) -> bool:
    sums = (values.detach().float().sum(dim if values.dim() > 1 else 0) for dim in dims)
    return any(bool(((each - 1).abs() < 1e-2).all()) for each in sums)


def _dim(call: Call) -> int:
    dim, rank = call.argument(1, "dim"), call.tensors[0].dim()
    return int(rank not in (0, 1, 3)) if dim is None else int(dim % max(rank, 1))


class SquashedTwice(Probe):
    """A loss or an activation that expects logits gets probabilities."""

    about = ("graph",)
    trusts_operands = True

    def prepare(self) -> None:
        self.sigmoids: list[torch.Tensor] = []
        self.verdict: tuple[object, str] | None = None

    def after(self, call: Call) -> None:
        if self.is_running and call.name in (*_TAKES_LOGITS, *_SOFTMAXES, "sigmoid"):
            self.verdict = self._examine(call.name, call.tensors[0].detach())
        elif self.is_running and torch.is_tensor(call.result):
            self.verdict = None
        if call.name in ("sigmoid", "sigmoid_"):
            self.sigmoids = [*self.sigmoids[-_REMEMBERED:], call.result.detach()]

    def _examine(self, name: str, given: torch.Tensor) -> tuple[object, str] | None:
        is_binary = name not in ("cross_entropy", *_SOFTMAXES)  # these undo a log-softmax
        if is_binary and given.numel() > 1 and _sums_to_one(given.exp(), 1, -1):
            return True, f"`{name}` got log-probabilities"
        if given.min() < 0 or given.max() > 1:
            return False, f"`{name}` got values outside 0 to 1"
        if given.dim() and given.numel() > 1 and _sums_to_one(given, 1, -1):
            return True, f"each row of the {shape_of(given)} input of `{name}` sums to 1"
        if any(bool(torch.isin(given.cpu(), each.cpu()).all()) for each in self.sigmoids):
            spread = f"{float(given.min()):.2f} to {float(given.max()):.2f}"
            return True, f"`{name}` got the output of a sigmoid, from {spread}"
        return None

    def left(self, site: object) -> None:
        """The last such call is the flagged one. The others computed its arguments."""
        if site is self.own_sites[-1] and self.verdict:
            self.judge(self.verdict[0], self.verdict[1], self.verdict[1])
            self.verdict = None


class NotLogProbabilities(Probe):
    about = ("graph",)

    def before(self, call: Call) -> None:
        if self.is_running and call.name in _TAKES_LOGARITHMS:
            is_plain_target = call.name == "kl_div" and not call.kwargs.get("log_target")
            if is_plain_target and call.tensors[1].min() < 0:
                self.present("the target of `kl_div` holds negative values, not probabilities")
            elif call.name == "kl_div":
                target = call.tensors[1] if is_plain_target else call.tensors[1].exp()
                if not _sums_to_one(target, 1, -1):
                    self.present("the probabilities in the target of `kl_div` do not sum to 1")
            chances = call.tensors[0].detach().exp()
            total = float(chances.sum(-1).flatten()[0])
            self.judge(
                not _sums_to_one(chances, 1, -1),
                f"the exponentials of a row given to `{call.name}` sum to {total:.3g}, not 1",
                f"`{call.name}` got log-probabilities",
            )


class SoftmaxOverBatch(Probe):
    def after(self, call: Call) -> None:
        if self.is_running and call.name in _SOFTMAXES and call.result.dim() > 1:
            chances = call.result.detach()
            chances = chances.exp() if call.name == "log_softmax" else chances
            if _dim(call) == 0 and not _sums_to_one(chances, 1, -1):
                total = float(chances[0].sum(-1).flatten()[0])
                self.present(f"the probabilities of one sample sum to {total:.3g}, not 1")
            elif chances.dim() == 2:
                self.absent("the probabilities of each sample sum to 1")
        elif self.is_involved and call.name == "nll_loss" and call.tensors[0].dim() > 2:
            self.judge(
                not _sums_to_one(call.tensors[0].exp(), 1),
                "the probabilities of the classes that `nll_loss` reads do not sum to 1",
                "the probabilities of the classes sum to 1",
            )


class SingleClass(Probe):
    def before(self, call: Call) -> None:
        if self.is_running and call.name in (*_SOFTMAXES, "cross_entropy"):
            scores = call.tensors[0]
            dim = _dim(call) if call.name in _SOFTMAXES else min(1, scores.dim() - 1)
            self.judge(
                scores.shape[dim] == 1,
                f"`{call.name}` ran over dimension {dim} of {shape_of(scores)}",
                f"`{call.name}` ran over {scores.shape[dim]} classes",
            )


class SameMemory(Probe):
    def before(self, call: Call) -> None:
        if self.is_running and call.name.endswith("loss") and len(call.tensors) > 1:
            given, target = call.tensors[:2]
            self.judge(
                given.data_ptr() == target.data_ptr(),
                f"both operands of `{call.name}` lay in the same memory",
                f"the operands of `{call.name}` were two tensors",
            )


class PredictionAsTarget(Probe):
    about = ("graph",)

    def before(self, call: Call) -> None:
        is_loss = call.name.endswith(("loss", "entropy", "logits", "kl_div"))
        if self.is_running and is_loss and len(call.tensors) > 1:
            given, target = call.tensors[:2]
            if given.requires_grad or target.requires_grad:
                self.judge(
                    not given.requires_grad,
                    f"only the target of `{call.name}` came from the model",
                    f"the input of `{call.name}` came from the model",
                )
