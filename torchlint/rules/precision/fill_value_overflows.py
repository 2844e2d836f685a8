from collections.abc import Iterator

from torchlint.facts.layers import source_of
from torchlint.facts.precision import fillings, is_on_gpu, overflowed_dtype
from torchlint.facts.trace import Trace
from torchlint.fixes.numerics import limit_of_dtype
from torchlint.libraries.pytorch.dtypes import LARGEST
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises


@file_rule(
    "TL741",
    "fill-value-overflows",
    Severity.ERROR,
    remedy="take the number from `torch.finfo(x.dtype)`",
    symptom=raises("without overflow", "dtype"),
)
def fill_value_overflows(trace: Trace) -> Iterator[Finding]:
    """A tensor is filled with a number that its dtype cannot hold.

    float16 ends at 65504, so the usual `-1e9` of a mask raises there, also under autocast. The
    smallest float32 is too much even for bfloat16.

    ## Bad
    ```python
    import torch

    scores = torch.rand(4, 4).half()
    scores = scores.masked_fill(scores < 0.5, -1e9)
    ```

    ## Good
    ```python
    import torch

    scores = torch.rand(4, 4).half()
    scores = scores.masked_fill(scores < 0.5, torch.finfo(scores.dtype).min)
    ```
    """
    for event, parameter in fillings(trace):
        if dtype := overflowed_dtype(event, parameter):
            node, source = (
                event.given.get(parameter),
                source_of(event.receiver, lambda each: each.dtype),
            )
            story = (Step(source.node, f"it is {dtype} from here on"),) if source else ()
            message = (
                f"{quoted(node, 'the number')} does not fit into {dtype}, which ends at "
                f"{LARGEST[dtype]:.5g}"
            )
            fix = limit_of_dtype(trace, event, parameter)
            facts = ("device",) if is_on_gpu(event) else ()  # autocast picks the dtype by it
            yield Finding(event.node, message, event, story, fix, turns_on=facts)
