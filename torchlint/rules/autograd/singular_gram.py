from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import Value, as_text
from torchlint.facts.graph import carries_graph
from torchlint.facts.order import during
from torchlint.facts.provenance import KEEPS_VALUES, origin, roots, upstream
from torchlint.facts.trace import MUTATION, Trace, identity
from torchlint.fixes.build import make_fix, replace_expression
from torchlint.fixes.edit import Fix
from torchlint.fixes.imports import spell
from torchlint.rules.autograd.numerics import is_differentiated
from torchlint.rules.autograd.wording import operation, subject, subject_node
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir

_AT_SINGULAR = {
    "det": "its gradient vanishes",
    "logdet": "it is infinite",
    "slogdet": "it is infinite",
    "inverse": "it raises",
    "inv": "it raises",
    "cholesky": "it raises",
}
_TRANSPOSES = frozenset({"t", "T", "mT", "H", "mH", "transpose", "permute", "swapaxes"})
_KEEPS_MATRIX = (KEEPS_VALUES | {"__iter__", "unbind"}) - _TRANSPOSES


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
        product = None if event.speculative else _gram_product(event.receiver)
        if product and is_differentiated(trace, event) and not _is_patched(trace, product, event):
            message = (
                f"{operation(event)} gets {subject(event, 'a matrix')}, a learned Gram matrix with "
                f"no ridge: where that is singular, {_AT_SINGULAR[event.name]}"
            )
            step = Step(product.node, "a matrix is multiplied by its own transpose here")
            if _is_difference(event.receiver):
                remedy = "penalise the matrix's norm instead"
                yield Finding(event.node, message, event, (step,), remedy=remedy)
            else:
                yield Finding(event.node, message, event, (step,), _add_ridge(trace, event))


def _is_patched(trace: Trace, product: Event, use: Event) -> bool:
    """Whether something is written into a view of it, as in `gram.diagonal().add_(noise)`."""
    changed = (each.mutates for each in during(trace.find(MUTATION), product.index, use.index))
    return any(each and each.base and product in map(origin, upstream(each)) for each in changed)


def _is_difference(matrix: Value) -> bool:
    """A matrix that something was subtracted from may be indefinite, and no ridge helps that."""
    made = origin(roots(matrix, _KEEPS_MATRIX)[0])
    return made is not None and made.name == "sub"


def _add_ridge(trace: Trace, event: Event) -> Fix | None:
    written, eye = subject_node(event), spell(trace.module, event.node, "torch.eye")
    if not isinstance(written, ir.Name) or not eye:
        return None
    name = written.name
    ridge = f"{eye.text}({name}.size(-1), dtype={name}.dtype, device={name}.device)"
    edits = replace_expression(trace.module, written, f"{name} + 1e-4 * {ridge}")
    return make_fix("add a ridge", edits, eye.edits, safe=False)


def _gram_product(matrix: Value) -> Event | None:
    """Scaling keeps a matrix singular, and subtracting a constant is no ridge."""
    while len(found := roots(matrix, _KEEPS_MATRIX)) == 1 and (event := origin(found[0])):
        learned = [each for each in event.inputs if carries_graph(each) is not False]
        if event.name in ("matmul", "mm", "bmm"):
            return event if _is_own_transpose(*list(event.args.values())[:2]) else None
        if event.name == "cov" or (event.name == "einsum" and _is_self_product(event)):
            return event
        if event.name in ("mul", "div", "truediv", "sub") and learned:
            matrix = learned[0]
        else:
            break
    return None


def _is_own_transpose(left: Value, right: Value) -> bool:
    for plain, other in ((left, right), (right, left)):
        turned = origin(roots(other, ("contiguous",))[0])
        if turned and turned.name in _TRANSPOSES and identity(turned.receiver) is identity(plain):
            return True
    return False


def _is_self_product(einsum: Event) -> bool:
    operands = {identity(each) for each in einsum.inputs}
    return len(einsum.inputs) == 2 and len(operands) == 1 and bool(as_text(einsum.receiver))
