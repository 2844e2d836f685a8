from collections.abc import Iterator

from torchlint.domain import guards
from torchlint.domain.events import Event
from torchlint.domain.objects import Class
from torchlint.facts.modules.definitions import lacks_forward, may_be_replaced, misspelt_forward
from torchlint.facts.modules.instances import as_module, header
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.nn.module import MODULE_CALL
from torchlint.rules.finding import Finding, Step
from torchlint.rules.modules.wording import module_name
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir


@rule(
    "TL422",
    "missing-forward",
    Severity.ERROR,
    on=MODULE_CALL,
    remedy="define `forward`; to run a list of layers in turn, use `nn.Sequential`",
    symptom=raises("NotImplementedError", "type"),
)
def missing_forward(event: Event, trace: Trace) -> Iterator[Finding]:
    """A module that has no `forward` is called.

    It raises `NotImplementedError`. `ModuleList` and `ModuleDict` have none: they only hold layers.

    ## Bad
    ```python
    import torch
    from torch import nn

    layers = nn.ModuleList([nn.Linear(4, 4), nn.ReLU()])
    print(layers(torch.randn(2, 4)))
    ```

    ## Good
    ```python
    import torch
    from torch import nn

    layers = nn.Sequential(nn.Linear(4, 4), nn.ReLU())
    print(layers(torch.randn(2, 4)))
    ```
    """
    module = as_module(event.receiver)
    if module is None or not lacks_forward(module):
        return
    if not guards.is_free(event.guard) and may_be_replaced(trace, module):
        return
    cls = module.cls
    if isinstance(cls, Class):
        if isinstance(module.node, ir.Class) or misspelt_forward(cls.node):
            return  # an abstract base that calls itself, or TL424's finding
        step = Step(header(cls.node), "the class is defined here")
    else:
        step = Step(module.node, "it is made here")
    name, kind = module_name(trace, module), f"`{module.class_name}`"
    subject = kind if name == kind else f"{name}, a {kind},"
    yield Finding(event.node, f"{subject} is called but has no `forward`", event, (step,))
