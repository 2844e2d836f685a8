from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.compiled import may_be_compiled
from torchlint.facts.trace import Trace
from torchlint.fixes.graphs import has_tensors_first, pad_gradients
from torchlint.libraries.pytorch.functions import WRONG_GRADIENT_COUNT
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
    if may_be_compiled(trace, event):
        return  # compiled code does not count them
    returns = [each for each in ir.walk(*definition.body) if isinstance(each, ir.Return)]
    node = returns[0] if len(returns) == 1 else definition
    message = (
        f"`backward` returns {returned} gradient{'s' * (returned != 1)}, "
        f"but `forward` takes {expected} input{'s' * (expected != 1)}"
    )
    fix = (
        pad_gradients(node, returned, expected)
        if has_tensors_first(trace, event, returned)
        else None
    )
    yield Finding(node, message, event, fix=fix)
