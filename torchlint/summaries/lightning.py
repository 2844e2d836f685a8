"""Lightning's `Trainer`."""

from typing import Any

import torch

from torchlint.summaries.primitives import (
    batches,
    callbacks,
    epochs,
    hook,
    loss_in,
    modes_of,
    optimization,
    overrides,
    place,
    precision,
    restore,
)


def fit(trainer: Any, model: Any, data: Any, train_loader: Any, val_loader: Any) -> None:
    listeners = callbacks(trainer, model)
    _set_up(trainer, model, data, listeners, "fit")
    optimizer, each_batch, each_epoch = optimization(model, hook(model, "configure_optimizers"))
    _announce(trainer, model, listeners, "on_fit_start")
    train_loader = _loader(model, data, "train_dataloader", train_loader)
    val_loader = _loader(model, data, "val_dataloader", val_loader)
    _announce(trainer, model, listeners, "on_train_start")
    for _ in epochs(trainer):
        _announce(trainer, model, listeners, "on_train_epoch_start")
        for number, batch in enumerate(batches(trainer, train_loader)):
            batch = _transferred(model, data, batch)
            hook(model, "on_train_batch_start", batch, number)
            with precision(trainer):
                result = hook(model, "training_step", batch, number)
            if optimizer is not None and result is not None:
                optimizer.zero_grad()
                loss_in(result).backward()
                hook(model, "on_after_backward")
                optimizer.step()
            for scheduler in each_batch:
                scheduler.step()
            hook(model, "on_train_batch_end", result, batch, number)
        if overrides(model, "validation_step"):
            _evaluate(trainer, model, data, listeners, "validation", val_loader)
        _announce(trainer, model, listeners, "on_train_epoch_end")
        for scheduler in each_epoch:
            scheduler.step()
    _announce(trainer, model, listeners, "on_train_end")
    model.cpu()
    _announce(trainer, model, listeners, "on_fit_end")


def evaluate(trainer: Any, model: Any, data: Any, loader: Any, stage: str) -> None:
    listeners = callbacks(trainer, model)
    _set_up(trainer, model, data, listeners, stage)
    phase, short = ("validation", "val") if stage == "validate" else (stage, stage)
    loader = _loader(model, data, f"{short}_dataloader", loader)
    _evaluate(trainer, model, data, listeners, phase, loader)
    model.cpu()


def _set_up(trainer: Any, model: Any, data: Any, listeners: Any, stage: str) -> None:
    hook(data, "prepare_data")
    hook(model, "prepare_data")
    hook(data, "setup", stage)
    for listener in listeners:
        hook(listener, "setup", trainer, model, stage)
    hook(model, "setup", stage)
    hook(model, "configure_model")
    place(trainer, model)


def _loader(model: Any, data: Any, name: str, given: Any) -> Any:
    if given is not None:
        return given
    return hook(data, name) if overrides(data, name) else hook(model, name)


def _transferred(model: Any, data: Any, batch: Any) -> Any:
    owner = data if overrides(data, "on_after_batch_transfer") else model
    return hook(owner, "on_after_batch_transfer", batch, 0, otherwise=batch)


def _announce(trainer: Any, model: Any, listeners: Any, name: str) -> None:
    for listener in listeners:
        hook(listener, name, trainer, model)
    hook(model, name)


def _evaluate(trainer: Any, model: Any, data: Any, listeners: Any, phase: str, loader: Any) -> None:
    modes = modes_of(model)
    with torch.no_grad():
        model.eval()
        hook(model, f"on_{phase}_model_eval")
        _announce(trainer, model, listeners, f"on_{phase}_start")
        _announce(trainer, model, listeners, f"on_{phase}_epoch_start")
        for number, batch in enumerate(batches(trainer, loader)):
            batch = _transferred(model, data, batch)
            with precision(trainer):
                if phase == "predict" and not overrides(model, "predict_step"):
                    model(batch)
                else:
                    hook(model, f"{phase}_step", batch, number)
        _announce(trainer, model, listeners, f"on_{phase}_epoch_end")
        _announce(trainer, model, listeners, f"on_{phase}_end")
    restore(modes)
    hook(model, f"on_{phase}_model_train")
