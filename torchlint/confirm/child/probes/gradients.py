"""Probes of autograd: where gradients go, and what graphs keep."""

from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from ..calls import Call, tensors_in
from ..sites import Site
from .inspecting import counted, graph_of, has_gradient, memory_of, shape_of
from .probe import Probe

_TOGGLES = ("requires_grad=", "requires_grad_")
_UNWRAPS = {"item", "tolist", "numpy", "__float__", "__array__"}
_DESCRIBES = {"shape", "size", "dim", "grad", "zeros_like", "ones_like", "new_zeros", "new_ones"}


class ToggledMidGraph(Probe):
    """Parameters whose flag changes after their use, and which then get no gradient."""

    about = ("graph",)
    undone_by = "backward"

    def prepare(self) -> None:
        self.used: set[int] = set()  # since the last backward pass
        self.toggled: list[tuple[torch.Tensor, Any]] = []

    def before(self, call: Call) -> None:
        if call.name in _TOGGLES and self.is_running:
            weight = call.args[0]
            changes = weight.requires_grad != call.argument(1, "requires_grad", True)
            if changes and id(weight) in self.used:
                self.toggled.append((weight, None))
        elif call.name == "backward":
            self.toggled = [(each, _gradient_sum(each)) for each, _ in self.toggled]

    def after(self, call: Call) -> None:
        if call.name == "backward":
            idle = [each for each, earlier in self.toggled if _gradient_sum(each) == earlier]
            if self.has_run:
                self.judge(
                    idle,
                    f"{counted(len(idle), 'parameter')} of the forward pass got no gradient",
                    "no parameter lost its gradient to a change after the forward pass",
                )
            self.prepare()
        elif call.name not in (*_TOGGLES, *_DESCRIBES) and torch.is_tensor(call.result):
            is_recorded = torch.is_grad_enabled()
            self.used.update(id(each) for each in call.tensors if each.is_leaf and is_recorded)


def _gradient_sum(weight: torch.Tensor) -> float:
    return float(weight.grad.abs().sum()) if has_gradient(weight) else 0.0


class GraphCut(Probe):
    """The line drops a tensor's graph, and the loss is computed from what is left."""

    about = ("graph",)

    def prepare(self) -> None:
        self.derived = WeakIdKeyDictionary()  # each tensor made of a cut one, with that one's shape
        self.unwrapped: list[torch.Tensor] = []  # became Python numbers, which cannot be followed
        self.has_cut = False

    def after(self, call: Call) -> None:
        if call.name in _DESCRIBES:
            return
        given, results = call.tensors, list(tensors_in(call.result))
        cut = [each for each in given if each.requires_grad and self.is_running]
        source = next((self.derived[each] for each in given if each in self.derived), None)
        if cut and call.name in _UNWRAPS:
            self.unwrapped += cut
            self.has_cut = True
        elif cut and results and all(_is_cut(each, given) for each in results):
            source, self.has_cut = shape_of(cut[0]), True
        for each in results if source else ():
            self.derived[each] = source

    def before(self, call: Call) -> None:
        is_awaited = self.sites == self.own_sites or self.is_involved
        if call.name != "backward" or not (self.has_run and is_awaited):
            return
        loss = call.tensors[0]
        reached = graph_of([loss])
        lost = [each for each in self.unwrapped if each.grad_fn and each.grad_fn not in reached]
        if loss in self.derived:
            shape = self.derived[loss]
            self.present(f"the loss is made of a tensor of shape {shape} whose graph was dropped")
        elif lost:
            self.present("the line dropped a tensor's graph, and `backward` did not reach it")
        elif not self.has_cut:
            self.absent("the line kept the graph")
        self.unwrapped = []


def _is_cut(result: torch.Tensor, given: list[torch.Tensor]) -> bool:
    """A new leaf may require grad, and still leads nowhere."""
    return result.grad_fn is None and not any(result is each for each in given)


class NoGraph(Probe):
    about = ("graph",)

    def left(self, site: Site) -> None:
        if site is self.flagged and (results := list(tensors_in(site.value))):
            self.judge(
                not any(each.requires_grad for each in results),
                "the result has no graph, so nothing made of it gives a gradient",
                "the result has a graph",
            )


class GraphRecorded(Probe):
    about = ("graph",)
    undone_by = "no_grad|inference_mode|grad_enabled"

    def left(self, site: Site) -> None:
        if site is self.flagged and (results := list(tensors_in(site.value))):
            nodes = counted(len(graph := graph_of(results)), "autograd node")
            self.judge(graph, f"the result keeps {nodes} alive", "the result has no graph")


class SavedTensorChanged(Probe):
    about = ("graph",)

    def prepare(self) -> None:
        self.earlier: torch.Tensor | None = None
        self.changed: dict[int, int] = {}  # memory, and how many nodes autograd had made by then

    def before(self, call: Call) -> None:
        if call.name == "backward" and self.has_run:
            self._search(graph_of(tensors_in(call.args[0])))
        elif self.is_running and call.args and torch.is_tensor(call.args[0]):
            self.earlier = call.args[0].detach().clone()

    def after(self, call: Call) -> None:
        earlier, self.earlier = self.earlier, None
        if earlier is not None and not torch.equal(earlier, call.args[0]):
            self.changed[memory_of(call.args[0])] = torch.autograd._get_sequence_nr()

    def _search(self, nodes: set[Any]) -> None:
        for node in nodes:
            saved = [getattr(node, name) for name in dir(node) if name.startswith("_saved_")]
            for tensor in tensors_in(saved):
                if node._sequence_nr() < self.changed.get(memory_of(tensor), -1):
                    self.present(f"the line changed what {node.name()} saved, and no error came")
        if self.changed:
            self.absent("`backward` did not use what the line changed")
        self.changed = {}


class GraphKept(Probe):
    about = ("graph",)

    def prepare(self) -> None:
        self.sizes: list[int] = []
        self.is_due = False

    def left(self, site: Site) -> None:
        self.is_due |= site is self.flagged

    def entered(self, site: Site) -> None:
        if site is self.flagged:
            self.finished()

    def finished(self) -> None:
        """Look just before the line runs again: by then its whole statement has taken effect."""
        site = self.flagged
        if not self.is_due:
            return
        self.is_due = False
        holders = [site.evaluate(each) for each in site.holders]
        held = [*holders, *(vars(each) for each in holders if _is_plain_object(each))]
        self.sizes.append(len(graph_of(tensors_in(held))))
        if len(self.sizes) > 1 and self.sizes[-1] > self.sizes[-2] > 0:
            self.present(
                f"`{site.holders[0]}` kept {self.sizes[-2]} autograd nodes alive, "
                f"and {self.sizes[-1]} one pass later"
            )
        elif holders and not self.sizes[-1]:
            self.absent("no graph was kept")


def _is_plain_object(value: Any) -> bool:
    return hasattr(value, "__dict__") and not isinstance(value, torch.Tensor)


class NanGradient(Probe):
    """Finite gradients refute nothing, unless the input came close to zero."""

    about = ("value",)

    def after(self, call: Call) -> None:
        result = call.result
        if self.is_running and torch.is_tensor(result) and result.grad_fn and call.tensors:
            self.last = result.grad_fn, float(call.tensors[0].detach().abs().min())

    def left(self, site: Site) -> None:
        if site is not self.flagged or not hasattr(self, "last"):
            return
        node, smallest = self.last

        def check(gradients: Any, _: Any) -> None:
            bad = sum(int((~each.isfinite()).sum()) for each in tensors_in(gradients))
            if bad:
                self.present(f"{node.name()} gave {counted(bad, 'gradient')} of NaN or infinity")
            elif smallest < 1e-5:
                self.absent("the gradient was finite, with an input close to zero")

        node.register_hook(check)


class ZeroGradient(Probe):
    about = ("graph",)

    def left(self, site: Site) -> None:
        if site is self.flagged and (node := getattr(site.value, "grad_fn", None)):

            def check(going_on: Any, arriving: Any) -> None:
                if any(each.any() for each in tensors_in(arriving)):
                    self.judge(
                        not any(each.any() for each in tensors_in(going_on)),
                        f"{node.name()} turned the gradient that reached it into zeros",
                        "the gradient passed through",
                    )

            node.register_hook(check)


class Singular(Probe):
    """A matrix that is regular now may not stay so: that refutes nothing."""

    about = ("value",)

    def before(self, call: Call) -> None:
        if self.is_running and call.name.endswith(("det", "inverse", "inv", "cholesky")):
            matrix = call.tensors[0].detach().float()
            rank, size = int(torch.linalg.matrix_rank(matrix).min()), matrix.shape[-1]
            if rank < size:
                self.present(f"`{call.name}` got a {size} by {size} matrix of rank {rank}")
