from collections.abc import Iterator

from torchlint.domain import guards
from torchlint.domain.events import Event
from torchlint.facts.trace import Trace, identity
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.nn.module import MODULE_CALL
from torchlint.libraries.pytorch.wrappers import is_parallel
from torchlint.rules.devices.mismatches import (
    Cause,
    Mismatch,
    arrival,
    mismatches,
    written_as,
)
from torchlint.rules.devices.spelling import chosen_device, device_of, first_name
from torchlint.rules.devices.unmoved_parts import unmoved_parts
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import DEVICE_ERROR
from torchlint.syntax import ir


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
    a CPU tensor with no dimensions, CPU indices, the source of `copy_` and the lengths of packed
    sequences, so those are not reported. Where the model or the criterion is not known, a part of
    a batch is reported when another part of it was moved and the two meet in a loss.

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
        entrance = _entrance(trace, found)
        if not (entrance and _is_scattered_by_default(trace, entrance[0])):
            yield _finding(trace, found, entrance)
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
                _move(each.node, chosen_device(trace, each.use) or device_of(each.partner)),
            )


def _is_scattered_by_default(trace: Trace, call: Event) -> bool:
    """Whether, for other values of the options, the same call goes to a `DataParallel`."""
    return any(
        each.node is call.node and is_parallel(each.receiver) and each is not call
        for each in trace.find(MODULE_CALL)
        if each.region is call.region
        if guards.follows_defaults(dict(each.guard.items() - each.region.guard.items()))
    )


def _entrance(trace: Trace, found: Mismatch) -> tuple[Event, ir.Node] | None:
    """The outermost call of a module that is handed the tensor: the repair belongs there."""
    history = {id(each.identity) for each in found.history}
    for call in trace.find(MODULE_CALL):
        if call.passed and call.index <= found.event.index < call.stop:
            passed = (*call.passed.positional, *call.passed.keywords.values())
            for value, node in passed:
                if node and id(identity(value)) in history:
                    return call, node
    return None


def _finding(trace: Trace, found: Mismatch, entrance: tuple[Event, ir.Node] | None) -> Finding:
    event, made = found.event, found.source.origin
    site, node = entrance or (event, written_as(event, found.history[0]))
    partner = written_as(event, found.moved) if site.node is event.node else None
    device = chosen_device(trace, site) or device_of(partner)
    other = quoted(partner, "the tensor that it meets")
    if entrance and partner is None and isinstance(site.node, ir.Call):
        module = site.node.callee
        other = quoted(module, "the module")
        if found.moved.is_parameter and first_name(module):
            device = device or f"next({module.text}.parameters()).device"
    steps = [Step(made.node, "it is on the CPU from here on")] if made else []
    if site.node is not event.node:
        steps.append(Step(event.node, "the two devices meet here"))
    return Finding(
        node or event.node,
        f"{quoted(node, 'a tensor')} is on the CPU, but {other} is on {found.place}",
        site,
        (*arrival(trace, found.moved, event), *steps),
        None
        if isinstance(site.node, ir.AugmentedAssign) and node is site.node.target
        else _move(node, device),
    )


def _move(node: ir.Node | None, device: str | None) -> Fix | None:
    if node is None or device is None:
        return None
    return build.make_fix(f"move it to `{device}`", build.append(node, f".to({device})"), safe=True)
