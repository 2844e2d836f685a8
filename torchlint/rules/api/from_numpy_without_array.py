from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import Array, Tensor
from torchlint.domain.values import Container, Value, items_of, number_kind
from torchlint.facts.caller_inputs import rests_on_caller
from torchlint.facts.handlers import is_caught
from torchlint.facts.provenance import is_part_of_a_guess, made_at
from torchlint.facts.trace import Trace
from torchlint.facts.uses import is_tested
from torchlint.fixes import build
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir


@rule(
    "TL106",
    "from-numpy-without-array",
    Severity.ERROR,
    on="torch.from_numpy",
    remedy="use `torch.as_tensor`, which takes scalars, lists and tensors too",
    symptom=raises("expected np.ndarray", "type"),
)
def from_numpy_without_array(event: Event, trace: Trace) -> Iterator[Finding]:
    """`torch.from_numpy` gets something that is not an array.

    One element of a 1-D array is a NumPy scalar, and `from_numpy` raises a `TypeError` on it. It
    also refuses numbers, lists and tensors.

    ## Bad
    ```python
    import numpy as np
    import torch

    label = torch.from_numpy(np.array([3, 1, 2])[0])
    ```

    ## Good
    ```python
    import numpy as np
    import torch

    label = torch.as_tensor(np.array([3, 1, 2])[0])
    ```
    """
    value, call = event.receiver, event.node
    if not (what := _description(value)) or not isinstance(call, ir.Call) or not call.arguments:
        return
    if is_tested(event, value) or is_caught(trace, event, TypeError):
        return
    fix = None
    remedy = _remedy(value)
    if (
        isinstance(call.callee, ir.Attribute)
        and not remedy
        and (trace.torch_version or (1,)) >= (1,)
    ):
        # A caller's array stays on the CPU today, and would follow the default device.
        function = event.region.function
        is_sample = function is not None and function.node.name == "__getitem__"
        is_safe = is_sample or not rests_on_caller(trace, call.arguments[0])
        edits = build.rename_attribute(call.callee, "as_tensor")
        fix = build.make_fix("use `as_tensor`", edits, safe=is_safe)
    message = f"`from_numpy` needs an array, but `{call.arguments[0].text}` is {what}"
    steps = tuple(Step(each, "it is made here") for each in made_at(value, event))
    yield Finding(call, message, event, steps, fix, remedy)


def _description(value: Value) -> str | None:
    if isinstance(value, Array):
        return "a NumPy scalar" if value.is_scalar else None
    if isinstance(value, Tensor):
        return None if is_part_of_a_guess(value) else "a tensor"
    if isinstance(value, Container):
        return f"a {value.kind}"
    return "a number" if number_kind(value) else None


def _remedy(value: Value) -> str | None:
    """For what `as_tensor` refuses too."""
    if not isinstance(value, Container):
        return None
    if (items := items_of(value)) is None:
        return "put its numbers in a list, and pass that to `torch.as_tensor`"
    rows = (each for each in items.values if isinstance(each, Tensor))
    return "join the tensors with `torch.stack`" if any(r.shape.rank != 0 for r in rows) else None
