from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.distributed.setting_up import use_of_result
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.libraries.pytorch.distributed.collectives import COLLECTIVES
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises_later
from torchlint.syntax import ir


@rule(
    "TL715",
    "result-of-collective",
    Severity.ERROR,
    on=COLLECTIVES,
    remedy="call it as a statement, and go on with the tensor that it was given",
    symptom=raises_later("NoneType"),
)
def result_of_collective(event: Event, trace: Trace) -> Iterator[Finding]:
    """The result of a collective is used, but it is `None`.

    `all_reduce`, `broadcast` and the others write into their argument.

    ## Bad
    ```python
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    loss = torch.rand(())
    loss = dist.all_reduce(loss)
    print(loss / dist.get_world_size())
    ```

    ## Good
    ```python
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    loss = torch.rand(())
    dist.all_reduce(loss)
    print(loss / dist.get_world_size())
    ```
    """
    if use := use_of_result(trace, event):
        is_rebinding = isinstance(use, ir.Assign)
        edits = build.splice(use, use.start, event.node.start, "") if is_rebinding else None
        story = () if is_rebinding else (Step(use, "the `None` is used here"),)
        message = f"`{event.name}` works in place and returns `None`"
        yield Finding(
            event.node,
            message,
            event,
            story,
            build.make_fix("drop the assignment", edits, safe=False),
        )
