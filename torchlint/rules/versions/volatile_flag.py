from collections.abc import Iterator

from torchlint.facts.trace import Trace
from torchlint.facts.versions.uses import Use, survey
from torchlint.fixes import build
from torchlint.fixes.effects import has_no_effect
from torchlint.fixes.versions.inference_block import is_without_grad, wrap_in_no_grad
from torchlint.fixes.versions.unwrapping import MERGED_WITH_TENSOR, VARIABLE
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import warns
from torchlint.syntax import ir

_NO_EFFECT = "`volatile` has no effect since torch 0.4"


@file_rule(
    "TL140",
    "volatile-flag",
    Severity.WARNING,
    remedy="run the code under `torch.no_grad()`",
    symptom=warns("volatile"),
)
def volatile_flag(trace: Trace) -> Iterator[Finding]:
    """`volatile` no longer switches autograd off.

    Since torch 0.4 it only prints a warning, so evaluation code records its graph and can run out
    of memory. The fix puts the statements that depend on the volatile input under `no_grad`.

    ## Bad
    ```python
    import torch
    from torch.autograd import Variable

    model = torch.nn.Linear(3, 2)
    batch = Variable(torch.ones(4, 3), volatile=True)
    scores = model(batch)
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(3, 2)
    with torch.no_grad():
        scores = model(torch.ones(4, 3))
    ```
    """
    found = survey(trace)
    if found.version < MERGED_WITH_TENSOR:
        return
    for use in found.calls_of(*VARIABLE):
        if use.call and (argument := use.call.keyword("volatile")) and not use.is_guarded():
            yield _keyword(use, use.call, argument)
    if any(use.name in VARIABLE for use in found.uses):
        yield from _assignments(trace.module)


def _keyword(use: Use, call: ir.Call, argument: ir.Argument) -> Finding:
    removal = build.remove_argument(call, argument)
    if argument.value.text == "False" or is_without_grad(use.module, call):
        edits = removal if has_no_effect(argument) else None
        fix = build.make_fix("remove `volatile`", edits, safe=True)
        return Finding(argument, _NO_EFFECT, fix=fix, remedy="remove it")
    edits = wrap_in_no_grad(use.module, call, removal) if argument.value.text == "True" else None
    fix = build.make_fix("use `torch.no_grad()`", edits, safe=False)
    return Finding(argument, f"{_NO_EFFECT}, so this records a graph", fix=fix)


def _assignments(module: ir.Module) -> Iterator[Finding]:
    for node in ir.walk(module):
        match node:
            case ir.Assign(
                targets=[ir.Attribute(name="volatile", value=owner) as target],
                value=ir.Literal(value=bool(value)),
            ) if owner.text != "self":
                # Ending a volatile stretch kept the value and dropped its history.
                edits = (
                    None if value else build.replace(node, f"{owner.text} = {owner.text}.detach()")
                )
                is_variable = isinstance(owner, ir.Name)
                fix = build.make_fix("detach it", edits, safe=False) if is_variable else None
                yield Finding(
                    target, _NO_EFFECT, fix=fix, remedy=None if value else "use `.detach()`"
                )
