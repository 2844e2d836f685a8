"""The steps that summaries are made of. The model has a row for each, in place of this code."""

import contextlib
import os
from collections.abc import Iterable
from typing import Any


def hook(owner: Any, name: str, *arguments: Any, otherwise: Any = None) -> Any:
    """Call a method if the user's class has it."""
    return getattr(owner, name)(*arguments) if overrides(owner, name) else otherwise


def overrides(owner: Any, name: str) -> bool:
    classes = (each for each in type(owner).__mro__ if name in vars(each))
    return any(not each.__module__.startswith(("lightning", "transformers")) for each in classes)


def epochs(trainer: Any) -> Iterable[int]:
    return range(trainer.max_epochs)


def batches(trainer: Any, loader: Any) -> Iterable[Any]:
    """The batches of a loader, on the trainer's device."""
    return list(loader)


def place(trainer: Any, model: Any) -> None:
    """Give a model the trainer's device and precision."""


def precision(trainer: Any) -> Any:
    """The context that a step runs in."""
    return contextlib.nullcontext()


def callbacks(trainer: Any, model: Any) -> list[Any]:
    """The user's own. One that is not known may do anything to the model."""
    return list(trainer.callbacks)


def modes_of(model: Any) -> Any:
    return [(each, each.training) for each in model.modules()]


def restore(modes: Any) -> None:
    for module, mode in modes:
        module.training = mode


def optimization(model: Any, configured: Any) -> tuple[Any, Any, Any]:
    """The one optimizer, and the schedulers that step with each batch and with each epoch."""
    return configured, [], []


def loss_in(result: Any) -> Any:
    return result["loss"] if isinstance(result, dict) else result


def is_first_rank() -> bool:
    return os.getenv("RANK", "0") == "0"
