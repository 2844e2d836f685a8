from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import Tensor
from torchlint.facts.caller_inputs import keeps_dtype, may_be_floats
from torchlint.facts.callers import is_same_for_all
from torchlint.facts.layers import source_of
from torchlint.facts.provenance import subject_node
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL740",
    "bfloat16-to-numpy",
    Severity.ERROR,
    on=("torch.Tensor.numpy", "numpy.array", "numpy.asarray"),
    remedy="call `.float()` first",
    symptom=raises("ScalarType BFloat16", "dtype"),
)
def bfloat16_to_numpy(event: Event, trace: Trace) -> Iterator[Finding]:
    """A bfloat16 tensor is converted to a NumPy array.

    NumPy has no such dtype. The outputs of linear layers are bfloat16 under autocast, too.

    ## Bad
    ```python
    import torch

    scores = torch.rand(4, dtype=torch.bfloat16)
    print(scores.numpy())
    ```

    ## Good
    ```python
    import torch

    scores = torch.rand(4, dtype=torch.bfloat16)
    print(scores.float().numpy())
    ```
    """
    tensor, node = event.receiver, subject_node(event)
    if isinstance(tensor, Tensor) and tensor.dtype == "bfloat16":
        source = source_of(tensor, lambda each: each.dtype)
        story = (Step(source.node, "it is bfloat16 from here on"),) if source else ()
        edits = build.append(node, ".float()") if node and may_be_floats(trace, node) else None
        is_safe = bool(node and is_same_for_all(trace, event, node) and keeps_dtype(trace, node))
        fix = build.make_fix("convert it to float32", edits, safe=is_safe)
        yield Finding(
            event.node,
            f"{quoted(node, 'the tensor')} is bfloat16, which NumPy does not have",
            event,
            story,
            fix,
        )
