from collections.abc import Iterator

from torchlint.facts.distributed.locality import disagreements, skipping_handlers
from torchlint.facts.trace import Trace
from torchlint.rules.distributed.wording import placed, waiting
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir


@file_rule(
    "TL702",
    "ranks-may-disagree",
    Severity.WARNING,
    remedy="reduce or broadcast the value first, so that all ranks decide alike",
    symptom=shows("ranks_wait", "ranks"),
)
def ranks_may_disagree(trace: Trace) -> Iterator[Finding]:
    """A test on a rank's own data decides whether that rank gets to a collective.

    Each rank has its own batches, loss and clock. As soon as the test comes out differently on two
    of them, one waits in an operation that the other has skipped. A handler that skips a batch
    after running out of memory does the same.

    Values that were reduced or broadcast are the same everywhere, and so is the norm of the
    gradients after the backward pass.

    ## Bad
    ```python
    import torch
    import torch.distributed as dist
    from torch.nn.parallel import DistributedDataParallel

    dist.init_process_group("gloo")
    model = DistributedDataParallel(torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(8):
        loss = model(torch.rand(2, 4) * (1 + 1000 * dist.get_rank())).pow(2).mean()
        if loss.item() > 10:
            continue
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    dist.barrier()
    ```

    ## Good
    ```python
    import torch
    import torch.distributed as dist
    from torch.nn.parallel import DistributedDataParallel

    dist.init_process_group("gloo")
    model = DistributedDataParallel(torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(8):
        loss = model(torch.rand(2, 4) * (1 + 1000 * dist.get_rank())).pow(2).mean()
        worst = loss.detach().clone()
        dist.all_reduce(worst, dist.ReduceOp.MAX)
        if worst.item() > 10:
            continue
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    dist.barrier()
    ```
    """
    for turn, source, meeting in disagreements(trace):
        test = turn.node.test if isinstance(turn.node, (ir.If, ir.While)) else turn.node
        cause = "differs by rank" if source else "reads a number that only one rank updates"
        message = (
            f"{quoted(test, 'this test')} {cause}, so some ranks may wait in {placed(meeting)} "
            "for others that skip it"
        )
        story = [Step(source.node, "each rank has its own value from here on")] if source else []
        yield Finding(test, message, meeting.event, (*story, waiting(meeting)))
    for handler, meeting in skipping_handlers(trace):
        message = (
            f"a rank that fails alone skips {placed(meeting)}, where the others will wait for it"
        )
        remedy = "let the exception end the job, or let all ranks agree to skip the batch"
        yield Finding(
            handler.exception or handler, message, meeting.event, (waiting(meeting),), remedy=remedy
        )
