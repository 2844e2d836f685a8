"""Questions that several probes ask of tensors, graphs and objects."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch

from ..calls import leaves, tensors_in


def graph_of(tensors: Iterable[torch.Tensor]) -> set[Any]:
    """The autograd nodes that some tensors keep alive."""
    found, pending = set(), [each.grad_fn for each in tensors]
    while pending:
        node = pending.pop()
        if node is not None and node not in found:
            found.add(node)
            pending += (following for following, _ in node.next_functions)
    return found


def leaves_of(loss: Any) -> list[torch.Tensor]:
    """The tensors to which a backward pass from here gives gradients."""
    return [each.variable for each in graph_of(tensors_in(loss)) if hasattr(each, "variable")]


def weights_in(value: Any) -> list[torch.Tensor]:
    """The tensors in a value, and the parameters of the modules and optimizers in it."""

    def each_weight() -> Iterator[torch.Tensor]:
        for each in leaves(value):
            if isinstance(each, torch.nn.Module):
                yield from each.parameters()
            elif isinstance(each, torch.optim.Optimizer):
                yield from (weight for group in each.param_groups for weight in group["params"])
            elif isinstance(each, torch.Tensor):
                yield each

    return list({id(each): each for each in each_weight()}.values())


def has_gradient(weight: torch.Tensor) -> bool:
    gradient = weight.grad
    return gradient is not None and (gradient.is_sparse or bool(gradient.any()))


def memory_of(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage().data_ptr())


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def shape_of(tensor: torch.Tensor) -> str:
    return str(tuple(tensor.shape))
