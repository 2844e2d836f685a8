from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import Array, Tensor
from torchlint.domain.values import items_of
from torchlint.facts.caller_inputs import always_fails, keeps_type, rests_on_caller
from torchlint.facts.provenance import made_at
from torchlint.facts.trace import Trace
from torchlint.facts.versions.constructors import constructor_name, is_sample, sole_argument
from torchlint.fixes.versions.constructors import modernised
from torchlint.libraries.pytorch.legacy import REFUSED
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir


@rule(
    "TL101",
    "legacy-constructor-refuses",
    Severity.ERROR,
    on=REFUSED,
    remedy="use `torch.as_tensor` or `torch.tensor`, with a `dtype`",
    symptom=raises("TypeError|ValueError|RuntimeError", "type", "dtype"),
)
def legacy_constructor_refuses(event: Event, trace: Trace) -> Iterator[Finding]:
    """A typed constructor such as `FloatTensor` gets something that it refuses.

    These constructors convert lists and arrays only. They raise on a float, on a tensor of another
    dtype or device, on `dtype=` and `requires_grad=`, and on a `device=` of another type.

    ## Bad
    ```python
    import torch

    sample = torch.FloatTensor(torch.ones(3, dtype=torch.float64))
    ```

    ## Good
    ```python
    import torch

    sample = torch.as_tensor(torch.ones(3, dtype=torch.float64), dtype=torch.float32)
    ```
    """
    assert event.fault
    name, what, value = constructor_name(event), event.fault.facts["what"], sole_argument(event)
    written = event.given.get(event.fault.parameter or "")
    subject = f"`{written.text}`" if written else "its argument"
    if what == "keyword":
        is_device = event.fault.parameter == "device"
        problem = (
            f"cannot make a tensor on {subject}"
            if is_device
            else f"takes no `{event.fault.parameter}`"
        )
    elif isinstance(value, Tensor):
        fact = (
            value.dtype if what == "dtype" else f"on {value.device.value}" if value.device else ""
        )
        problem = f"does not convert tensors, and {subject} is {fact}"
    else:
        problem = f"needs a sequence, but {subject} is a single number"
    is_data = what != "keyword" or bool(value and (items_of(value) or isinstance(value, Array)))
    fix = None
    if is_data and (always_fails(trace, event) or is_sample(event)):
        function = "tensor" if "requires_grad" in event.given else "as_tensor"
        fix = modernised(event, trace, function, safe=_is_evident(event, trace))
    steps = tuple(Step(each, "it is made here") for each in made_at(value, event))
    is_on_gpu = isinstance(value, Tensor) and what not in ("dtype", "keyword")
    symptom = raises("TypeError", "device") if is_on_gpu else None
    remedy = _remedy(event, is_data)
    yield Finding(event.node, f"`{name}` {problem}", event, steps, fix, remedy, symptom)


def _remedy(event: Event, is_data: bool) -> str | None:
    if "requires_grad" in event.given:
        function = "tensor" if is_data else "empty"
        return f"use `torch.{function}` with a float `dtype`, which takes `requires_grad`"
    return None if is_data else "use `torch.empty` for sizes and `torch.as_tensor` for data"


def _is_evident(event: Event, trace: Trace) -> bool:
    """Whether the argument is data for every caller, with one dtype to give it."""
    written, value = event.given.get("args"), sole_argument(event)
    if written is None or ("dtype" in event.given and constructor_name(event) != "Tensor"):
        return False
    if isinstance(value, Tensor):
        return is_sample(event) or keeps_type(trace, written)
    if isinstance(written, (ir.Binary, ir.Unary)):
        return False  # `n / 2` and `-1` may well be meant as sizes
    is_list = isinstance(written, (ir.Display, ir.Comprehension))
    return is_list or is_sample(event) or not rests_on_caller(trace, written)
