from collections.abc import Iterator

from torchlint.domain.events import ASSIGN
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import as_text
from torchlint.facts.modules.instances import as_module, constructions
from torchlint.facts.modules.parameters import is_meant_to_learn, is_trained_by_hand
from torchlint.facts.objects import setting_of
from torchlint.facts.trace import Trace
from torchlint.fixes.registering import wrap_in_parameter
from torchlint.libraries.pytorch.nn.module import MODULE, modules
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows


@file_rule(
    "TL434",
    "tensor-not-parameter",
    Severity.WARNING,
    remedy="wrap it in `nn.Parameter`",
    symptom=shows("unregistered"),
)
def tensor_not_parameter(trace: Trace) -> Iterator[Finding]:
    """A module keeps a tensor that requires grad, but is not a `Parameter`.

    `parameters()` leaves it out, so it gets gradients and the optimizer never updates it.

    ## Bad
    ```python
    import torch
    from torch import nn

    class Scaled(nn.Module):
        def __init__(self):
            super().__init__()
            self.out = nn.Linear(4, 2)
            self.gain = torch.ones(2, requires_grad=True)

    optimizer = torch.optim.SGD(Scaled().parameters(), lr=0.1)
    ```

    ## Good
    ```python
    import torch
    from torch import nn

    class Scaled(nn.Module):
        def __init__(self):
            super().__init__()
            self.out = nn.Linear(4, 2)
            self.gain = nn.Parameter(torch.ones(2))

    optimizer = torch.optim.SGD(Scaled().parameters(), lr=0.1)
    ```
    """
    listed = (as_module(each.receiver) for each in trace.find(f"{MODULE}.parameters"))
    trained = {inner for each in set(listed) if each for inner in modules(each)}
    for built in constructions(trace):
        for event in trace.inside(built.region) if built.module in trained else ():
            if event.op != ASSIGN or event["owner"] is not built.module or event.speculative:
                continue
            value, name = event["value"], as_text(event["name"]) or ""
            now = setting_of(built.module, name)
            if not (isinstance(value, Tensor) and isinstance(now, Tensor)) or now.is_parameter:
                continue
            if is_meant_to_learn(value) and not is_trained_by_hand(trace, built.module, name):
                yield Finding(
                    event.node,
                    f"`{event.node.text}` requires grad but is no `Parameter`, so `parameters()` "
                    "leaves it out",
                    event,
                    fix=wrap_in_parameter(trace, event),
                )
