from collections.abc import Iterator

from torchlint.domain.events import ASSIGN, Event
from torchlint.domain.tensors import Tensor
from torchlint.facts.modules.instances import as_module
from torchlint.facts.modules.parameters import is_copy, steps_from_parameter
from torchlint.facts.trace import Trace
from torchlint.fixes.registering import convert_the_data
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows


@rule(
    "TL433",
    "parameter-lost",
    Severity.WARNING,
    on=ASSIGN,
    remedy="do it to the data, inside `nn.Parameter(...)`, or move the whole module later",
    symptom=shows("unregistered", "device"),
)
def parameter_lost(event: Event, trace: Trace) -> Iterator[Finding]:
    """A `Parameter` is moved, cast or computed with before the module gets it.

    The result is a plain tensor, which the module does not register, train or save. With
    `.to(device)` the code works on a CPU, where nothing is copied, and stops learning on a GPU.

    ## Bad
    ```python
    import torch
    from torch import nn

    class Scale(nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = nn.Parameter(torch.ones(4)).cuda()
    ```

    ## Good
    ```python
    import torch
    from torch import nn

    class Scale(nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = nn.Parameter(torch.ones(4).cuda())
    ```
    """
    value = event["value"]
    if not isinstance(value, Tensor) or value.is_parameter or not as_module(event["owner"]):
        return
    steps = steps_from_parameter(trace, value)
    if steps and any(map(is_copy, steps)):
        when = " on a GPU" if all(each.name in ("to", "cuda") for each in steps) else ""
        yield Finding(
            event.node,
            f"`{event.node.text}` is a plain tensor{when} after `{steps[0].name}`, "
            "so it is not trained or saved",
            event,
            fix=convert_the_data(steps),
        )
