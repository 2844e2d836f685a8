from collections.abc import Iterator

from torchlint.facts.distributed.setting_up import local_rank_as_global, rank_as_device
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule


@file_rule(
    "TL712",
    "wrong-kind-of-rank",
    Severity.WARNING,
    remedy="use `LOCAL_RANK` to pick the GPU, and `RANK` to pick the data",
)
def wrong_kind_of_rank(trace: Trace) -> Iterator[Finding]:
    """The global rank is used as the number of a GPU, or the local rank as the global one.

    They are the same on one machine. On the second machine the global rank names a GPU that is not
    there, and the local rank repeats the numbers of the first. A program that starts its own
    processes with `spawn`, or names the loopback address, is
    not checked.

    ## Bad
    ```python
    import os

    import torch
    import torch.distributed as dist

    dist.init_process_group("nccl")
    torch.cuda.set_device(dist.get_rank())
    ```

    ## Good
    ```python
    import os

    import torch
    import torch.distributed as dist

    dist.init_process_group("nccl")
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    ```
    """
    for event in rank_as_device(trace):
        yield Finding(
            event.node, "the global rank picks the GPU here, which fails on a second machine", event
        )
    for event in local_rank_as_global(trace):
        yield Finding(
            event.node, "`rank` gets the local rank, which repeats on a second machine", event
        )
