from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.distributed.setting_up import cut_by_gather
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.distributed.collectives import GATHERS
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows


@rule(
    "TL708",
    "gather-cuts-gradient",
    Severity.WARNING,
    on=GATHERS,
    remedy=(
        "put the rank's own tensor back into the list, or gather in an `autograd.Function` that "
        "reduces the gradient"
    ),
    symptom=shows("gather_cuts", "ranks"),
)
def gather_cuts_gradient(event: Event, trace: Trace) -> Iterator[Finding]:
    """A loss is computed from the result of `all_gather`, which has no gradient.

    The gathered tensors are copies, even that of the rank itself. Whatever made them gets no
    gradient through them.

    ## Bad
    ```python
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    keys = torch.nn.Linear(4, 2)(torch.rand(3, 4))
    queries = torch.nn.Linear(4, 2)(torch.rand(3, 4))
    parts = [torch.empty_like(keys) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, keys)
    (queries @ torch.cat(parts).T).logsumexp(1).mean().backward()
    ```

    ## Good
    ```python
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    keys = torch.nn.Linear(4, 2)(torch.rand(3, 4))
    queries = torch.nn.Linear(4, 2)(torch.rand(3, 4))
    parts = [torch.empty_like(keys) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, keys)
    parts[dist.get_rank()] = keys
    (queries @ torch.cat(parts).T).logsumexp(1).mean().backward()
    ```
    """
    if backward := cut_by_gather(trace, event):
        own = (
            quoted(list(event.given.values())[1], "its input")
            if len(event.given) > 1
            else "its input"
        )
        message = (
            f"`{event.name}` returns copies without a graph, so no gradient gets back to {own}"
        )
        yield Finding(
            event.node, message, event, (Step(backward.node, "this pass stops at the copies"),)
        )
