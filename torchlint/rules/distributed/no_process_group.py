from collections.abc import Iterator

from torchlint.domain import guards
from torchlint.facts.distributed.setting_up import outside_own_switch, without_group
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import may_raise


@file_rule(
    "TL714",
    "no-process-group",
    Severity.ERROR,
    remedy="ask `torch.distributed.is_initialized()` first",
    symptom=may_raise("process group has not been initialized"),
)
def no_process_group(trace: Trace) -> Iterator[Finding]:
    """A collective runs on a path that has started no process group.

    The script starts a group only under an option, or only later. It raises "Default process group
    has not been initialized".

    ## Bad
    ```python
    import argparse

    import torch.distributed as dist

    parser = argparse.ArgumentParser()
    parser.add_argument("--distributed", action="store_true")
    if parser.parse_args().distributed:
        dist.init_process_group("gloo")
    dist.barrier()
    ```

    ## Good
    ```python
    import argparse

    import torch.distributed as dist

    parser = argparse.ArgumentParser()
    parser.add_argument("--distributed", action="store_true")
    if parser.parse_args().distributed:
        dist.init_process_group("gloo")
    if dist.is_initialized():
        dist.barrier()
    ```
    """
    for use, start in without_group(trace):
        when = (
            "on a run that skips"
            if start.guard and not guards.implies(use.guard, start.guard)
            else "before"
        )
        message = (
            f"`{use.name}` has no process group {when} `init_process_group` at {where(start.node)}"
        )
        yield Finding(use.node, message, use, (Step(start.node, "the group is started here"),))
    for use, heeding in outside_own_switch(trace):
        message = (
            f"`{use.name}` also runs without the option that the collective at "
            f"{where(heeding.node)} is under, and has no process group then"
        )
        yield Finding(use.node, message, use, (Step(heeding.node, "this one asks first"),))
