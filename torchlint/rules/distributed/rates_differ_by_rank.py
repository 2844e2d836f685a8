from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.distributed.locality import differs_at
from torchlint.facts.distributed.ranks import job_of
from torchlint.facts.distributed.wrapping import is_stepped_everywhere
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.schedulers import PLATEAU_STEP, SCHEDULER_STEP
from torchlint.rules.distributed.wording import who
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows


@rule(
    "TL711",
    "rates-differ-by-rank",
    Severity.WARNING,
    on=(SCHEDULER_STEP, PLATEAU_STEP),
    remedy="step the scheduler on every rank, with a metric that was reduced over all of them",
    symptom=shows("rates_differ", "ranks"),
)
def rates_differ_by_rank(event: Event, trace: Trace) -> Iterator[Finding]:
    """The ranks come to use different learning rates.

    A plateau scheduler that watches a rank's own share of the data cuts the rate at another time on
    each. A scheduler that is stepped on one rank leaves the others as they were. The gradients are
    still averaged, but the weights drift apart.

    ## Bad
    ```python
    import torch
    import torch.distributed as dist
    from torch.nn.parallel import DistributedDataParallel

    dist.init_process_group("gloo")
    model = DistributedDataParallel(torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=0)
    for step in range(20):
        loss = model(torch.rand(2, 4) + dist.get_rank()).sin().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        plateau.step(loss.item())
    ```

    ## Good
    ```python
    import torch
    import torch.distributed as dist
    from torch.nn.parallel import DistributedDataParallel

    dist.init_process_group("gloo")
    model = DistributedDataParallel(torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=0)
    for step in range(20):
        loss = model(torch.rand(2, 4) + dist.get_rank()).sin().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        total = loss.detach().clone()
        dist.all_reduce(total)
        plateau.step(total.item())
    ```
    """
    job, name = job_of(trace), quoted(event.given.get("self"), "the scheduler")
    if not is_stepped_everywhere(trace, event):
        return
    if (rank := job.only_rank(event.guard)) is not None:
        yield Finding(
            event.node,
            f"only {who(rank)} steps {name}, so the learning rates differ by rank",
            event,
        )
    elif event.op == PLATEAU_STEP and (source := differs_at(trace, event["metrics"], event)):
        message = (
            f"{name} gets a metric that differs by rank, so each rank cuts its rate at another time"
        )
        yield Finding(
            event.node,
            message,
            event,
            (Step(source.node, "each rank has its own value from here on"),),
        )
