from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.distributed.wrapping import bypassed_by
from torchlint.facts.trace import Trace
from torchlint.fixes.distributed import call_wrapper
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted, where
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows


@rule(
    "TL703",
    "training-bypasses-wrapper",
    Severity.WARNING,
    on=BACKWARD,
    remedy="call the wrapper in the training step, and the bare model only to evaluate or save",
    symptom=shows("weights_differ", "ranks"),
)
def training_bypasses_wrapper(event: Event, trace: Trace) -> Iterator[Finding]:
    """A model is trained without going through its `DistributedDataParallel`.

    The wrapper prepares to average the gradients when it is called. If the loss comes from
    `model.module`, or from the name that the model had before it was wrapped, nothing is averaged.
    Each rank trains a model of its own, and only the first is saved.

    ## Bad
    ```python
    import torch
    import torch.distributed as dist
    from torch.nn.parallel import DistributedDataParallel

    dist.init_process_group("gloo")
    model = DistributedDataParallel(torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(4):
        loss = model.module(torch.rand(2, 4) + dist.get_rank()).pow(2).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    ```

    ## Good
    ```python
    import torch
    import torch.distributed as dist
    from torch.nn.parallel import DistributedDataParallel

    dist.init_process_group("gloo")
    model = DistributedDataParallel(torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(4):
        loss = model(torch.rand(2, 4) + dist.get_rank()).pow(2).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    ```
    """
    if found := bypassed_by(trace, event):
        wrapping, call, node = found
        name = quoted(getattr(node, "callee", None), "this call")
        message = (
            f"{name} bypasses the wrapper from {where(wrapping.node)}, so the ranks do not "
            "average their gradients"
        )
        story = (
            Step(wrapping.node, "the model is wrapped here"),
            Step(event.node, "this pass stays on its own rank"),
        )
        fix = call_wrapper(trace, call, wrapping) if node is call.node else None
        yield Finding(node, message, call, story, fix)
