from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.autograd.numerics import (
    is_differentiated,
    is_pairwise_difference,
    is_square_root,
    squared_terms,
)
from torchlint.facts.trace import Trace
from torchlint.fixes.numerics import guard_root
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows


@rule(
    "TL252",
    "sqrt-of-self-distance",
    Severity.WARNING,
    on=("torch.sqrt", "torch.pow"),
    remedy="add an epsilon under the root, or use `torch.cdist`",
    opt_in=True,
    symptom=shows("nan_gradient"),
)
def root_of_self_distance(event: Event, trace: Trace) -> Iterator[Finding]:
    """The distances between all pairs of a set are taken with a bare square root.

    Each point's distance to itself is exactly zero, where the slope of `sqrt` is infinite. The
    gradients are NaN from the first step, even if the diagonal is masked afterwards.

    The rule is opt-in: the same code is right where the distances are only looked at.

    ## Bad
    ```python
    import torch

    points = torch.randn(8, 2, requires_grad=True)
    (points[:, None] - points[None]).pow(2).sum(-1).sqrt().mean().backward()
    ```

    ## Good
    ```python
    import torch

    points = torch.randn(8, 2, requires_grad=True)
    torch.cdist(points, points).mean().backward()
    ```
    """
    terms = squared_terms(event.receiver) if is_square_root(event) else []
    if terms and all(map(is_pairwise_difference, terms)) and is_differentiated(trace, event):
        message = "each point's distance to itself is zero, where the gradient of this root is NaN"
        yield Finding(event.node, message, event, fix=guard_root(trace, event))
