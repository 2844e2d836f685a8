from collections.abc import Iterator

from torchlint.facts.distributed.meetings import raced_loads
from torchlint.facts.trace import Trace
from torchlint.fixes.distributed import wait_before
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows


@file_rule(
    "TL710",
    "read-races-write",
    Severity.WARNING,
    remedy="put a barrier between the write and the read",
    symptom=shows("read_too_early", "ranks"),
)
def read_races_write(trace: Trace) -> Iterator[Finding]:
    """Rank 0 writes a file, and the other ranks read it without waiting.

    They find no file, half a file, or the one from an earlier run.

    ## Bad
    ```python
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    if dist.get_rank() == 0:
        torch.save(torch.rand(4), "weights.pt")
    weights = torch.load("weights.pt")
    ```

    ## Good
    ```python
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    if dist.get_rank() == 0:
        torch.save(torch.rand(4), "weights.pt")
    dist.barrier()
    weights = torch.load("weights.pt")
    ```
    """
    for save, load in raced_loads(trace):
        message = (
            "the other ranks read this file while rank 0 may still be writing it at "
            f"{where(save.node)}"
        )
        yield Finding(
            load.node,
            message,
            load,
            (Step(save.node, "only rank 0 writes it"),),
            wait_before(trace, load),
        )
