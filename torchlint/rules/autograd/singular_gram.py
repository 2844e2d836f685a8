from collections.abc import Iterator

from torchlint.facts.autograd.gram import gram_product, is_difference, is_patched
from torchlint.facts.autograd.numerics import is_known_to_learn
from torchlint.facts.trace import Trace
from torchlint.fixes.numerics import add_ridge
from torchlint.rules.autograd.wording import operation, subject
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows

_AT_SINGULAR = {
    "det": "its gradient vanishes",
    "logdet": "it is infinite",
    "slogdet": "it is infinite",
    "inverse": "it raises",
    "inv": "it raises",
    "cholesky": "it raises",
}


@file_rule(
    "TL205",
    "singular-gram-matrix",
    Severity.WARNING,
    remedy="add a ridge (`+ 1e-4 * torch.eye(n)`), or penalise the matrix's norm instead",
    symptom=shows("singular"),
)
def singular_gram(trace: Trace) -> Iterator[Finding]:
    """A learned Gram matrix goes into `det`, `logdet`, `inverse` or `cholesky` with no ridge.

    `A @ A.T` is singular as soon as two rows of `A` line up, and `A @ A.T - I` as soon as one is
    orthonormal to the rest, which is where such a penalty leads. There `det` has a zero gradient,
    `logdet` is infinite, and `inverse` and `cholesky` raise.

    ## Bad
    ```python
    import torch

    features = torch.nn.Linear(4, 6)(torch.randn(8, 4))
    loss = -torch.logdet(features @ features.T)
    loss.backward()
    ```

    ## Good
    ```python
    import torch

    features = torch.nn.Linear(4, 6)(torch.randn(8, 4))
    loss = -torch.logdet(features @ features.T + 1e-4 * torch.eye(8))
    loss.backward()
    ```
    """
    names = [f"torch.{prefix}{name}" for name in _AT_SINGULAR for prefix in ("", "linalg.")]
    for event in trace.find(*names):
        product = None if event.speculative else gram_product(event.receiver)
        if product and is_known_to_learn(trace, event) and not is_patched(trace, product, event):
            message = (
                f"{operation(event)} gets {subject(event, 'a matrix')}, a learned Gram matrix with "
                f"no ridge: where that is singular, {_AT_SINGULAR[event.name]}"
            )
            step = Step(product.node, "a matrix is multiplied by its own transpose here")
            if is_difference(event.receiver):
                remedy = "penalise the matrix's norm instead"
                yield Finding(event.node, message, event, (step,), remedy=remedy)
            else:
                yield Finding(event.node, message, event, (step,), add_ridge(trace, event))
