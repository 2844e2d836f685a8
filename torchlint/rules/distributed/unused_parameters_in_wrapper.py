from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import FALSE
from torchlint.facts.distributed.wrapping import left_out, wrappings
from torchlint.facts.provenance import made_at
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.libraries.pytorch.wrappers import DISTRIBUTED
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises_later
from torchlint.syntax import ir


@rule(
    "TL705",
    "unused-parameters-in-wrapper",
    Severity.ERROR,
    on=DISTRIBUTED,
    remedy="remove or freeze the part, or pass `find_unused_parameters=True`",
    symptom=raises_later("Expected to have finished reduction"),
)
def unused_parameters_in_wrapper(event: Event, trace: Trace) -> Iterator[Finding]:
    """A parameter under `DistributedDataParallel` takes no part in the loss.

    The wrapper waits for a gradient of every parameter before it averages them. The second step
    raises "Expected to have finished reduction in the prior iteration", and does not say which
    layer is at fault.

    ## Bad
    ```python
    import torch
    import torch.distributed as dist
    from torch.nn.parallel import DistributedDataParallel

    dist.init_process_group("gloo")


    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.head, self.spare = torch.nn.Linear(4, 1), torch.nn.Linear(4, 1)

        def forward(self, x):
            return self.head(x)


    model = DistributedDataParallel(Net())
    for step in range(4):
        model(torch.rand(2, 4)).sum().backward()
    ```

    ## Good
    ```python
    import torch
    import torch.distributed as dist
    from torch.nn.parallel import DistributedDataParallel

    dist.init_process_group("gloo")


    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.head, self.spare = torch.nn.Linear(4, 1), torch.nn.Linear(4, 1)

        def forward(self, x):
            return self.head(x)


    model = DistributedDataParallel(Net(), find_unused_parameters=True)
    for step in range(4):
        model(torch.rand(2, 4)).sum().backward()
    ```
    """
    is_strict = event["find_unused_parameters"] == event["static_graph"] == FALSE
    if is_strict and event in wrappings(trace) and (parts := left_out(trace, event)):
        name = trace.name_of(parts[0]) or getattr(parts[0], "class_name", "a parameter")
        more = f" and {len(parts) - 1} more" * (len(parts) > 1)
        message = f"the loss does not use `{name}`{more}, so the wrapper raises at the second step"
        story = tuple(
            Step(node, "this gets no gradient")
            for each in parts[:3]
            for node in made_at(each, event)
        )
        edits = (
            build.add_argument(event.node, "find_unused_parameters=True")
            if isinstance(event.node, ir.Call) and "find_unused_parameters" not in event.given
            else None
        )
        yield Finding(
            event.node,
            message,
            event,
            story,
            build.make_fix("let the wrapper look for unused parameters", edits, safe=False),
        )
