from collections.abc import Iterator

from torchlint.facts.distributed.meetings import BROADCASTS_BUFFERS, one_sided, one_sided_jumps
from torchlint.facts.trace import Trace
from torchlint.fixes.distributed import call_inner_module
from torchlint.rules.distributed.wording import named, others, placed, waiting, who
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir


@file_rule(
    "TL701",
    "collective-on-some-ranks",
    Severity.ERROR,
    remedy=(
        "let every rank get there, and keep only the writing or printing under the test of the rank"
    ),
    symptom=shows("ranks_wait", "ranks"),
)
def collective_on_some_ranks(trace: Trace) -> Iterator[Finding]:
    """Only some ranks get to an operation that waits for all of them.

    The job hangs until its timeout, with no traceback, and it passes every test on one GPU. Some of
    these operations are hidden: the backward pass and the buffers of `DistributedDataParallel`, the
    forward pass and the state dict of a sharded model, Accelerate's `prepare` and `gather`, and
    Lightning's `sync_dist`.

    Operations under opposite tests of the rank pair up. Those on a subgroup are not checked.

    ## Bad
    ```python
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    loss = torch.rand(())
    if dist.get_rank() == 0:
        dist.all_reduce(loss)
        print(loss)
    dist.barrier()
    ```

    ## Good
    ```python
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    loss = torch.rand(())
    dist.all_reduce(loss)
    if dist.get_rank() == 0:
        print(loss)
    dist.barrier()
    ```
    """
    for meeting, rank, turn in one_sided(trace):
        event = meeting.event
        message = f"{who(rank)} waits in {named(meeting)}, and {others(rank)} will not get there"
        story = (
            Step(
                turn.node.test if isinstance(turn.node, ir.If) else turn.node,
                f"only {who(rank)} gets past this test",
            ),
        )
        fix = call_inner_module(trace, event) if meeting.reason == BROADCASTS_BUFFERS else None
        remedy = "call the wrapped model, `.module`, on a single rank" if fix else None
        yield Finding(event.node, f"{message} ({where(turn.node)})", event, story, fix, remedy)
    for jump, rank, meeting in one_sided_jumps(trace):
        message = f"only {who(rank)} leaves here, and {others(rank)} will wait in {placed(meeting)}"
        remedy = "decide on one rank, broadcast the decision, and let all ranks act on it"
        yield Finding(jump.node, message, meeting.event, (waiting(meeting),), remedy=remedy)
