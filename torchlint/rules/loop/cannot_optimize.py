from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import Tensor
from torchlint.facts.callers import has_one_caller, is_same_for_all
from torchlint.facts.trace import Trace
from torchlint.fixes.build import append, make_fix, wrap
from torchlint.libraries.pytorch.optim import CANNOT_OPTIMIZE
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL331",
    "cannot-optimize",
    Severity.ERROR,
    on=CANNOT_OPTIMIZE,
    remedy="pass a list of leaf tensors: move or scale a tensor before it requires grad",
    symptom=raises("optimize|parameter|not iterable", "type", "graph", "device"),
)
def cannot_optimize(made: Event, trace: Trace) -> Iterator[Finding]:
    """An optimizer is given a computed tensor, a bare tensor or a module.

    It needs an iterable of leaves. The result of any operation on a tensor that requires grad is
    no leaf, and that includes `.to(device)` when it really moves.

    ## Bad
    ```python
    import torch

    weight = torch.randn(4, requires_grad=True) * 0.01
    optimizer = torch.optim.SGD([weight], lr=0.1)
    ```

    ## Good
    ```python
    import torch

    weight = (torch.randn(4) * 0.01).requires_grad_()
    optimizer = torch.optim.SGD([weight], lr=0.1)
    ```
    """
    facts, written = made.fault.facts if made.fault else {}, made.given.get("params")
    culprit, node = facts["culprit"], written or made.node
    if not facts["whole"]:
        name = trace.name_of(culprit)
        subject = f"`{name}`" if name else "a tensor"
        message = f"{subject} is the result of an operation, and only a leaf can be optimized"
        story = (Step(culprit.origin.node, "it is computed here"),) if culprit.origin else ()
        yield Finding(node, message, made, story)
        return
    is_proven = is_same_for_all(trace, made, written)
    editable = written if is_proven or has_one_caller(trace, made) else None
    if isinstance(culprit, Tensor):
        edits = wrap(editable, "[", "]") if editable and culprit.is_leaf else None
        message = f"`{node.text}` is one tensor, but the optimizer needs a list of them"
        yield Finding(node, message, made, fix=make_fix("put it in a list", edits, safe=is_proven))
    else:
        edits = append(editable, ".parameters()") if editable else None
        message = f"`{node.text}` is a module, but the optimizer needs its parameters"
        fix = make_fix("pass `parameters()`", edits, safe=is_proven)
        yield Finding(node, message, made, fix=fix, remedy="pass the module's `parameters()`")
