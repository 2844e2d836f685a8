from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.autograd.numerics import (
    is_known_to_learn,
    is_square_root,
    is_tiny,
    squared_terms,
)
from torchlint.facts.provenance import origin, roots
from torchlint.facts.trace import Trace
from torchlint.fixes.numerics import guard_root
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows


@rule(
    "TL250",
    "eps-outside-sqrt",
    Severity.WARNING,
    on=("torch.add", "torch.clamp", "torch.clamp_min"),
    remedy="add the epsilon under the root, or use `torch.linalg.vector_norm`",
    symptom=shows("nan_gradient"),
)
def eps_outside_sqrt(event: Event, trace: Trace) -> Iterator[Finding]:
    """An epsilon is added after a square root, too late to protect its gradient.

    It shows that the sum of squares can be zero. It saves the division that follows, but the
    slope of `sqrt` at zero is infinite, and the gradients turn to NaN.

    ## Bad
    ```python
    import torch

    x = torch.zeros(4, requires_grad=True)
    (x / (x.pow(2).sum().sqrt() + 1e-8)).sum().backward()
    ```

    ## Good
    ```python
    import torch

    x = torch.zeros(4, requires_grad=True)
    (x / (x.pow(2).sum() + 1e-8).sqrt()).sum().backward()
    ```
    """
    operands = list(event.args.values())[:2]
    for value, eps in (operands, operands[::-1]) if len(operands) == 2 else ():
        root = origin(roots(value)[0]) if is_tiny(eps) else None
        if not root or not is_square_root(root) or not squared_terms(root.receiver):
            continue
        if is_known_to_learn(trace, root):
            message = "the gradient of this square root is NaN at zero: the epsilon comes after it"
            steps = (Step(event.node, "the epsilon is applied here"),)
            yield Finding(root.node, message, root, steps, guard_root(trace, root))
