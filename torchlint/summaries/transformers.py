"""The `Trainer` of Transformers."""

from typing import Any

from torchlint.summaries.primitives import (
    batches,
    epochs,
    hook,
    loss_in,
    overrides,
    place,
    precision,
)


def train(trainer: Any, model: Any, optimizer: Any, loader: Any) -> None:
    place(trainer, model)
    for _ in epochs(trainer):
        for inputs in batches(trainer, loader):
            model.train()
            with precision(trainer):
                if overrides(trainer, "compute_loss"):
                    loss = hook(trainer, "compute_loss", model, inputs)
                else:
                    loss = loss_in(model(**inputs))
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
