from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.domain.values import as_text
from torchlint.facts.objects import setting_of
from torchlint.facts.trace import Trace
from torchlint.facts.training.metrics import is_accuracy, is_loss
from torchlint.libraries.pytorch.schedulers import PLATEAU_STEP
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule


@rule(
    "TL323",
    "plateau-wrong-mode",
    Severity.WARNING,
    on=PLATEAU_STEP,
    remedy='use `mode="max"` for an accuracy and `mode="min"` for a loss',
)
def plateau_wrong_mode(step: Event, trace: Trace) -> Iterator[Finding]:
    """`ReduceLROnPlateau` waits for an accuracy to fall, or for a loss to rise.

    Its default mode is `"min"`. In the wrong mode it takes progress for a plateau, and cuts the
    learning rate while the model is still improving.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)
    hits = model(torch.randn(8, 4)).argmax(1) == torch.randint(2, (8,))
    scheduler.step(hits.float().mean().item())
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, mode="max")
    hits = model(torch.randn(8, 4)).argmax(1) == torch.randint(2, (8,))
    scheduler.step(hits.float().mean().item())
    ```
    """
    scheduler, written = step.receiver, step.given.get("metrics")
    if not isinstance(scheduler, Instance) or written is None:
        return
    mode = as_text(setting_of(scheduler, "mode"))
    if mode == "min" and is_accuracy(step["metrics"]):
        message = f"`{written.text}` is an accuracy, but the scheduler waits for it to fall"
    elif mode == "max" and is_loss(trace, step["metrics"]):
        message = f"`{written.text}` is a loss, but the scheduler waits for it to rise"
    else:
        return
    yield Finding(step.node, message, step, (Step(scheduler.node, f'its mode is "{mode}"'),))
