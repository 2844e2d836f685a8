from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import Tensor
from torchlint.facts.compiled import is_in_place
from torchlint.facts.statements import changes_nothing
from torchlint.facts.trace import Trace
from torchlint.fixes.results import can_rebind, is_trained_leaf, keep_compiled, keep_result
from torchlint.libraries.pytorch.compiling import COMPILE
from torchlint.libraries.pytorch.versions.table import lookup
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir

_PURE = frozenset(
    """to cuda cpu float double half long int bool type type_as detach clone contiguous view view_as
    reshape flatten permute transpose t squeeze unsqueeze expand expand_as repeat masked_fill
    masked_scatter scatter scatter_add index_add index_fill index_copy clamp clamp_min
    clamp_max add sub mul div pow abs sqrt exp log neg round sigmoid tanh relu softmax
    log_softmax normalize dropout nan_to_num flip roll triu tril lerp addcmul addcdiv cat
    stack where pad""".split()
)


@file_rule(
    "TL116",
    "result-dropped",
    Severity.WARNING,
    remedy="assign the result",
    symptom=shows("result_dropped", "device"),
)
def result_dropped(trace: Trace) -> Iterator[Finding]:
    """The result of an operation that does not work in place is thrown away.

    `x.to(device)` moves a module, but of a tensor it returns a copy. `masked_fill`, `clamp` and the
    rest leave their input as it was, unless their name ends in an underscore. So does
    `torch.compile`.

    ## Bad
    ```python
    import torch

    scores = torch.randn(4)
    scores.clamp(min=0)
    print(scores)
    ```

    ## Good
    ```python
    import torch

    scores = torch.randn(4)
    scores = scores.clamp(min=0)
    print(scores)
    ```
    """
    for event in trace.find(COMPILE):
        if event.dropped and "model" in event.given and not is_in_place(trace, event):
            message = "the result of `torch.compile` is dropped, so nothing runs compiled"
            yield Finding(
                event.node, message, event, fix=keep_compiled(event), symptom=shows("result_unused")
            )
    for event in trace.events:
        if (
            event.dropped
            and event.name in _PURE
            and changes_nothing(event)
            and isinstance(call := event.node, ir.Call)
        ):
            written = next(iter(event.given.values()), None)
            subject = f"`{written.text}` is not changed" if written else "nothing is changed"
            message = f"the result of `{event.name}` is dropped, and {subject}"
            fix, remedy = keep_result(event, trace), _remedy(event, trace)
            yield Finding(call, message, event, fix=fix, remedy=remedy)


def _remedy(event: Event, trace: Trace) -> str | None:
    """Where a new binding would not reach the tensor that is meant."""
    value = event.receiver
    if not isinstance(value, Tensor) or can_rebind(event, trace):
        return None
    if lookup(f"torch.Tensor.{event.name}_"):
        return f"use `{event.name}_`" + ", under `torch.no_grad()`" * is_trained_leaf(value)
    if is_trained_leaf(value):
        return "convert the module that holds it, or make it so before it requires gradients"
    return "keep the result where later code looks for it: return it, or store it in the container"
