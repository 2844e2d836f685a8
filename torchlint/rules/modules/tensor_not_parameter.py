from collections.abc import Iterator

from torchlint.domain.events import ASSIGN
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Class, Instance, as_text
from torchlint.facts.provenance import roots
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.nn.module import MODULE, modules
from torchlint.rules.finding import Finding
from torchlint.rules.modules.instances import as_module, constructions
from torchlint.rules.modules.parameters import wrap_in_parameter
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir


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
            now = built.module.slots.get(name)
            if not (isinstance(value, Tensor) and isinstance(now, Tensor)) or now.is_parameter:
                continue
            if _is_meant_to_learn(value) and not _is_handled(trace, built.module, name):
                yield Finding(
                    event.node,
                    f"`{event.node.text}` requires grad but is no `Parameter`, so `parameters()` "
                    "leaves it out",
                    event,
                    fix=wrap_in_parameter(trace, event),
                )


def _is_meant_to_learn(value: Tensor) -> bool:
    return all(
        isinstance(each, Tensor) and each.requires_grad and each.is_leaf and not each.is_parameter
        for each in roots(value, ("to", "cuda", "float", "double"))
    )


def _is_handled(trace: Trace, module: Instance, name: str) -> bool:
    """Whether it is listed for an optimizer of its own, or someone reads its gradient."""
    classes = (each.node for each in module.lineage if isinstance(each, Class))
    for node in ir.walk(trace.module, *classes):
        match node:
            case ir.Attribute(name="grad" | "data", value=inner) | ir.Pair(value=inner):
                held = [inner]
            case ir.Display(kind="list", items=items):
                held = items
            case _:
                continue
        if any(isinstance(each, ir.Attribute) and each.name == name for each in held):
            return True
    return False
