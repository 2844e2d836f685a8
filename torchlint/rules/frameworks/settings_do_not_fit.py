from collections.abc import Iterator

from torchlint.facts.frameworks.settings import misfits
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises


@file_rule(
    "TL821",
    "settings-do-not-fit-target",
    Severity.ERROR,
    remedy="make the keys in the settings match the parameters",
    symptom=raises("required .*argument|unexpected keyword argument", "type"),
)
def settings_do_not_fit(trace: Trace) -> Iterator[Finding]:
    """Settings give a class a key that it does not take, or lack one that it needs.

    An optimizer under `_target_` is built at once, before there are parameters, unless it has
    `_partial_: true`.

    Both examples read this file:

    ```yaml
    # optimizer.yaml
    _target_: torch.optim.SGD
    ```

    ## Bad
    ```python
    import hydra
    import torch
    from omegaconf import OmegaConf

    settings = OmegaConf.load("optimizer.yaml")
    optimizer = hydra.utils.instantiate(settings)
    ```

    ## Good
    ```python
    import hydra
    import torch
    from omegaconf import OmegaConf

    settings = OmegaConf.load("optimizer.yaml")
    optimizer = hydra.utils.instantiate(settings, [torch.zeros(2, requires_grad=True)])
    ```
    """
    for event, callee, parameter, is_missing in misfits(trace):
        if is_missing:
            message = f"`{callee}` needs `{parameter}`, which its settings do not give"
            remedy = f"give it `{parameter}`, or add `_partial_: true` to pass that later"
        else:
            message, remedy = (
                f"`{callee}` does not take `{parameter}`, which its settings give",
                None,
            )
        yield Finding(event.node, message, event, remedy=remedy)
