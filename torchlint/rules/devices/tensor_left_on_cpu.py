from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.devices.mismatches import (
    Cause,
    Mismatch,
    entrance,
    is_changed_inside,
    is_scattered_by_default,
    mismatches,
    written_as,
)
from torchlint.facts.devices.unmoved_parts import unmoved_parts
from torchlint.facts.trace import Trace, identity
from torchlint.fixes.moving import move_beside, move_to_gpu
from torchlint.rules.devices.wording import how_it_arrived
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import DEVICE_ERROR
from torchlint.syntax import ir

_IS_WRITTEN = "make it on the GPU in the first place: a copy from `.to` would take the write"
_IS_INDEXED = "move the index to the CPU, or keep this tensor on the GPU"


@file_rule(
    "TL501",
    "tensor-left-on-cpu",
    Severity.ERROR,
    remedy="move it with `.to(device)`",
    symptom=DEVICE_ERROR,
)
def tensor_left_on_cpu(trace: Trace) -> Iterator[Finding]:
    """An input or a label stays on the CPU while its partner is on the GPU.

    The program runs on a machine without a GPU, and raises on one that has it. CUDA does accept
    CPU indices, the source of `copy_`, and in plain arithmetic a CPU tensor with no dimensions, so
    those are not reported. Where the model or the criterion is not known, a part of a batch is
    reported when another part of it was moved and the two meet in a loss.

    ## Bad
    ```python
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = torch.nn.Linear(4, 2).to(device)
    inputs, labels = torch.randn(8, 4), torch.randint(0, 2, (8,))
    loss = torch.nn.functional.cross_entropy(model(inputs.to(device)), labels)
    ```

    ## Good
    ```python
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = torch.nn.Linear(4, 2).to(device)
    inputs, labels = torch.randn(8, 4), torch.randint(0, 2, (8,))
    loss = torch.nn.functional.cross_entropy(model(inputs.to(device)), labels.to(device))
    ```
    """
    reported: set[ir.Node | int] = set()
    for found in mismatches(trace, Cause.TENSOR):
        reported.update(id(each.identity) for each in found.history)
        entered = entrance(trace, found)
        if not (entered and is_scattered_by_default(trace, entered[0])):
            yield _finding(trace, found, entered)
    for each in unmoved_parts(trace):
        named = [assignment.node for assignment in trace.assignments(each.part)[:1]]
        if reported.isdisjoint((id(identity(each.part)), *named)):
            reported.update(named)
            moved = quoted(each.move.given.get("input"), "another part of its batch")
            yield Finding(
                each.node,
                f"{quoted(each.node, 'this tensor')} stays on the CPU, but {moved} goes to the GPU",
                each.use,
                (Step(each.move.node, "only this part of the batch is moved"),),
                move_to_gpu(trace, each.use, each.node, each.partner),
            )


def _finding(trace: Trace, found: Mismatch, entered: tuple[Event, ir.Node] | None) -> Finding:
    event, made = found.event, found.source.origin
    site, node = entered or (event, written_as(event, found.history[0]))
    partner = written_as(event, found.moved) if site.node is event.node else None
    meets_weight = entered and partner is None and found.moved.is_parameter
    module = getattr(site.node, "callee", None) if meets_weight else None
    other = quoted(module, "the module") if module else quoted(partner, "the tensor that it meets")
    steps = [Step(made.node, "it is on the CPU from here on")] if made else []
    if site.node is not event.node:
        steps.append(Step(event.node, "the two devices meet here"))
    fix, remedy = None, None
    if found.is_written or event.name == "__getitem__":
        remedy = _IS_WRITTEN if found.is_written else _IS_INDEXED
        fix = None if "out" in event.given else move_beside(trace, partner, node)
    elif node and not is_changed_inside(trace, site, found):
        fix = move_to_gpu(trace, site, node, partner, module)
    message = f"{quoted(node, 'a tensor')} is on the CPU, but {other} is on {found.place}"
    story = (*how_it_arrived(trace, found.moved, event), *steps)
    return Finding(node or event.node, message, site, story, fix, remedy)
