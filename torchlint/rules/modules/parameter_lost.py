from collections.abc import Iterator

from torchlint.domain.events import ASSIGN, Event
from torchlint.domain.tensors import Tensor
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.rules.finding import Finding
from torchlint.rules.modules.instances import as_module
from torchlint.rules.modules.parameters import is_copy
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir

_PARAMETER = "torch.nn.Parameter"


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
    steps = _steps_from_parameter(trace, value)
    if steps and any(map(is_copy, steps)):
        when = " on a GPU" if all(each.name in ("to", "cuda") for each in steps) else ""
        yield Finding(
            event.node,
            f"`{event.node.text}` is a plain tensor{when} after `{steps[0].name}`, "
            "so it is not trained or saved",
            event,
            fix=_move_inside(steps),
        )


def _steps_from_parameter(trace: Trace, value: Tensor) -> list[Event]:
    """The operations since a trainable `Parameter` that no module ever held, first to last."""
    steps: list[Event] = []
    while (made := origin(value)) and made.op != _PARAMETER and len(steps) < 4:
        operands = [each for each in made.inputs if isinstance(each, Tensor)]
        if made.layer or not operands or made.name in ("detach", "data"):
            return []
        steps.insert(0, made)
        value = next((each for each in operands if each.is_parameter), operands[0])
    if not (made and made.op == _PARAMETER and value.requires_grad):
        return []
    is_held = any(not isinstance(each.node, ir.Name) for each in trace.assignments(value))
    return [] if is_held else steps


def _move_inside(steps: list[Event]) -> Fix | None:
    """`nn.Parameter(data).to(device)` becomes `nn.Parameter(data.to(device))`."""
    made = origin(steps[0].receiver)
    whole, data = steps[-1].node, made.given.get("data") if made else None
    if not (made and data) or whole.start != made.node.start or not isinstance(whole, ir.Call):
        return None
    suffix = whole.source.text[made.node.end : whole.end]
    if not suffix.startswith("."):
        return None
    removal = build.splice(whole, made.node.end, whole.end, "")
    return build.make_fix("do it to the data", build.append(data, suffix), removal, safe=False)
