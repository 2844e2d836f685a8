from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import Tensor
from torchlint.facts.callers import has_one_caller, is_same_for_all
from torchlint.facts.provenance import KEEPS_VALUES, origin, subject_node
from torchlint.facts.trace import Trace
from torchlint.fixes.build import make_fix, operand, replace
from torchlint.rules.autograd.wording import subject
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL242",
    "deepcopy-of-non-leaf",
    Severity.ERROR,
    on="copy.deepcopy",
    remedy="copy it with `detach().clone()`",
    symptom=raises("support the deepcopy protocol", "graph"),
)
def copy_of_non_leaf(event: Event, trace: Trace) -> Iterator[Finding]:
    """`copy.deepcopy` is given a tensor that has a graph behind it.

    A graph cannot be copied, so only leaves support `deepcopy`.

    ## Bad
    ```python
    import copy

    import torch

    best = copy.deepcopy(torch.nn.Linear(4, 1)(torch.randn(8, 4)))
    ```

    ## Good
    ```python
    import torch

    best = torch.nn.Linear(4, 1)(torch.randn(8, 4)).detach().clone()
    ```
    """
    tensor, written = event.receiver, subject_node(event)
    if isinstance(tensor, Tensor) and tensor.requires_grad and tensor.is_leaf is False:
        edits = replace(event.node, f"{operand(written)}.detach().clone()") if written else None
        message = f"{subject(event)} has a graph behind it, which `deepcopy` cannot copy"
        made = origin(tensor)  # a conversion that changes nothing gives the leaf itself
        is_computed = made is not None and made.name not in KEEPS_VALUES
        is_proven = is_computed and is_same_for_all(trace, event, written)
        fix = make_fix("detach and clone", edits, safe=is_proven)
        is_shared = not is_proven and not has_one_caller(trace, event)
        yield Finding(event.node, message, event, fix=None if is_shared else fix)
