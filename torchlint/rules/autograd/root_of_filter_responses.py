from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.autograd.numerics import (
    fixed_filter,
    is_differentiated,
    is_pooled,
    is_square_root,
    squared_terms,
)
from torchlint.facts.provenance import roots
from torchlint.facts.trace import Trace
from torchlint.fixes.numerics import guard_root
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows


@rule(
    "TL253",
    "sqrt-of-filter-responses",
    Severity.WARNING,
    on=("torch.sqrt", "torch.pow"),
    remedy="add an epsilon under the root",
    opt_in=True,
    symptom=shows("nan_gradient"),
)
def root_of_filter_responses(event: Event, trace: Trace) -> Iterator[Finding]:
    """The magnitude of fixed filters' responses, such as Sobel's, is a bare square root.

    An edge filter gives exactly zero wherever an image is flat, and the slope of `sqrt` at zero is
    infinite. One such pixel turns every gradient to NaN.

    The rule is opt-in: the same code is right where it only prepares data, as in a spectrogram.

    ## Bad
    ```python
    import torch
    import torch.nn.functional as F

    image = torch.ones(1, 1, 8, 8, requires_grad=True)
    kernels = torch.tensor([[[[1.0, -1.0], [0.0, 0.0]]], [[[1.0, 0.0], [-1.0, 0.0]]]])
    F.conv2d(image, kernels).pow(2).sum(1).sqrt().mean().backward()
    ```

    ## Good
    ```python
    import torch
    import torch.nn.functional as F

    image = torch.ones(1, 1, 8, 8, requires_grad=True)
    kernels = torch.tensor([[[[1.0, -1.0], [0.0, 0.0]]], [[[1.0, 0.0], [-1.0, 0.0]]]])
    (F.conv2d(image, kernels).pow(2).sum(1) + 1e-12).sqrt().mean().backward()
    ```
    """
    terms = squared_terms(event.receiver) if is_square_root(event) else []
    filters = [fixed_filter(each) for term in terms for each in roots(term)]
    if not filters or not all(filters) or is_pooled(event.receiver):
        return
    if is_differentiated(trace, event):
        message = "this root is zero wherever the filters give zero, and its gradient there is NaN"
        steps = tuple(Step(each.node, "a fixed filter is applied here") for each in filters if each)
        yield Finding(event.node, message, event, steps[:1], guard_root(trace, event))
