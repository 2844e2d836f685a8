from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.objects import Passed
from torchlint.domain.tensors import data_in
from torchlint.domain.values import NONE
from torchlint.facts.caller_inputs import rests_on_caller
from torchlint.facts.callers import is_same_for_all
from torchlint.facts.data.arrays import is_surely_array, reversal_of
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.collation import SAMPLE
from torchlint.libraries.pytorch.data import COLLATE
from torchlint.libraries.pytorch.vision.transforms import TO_TENSOR
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir

_CONVERSIONS = ("torch.from_numpy", "torch.tensor", "torch.as_tensor", "torch.Tensor", *TO_TENSOR)


@rule(
    "TL605",
    "negative-strides",
    Severity.ERROR,
    on=(*_CONVERSIONS, COLLATE),
    remedy="copy the array first, with `.copy()`",
    symptom=raises("stride.* negative"),
)
def negative_strides(event: Event, trace: Trace) -> Iterator[Finding]:
    """A reversed NumPy array is turned into a tensor.

    `a[::-1]`, `np.flip` and `np.rot90` give views that step backward through memory, which a
    tensor cannot do. `torch.from_numpy`, `torch.tensor`, `ToTensor` and a loader all refuse them.

    ## Bad
    ```python
    import numpy as np
    import torch

    mirrored = torch.from_numpy(np.ones((4, 4))[:, ::-1])
    ```

    ## Good
    ```python
    import numpy as np
    import torch

    mirrored = torch.from_numpy(np.ones((4, 4))[:, ::-1].copy())
    ```
    """
    passed = event.passed.positional if event.passed else []
    if event.op == COLLATE:
        arrays = [Passed(each) for each in data_in([event.args.get(SAMPLE, NONE)])]
    else:
        arrays = list(passed[-1:] if event.op in TO_TENSOR else passed[:1])
    for value, node in arrays:
        if reversal := reversal_of(value, event):
            yield Finding(
                node or event.node,
                f"the array was reversed at {where(reversal.node)}, "
                "and a tensor cannot have negative strides",
                event,
                (Step(reversal.node, "this view steps backward through memory"),),
                _copy(trace, event, reversal, node)
                if node is None or is_surely_array(value)
                else None,
            )


def _copy(trace: Trace, event: Event, reversal: Event, node: ir.Node | None) -> Fix | None:
    """For another caller it may be no array, or one whose memory the tensor is meant to share."""
    copied, source = node or reversal.node, next(iter(reversal.given.values()), None)
    is_proven = all(is_same_for_all(trace, event, each) for each in (copied, source))
    axes = list(filter(None, reversal.given.values()))[1:]
    is_proven &= not any(rests_on_caller(trace, each) for each in axes)
    return build.make_fix("copy it", build.append(copied, ".copy()"), safe=is_proven)
