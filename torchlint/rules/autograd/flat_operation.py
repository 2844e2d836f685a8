from collections.abc import Iterator

from torchlint.domain.values import Value
from torchlint.facts.graph import carries_graph, graph_of, is_opaque, outputs_of
from torchlint.facts.provenance import origin, upstream
from torchlint.facts.trace import Trace
from torchlint.rules.autograd.terms import is_data, terms_of
from torchlint.rules.autograd.updates import backward_passes
from torchlint.rules.autograd.wording import operation
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows

_FLAT = tuple(f"torch.{name}" for name in ("round", "floor", "ceil", "trunc", "sign"))


@file_rule(
    "TL214",
    "loss-through-flat-operation",
    Severity.WARNING,
    remedy="compute the loss before this operation `f`, or use `x + (f(x) - x).detach()`",
    symptom=shows("zero_gradient"),
)
def flat_operation(trace: Trace) -> Iterator[Finding]:
    """A term of the loss depends on the model only through `round`, `sign` or the like.

    These keep the graph, so `backward` runs, but their slope is zero everywhere. So is every
    gradient behind them.

    ## Bad
    ```python
    import torch

    predicted = torch.nn.Linear(4, 1)(torch.randn(8, 4)).sigmoid().round()
    (predicted - 1).pow(2).mean().backward()
    ```

    ## Good
    ```python
    import torch

    predicted = torch.nn.Linear(4, 1)(torch.randn(8, 4)).sigmoid()
    (predicted - 1).pow(2).mean().backward()
    ```
    """
    for backward in backward_passes(trace) if trace.find(*_FLAT) else ():
        terms = [term for each in outputs_of(backward) for term in terms_of(each)]
        for term in terms:
            live = [v for v in upstream(term, _has_slope) if carries_graph(v) is not False]
            flat = [made for v in live if (made := origin(v)) and made.op in _FLAT]
            if flat and not any(map(_may_learn, live)) and not flat[0].speculative:
                behind = graph_of(flat[0].receiver)
                is_trained = behind.leaves or any(map(is_opaque, behind.events))
                if is_trained and flat[0].receiver not in terms:
                    message = f"{operation(flat[0])} has no slope, so the loss gives zero gradients"
                    steps = (Step(backward.node, "all of this term's gradient passes through it"),)
                    yield Finding(flat[0].node, message, flat[0], steps)


def _has_slope(value: Value) -> bool:
    made = origin(value)
    return carries_graph(value) is not False and not (made and made.op in _FLAT)


def _may_learn(value: Value) -> bool:
    made = origin(value)
    if made is None:
        return not is_data(value) and not getattr(value, "merged", ())
    return bool(getattr(value, "is_leaf", False)) or is_opaque(made)
