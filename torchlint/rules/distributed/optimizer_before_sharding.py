from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.distributed.wrapping import outdated_optimizers
from torchlint.facts.trace import Trace
from torchlint.fixes.distributed import make_after
from torchlint.libraries.pytorch.distributed.sharding import FSDP, FULLY_SHARD
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows


@rule(
    "TL707",
    "optimizer-before-sharding",
    Severity.WARNING,
    on=(FSDP, FULLY_SHARD),
    remedy="make the optimizer after the model is sharded",
    symptom=shows("no_gradients", "ranks"),
)
def optimizer_before_sharding(event: Event, trace: Trace) -> Iterator[Finding]:
    """An optimizer is made before the model is sharded, so it holds the old parameters.

    `fully_shard` and `FullyShardedDataParallel` replace the parameters. The old ones get no
    gradient, and the model never changes. `DistributedDataParallel` and `use_orig_params=True` keep
    them.

    ## Bad
    ```python
    import torch
    import torch.distributed as dist
    from torch.distributed.fsdp import fully_shard

    dist.init_process_group("gloo")
    model = torch.nn.Linear(4, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    fully_shard(model)
    for step in range(4):
        model(torch.rand(2, 4)).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    ```

    ## Good
    ```python
    import torch
    import torch.distributed as dist
    from torch.distributed.fsdp import fully_shard

    dist.init_process_group("gloo")
    model = torch.nn.Linear(4, 2)
    fully_shard(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(4):
        model(torch.rand(2, 4)).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    ```
    """
    for made, step in outdated_optimizers(trace, event):
        message = (
            f"the sharding at {where(event.node)} replaces this optimizer's parameters, so its "
            "steps change nothing"
        )
        story = (
            Step(event.node, "the parameters are replaced here"),
            Step(step.node, "this finds no gradients"),
        )
        yield Finding(
            made.node, message, made, story, make_after(trace, made, event), grounds=(event,)
        )
