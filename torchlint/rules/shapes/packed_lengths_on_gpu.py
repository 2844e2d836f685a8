from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.caller_inputs import may_be_tensor
from torchlint.facts.layers import source_of, written
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.libraries.pytorch.nn.recurrent import LENGTHS_ON_GPU
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL574",
    "packed-lengths-on-gpu",
    Severity.ERROR,
    on=LENGTHS_ON_GPU,
    remedy="pass `lengths.cpu()`",
    symptom=raises("lengths", "device"),
)
def packed_lengths_on_gpu(event: Event, trace: Trace) -> Iterator[Finding]:
    """The lengths given to `pack_padded_sequence` are on the GPU.

    Since torch 1.7 they must be on the CPU, wherever the sequences are.

    ## Bad
    ```python
    import torch
    from torch.nn.utils.rnn import pack_padded_sequence

    padded, lengths = torch.rand(5, 2, 8).cuda(), torch.tensor([5, 3]).cuda()
    pack_padded_sequence(padded, lengths)
    ```

    ## Good
    ```python
    import torch
    from torch.nn.utils.rnn import pack_padded_sequence

    padded, lengths = torch.rand(5, 2, 8).cuda(), torch.tensor([5, 3]).cuda()
    pack_padded_sequence(padded, lengths.cpu())
    ```
    """
    if trace.torch_version and trace.torch_version < (1, 7):
        return
    node, moved = written(event, "lengths"), source_of(event["lengths"], lambda each: each.device)
    edits = build.append(node, ".cpu()") if node and may_be_tensor(trace, node) else None
    yield Finding(
        node or event.node,
        "`pack_padded_sequence` takes its lengths on the CPU, but they are on the GPU",
        event,
        (Step(moved.node, "they get there here"),) if moved else (),
        build.make_fix("add `.cpu()`", edits, safe=False),
    )
