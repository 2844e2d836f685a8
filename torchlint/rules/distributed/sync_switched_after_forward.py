from collections.abc import Iterator

from torchlint.domain.events import ASSIGN, Event
from torchlint.facts.distributed.wrapping import late_switch, synced_passes
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.wrappers import SYNCS
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows


@rule(
    "TL709",
    "sync-switched-after-forward",
    Severity.WARNING,
    on=BACKWARD,
    remedy="enter `no_sync`, or set the flag, before the forward pass",
    symptom=shows("switch_ignored", "ranks"),
)
def sync_switched_after_forward(event: Event, trace: Trace) -> Iterator[Finding]:
    """Syncing is switched off after the forward pass, which is too late.

    `DistributedDataParallel` decides in `forward` whether the next backward pass averages the
    gradients. With `no_sync` around `backward` alone, every pass communicates. With the flag set in
    between, it takes effect one pass late.

    ## Bad
    ```python
    import torch
    import torch.distributed as dist
    from torch.nn.parallel import DistributedDataParallel

    dist.init_process_group("gloo")
    model = DistributedDataParallel(torch.nn.Linear(4, 1))
    for step in range(4):
        loss = model(torch.rand(2, 4)).sum()
        with model.no_sync():
            loss.backward()
    ```

    ## Good
    ```python
    import torch
    import torch.distributed as dist
    from torch.nn.parallel import DistributedDataParallel

    dist.init_process_group("gloo")
    model = DistributedDataParallel(torch.nn.Linear(4, 1))
    for step in range(4):
        with model.no_sync():
            loss = model(torch.rand(2, 4)).sum()
            loss.backward()
    ```
    """
    if event in synced_passes(trace) and (found := late_switch(trace, event)):
        call, switch = found
        what = "`no_sync` is entered" if switch.op != ASSIGN else f"`{SYNCS}` is set"
        message = (
            f"{what} after the forward pass at {where(call.node)}, which is where the wrapper "
            "reads it"
        )
        story = (
            Step(call.node, "the wrapper decides here"),
            Step(event.node, "this pass follows that decision"),
        )
        yield Finding(switch.node, message, switch, story)
