from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import Const, number_kind
from torchlint.facts.trace import Trace
from torchlint.fixes.build import insert, make_fix
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.functions import APPLY, WRONG_GRADIENT_COUNT
from torchlint.libraries.pytorch.wrappers import COMPILE
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises_later
from torchlint.syntax import ir


@rule(
    "TL260",
    "wrong-gradient-count",
    Severity.ERROR,
    on=WRONG_GRADIENT_COUNT,
    remedy="return one gradient for each argument of `apply`, with `None` for those that need none",
    symptom=raises_later("incorrect number of gradients"),
)
def wrong_gradient_count(event: Event, trace: Trace) -> Iterator[Finding]:
    """The `backward` of a custom `Function` does not return one gradient for each input.

    Arguments that are not tensors count too, and get `None`.

    ## Bad
    ```python
    import torch

    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, scale):
            ctx.scale = scale
            return x.clone()

        @staticmethod
        def backward(ctx, grad):
            return -ctx.scale * grad
    ```

    ## Good
    ```python
    import torch

    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, scale):
            ctx.scale = scale
            return x.clone()

        @staticmethod
        def backward(ctx, grad):
            return -ctx.scale * grad, None
    ```
    """
    facts = event.fault.facts if event.fault else {}
    definition, returned, expected = facts["backward"], facts["returned"], facts["expected"]
    if any(each.index < event.index for each in trace.find(COMPILE)):
        return  # compiled code does not count them
    returns = [each for each in ir.walk(*definition.body) if isinstance(each, ir.Return)]
    node = returns[0] if len(returns) == 1 else definition
    message = (
        f"`backward` returns {returned} gradient{'s' * (returned != 1)}, "
        f"but `forward` takes {expected} input{'s' * (expected != 1)}"
    )
    fix = _pad(node, returned, expected) if _has_tensors_first(trace, event, returned) else None
    yield Finding(node, message, event, fix=fix)


def _has_tensors_first(trace: Trace, count: Event, returned: int) -> bool:
    """Whether the gradients that it returns can belong to the first arguments of `apply`."""
    calls = (each for each in trace.find(APPLY) if each.index < count.index < each.stop)
    given = [value for each in calls if each.passed for value in each.passed.values()[1:]]
    return not any(isinstance(each, Const) or number_kind(each) for each in given[:returned])


def _pad(node: ir.Node, returned: int, expected: int) -> Fix | None:
    value = node.value if isinstance(node, ir.Return) else None
    if isinstance(value, ir.Display) and len(value.items) == returned > 0:
        value = value.items[-1]
    elif returned != 1 or isinstance(value, ir.Display):
        return None
    if value is None or returned > expected:
        return None
    edits = insert(value, value.end, ", None" * (expected - returned))
    return make_fix("return `None` for the other inputs", edits, safe=False)
