from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.distributed.setting_up import unsharded_loader
from torchlint.facts.distributed.wrapping import synced_passes
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows


@rule(
    "TL706",
    "data-not-sharded",
    Severity.WARNING,
    on=BACKWARD,
    remedy="give the loader a `DistributedSampler`",
    symptom=shows("same_batches", "ranks"),
)
def data_not_sharded(event: Event, trace: Trace) -> Iterator[Finding]:
    """Every rank trains on the same batches.

    A loader knows nothing of ranks. With the same seed everywhere, or with no shuffling, all ranks
    compute the same gradients, so more GPUs add nothing. The rule is silent where the program uses
    the rank in a way that may pick its data or its seed.

    ## Bad
    ```python
    import torch
    import torch.distributed as dist
    from torch.nn.parallel import DistributedDataParallel

    dist.init_process_group("gloo")
    torch.manual_seed(0)
    rows = torch.utils.data.TensorDataset(torch.rand(16, 4))
    loader = torch.utils.data.DataLoader(rows, batch_size=4, shuffle=True)
    model = DistributedDataParallel(torch.nn.Linear(4, 1))
    for (batch,) in loader:
        model(batch).sum().backward()
    ```

    ## Good
    ```python
    import torch
    import torch.distributed as dist
    from torch.nn.parallel import DistributedDataParallel

    dist.init_process_group("gloo")
    torch.manual_seed(0)
    rows = torch.utils.data.TensorDataset(torch.rand(16, 4))
    sampler = torch.utils.data.DistributedSampler(rows)
    loader = torch.utils.data.DataLoader(rows, batch_size=4, sampler=sampler)
    model = DistributedDataParallel(torch.nn.Linear(4, 1))
    for (batch,) in loader:
        model(batch).sum().backward()
    ```
    """
    if event in synced_passes(trace) and (loader := unsharded_loader(trace, event)):
        call, wrapping = synced_passes(trace)[event]
        message = (
            "this loader has no `DistributedSampler`, so every rank trains on the same batches"
        )
        story = (
            Step(wrapping.node, "the model is wrapped here"),
            Step(call.node, "all ranks compute the same here"),
        )
        yield Finding(loader.node, message, event, story)
