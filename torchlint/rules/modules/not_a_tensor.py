from collections.abc import Iterator

from torchlint.domain import guards
from torchlint.domain.objects import Instance
from torchlint.domain.tensors import Array
from torchlint.domain.values import NONE, Const, Container, Symbol, Value, as_text
from torchlint.facts.modules.classes import is_given_data
from torchlint.facts.modules.definitions import silent_function
from torchlint.facts.modules.misplaced import (
    Misplaced,
    indexed_like_tensors,
    is_plain_argument,
    refused_values,
)
from torchlint.facts.objects import setting_of
from torchlint.facts.provenance import made_at
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.operands import MAPPING
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir


@file_rule(
    "TL402",
    "not-a-tensor",
    Severity.ERROR,
    remedy="convert it: `torch.stack` for a list of tensors, `torch.as_tensor` for other data",
    symptom=raises("TypeError|AttributeError", "type"),
)
def not_a_tensor(trace: Trace) -> Iterator[Finding]:
    """A list, a NumPy array, a number, a module or `None` is used where a tensor is needed.

    Layers, losses and most of torch's functions convert nothing. Their errors often hide the cause:
    a NumPy target in a loss gives "'int' object is not callable". The models of Transformers and
    torchvision's segmentation models return a mapping, of which a loss needs one entry.

    ## Bad
    ```python
    import numpy as np
    from torch import nn

    print(nn.Linear(4, 2)(np.ones((3, 4), dtype=np.float32)))
    ```

    ## Good
    ```python
    import numpy as np
    import torch
    from torch import nn

    print(nn.Linear(4, 2)(torch.from_numpy(np.ones((3, 4), dtype=np.float32))))
    ```
    """
    for use in (*refused_values(trace), *indexed_like_tensors(trace)):
        if (what := _described(use.value)) and _is_certain(trace, use):
            name = quoted(use.node, "")
            message = (
                f"{use.need}, but {name} is {what}" if name else f"{use.need}, but gets {what}"
            )
            steps = tuple(_step(each) for each in made_at(use.value, use.event))
            yield Finding(use.event.node, message, use.event, steps, remedy=_remedy(use.value))


def _remedy(value: Value) -> str | None:
    if isinstance(value, Instance):
        return "call the module, and pass its output"
    if isinstance(value, Symbol) or (isinstance(value, Container) and value.kind == "dict"):
        return "pass the entry that holds the tensor"
    if value != NONE:
        return None
    return "return the result there" if silent_function(value) else "give it a tensor first"


def _step(node: ir.Node) -> Step:
    is_function = isinstance(node, ir.Function)
    return Step(node, "this function returns nothing" if is_function else "it is made here")


def _described(value: Value) -> str | None:
    match value:
        case Array():
            return "a NumPy scalar" if value.is_scalar else "a NumPy array"
        case Container():
            return f"a {value.kind}" if value.kind != "iterator" else None
        case Instance():
            return f"the module `{value.class_name}` itself"
        case Symbol(kind=None):
            return as_text(setting_of(value, MAPPING))
        case Const(None):
            return "`None`"
        case Const(int() | float()):
            return "a Python number"
    return None


def _is_certain(trace: Trace, use: Misplaced) -> bool:
    value = use.value
    if isinstance(value, Instance):
        return not is_given_data(trace, value)  # reported at the constructor
    if value == NONE and (function := silent_function(value)):
        return function.name != "forward"  # reported at the definition
    if isinstance(value, Const):
        # A start value or a default: the conditions on the way may imply that it was replaced.
        return guards.is_free(use.event.guard) and is_plain_argument(trace, use)
    return True
