from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.control import calls_around
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.nn.module import MODULE
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors
from torchlint.syntax.names import names_in

_GPU_WORDS = ("cuda", "gpu", "device")


@file_rule(
    "TL909",
    "hard-coded-cuda",
    Severity.ADVICE,
    remedy="move it with `.to(device)`",
    opt_in=True,
)
def hard_coded_cuda(trace: Trace) -> Iterator[Finding]:
    """`.cuda()` is called in a file that chooses its device.

    The file means to run without a GPU too, and this line raises there.

    ## Bad
    ```python
    import torch

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    x = torch.ones(3).cuda()
    ```

    ## Good
    ```python
    import torch

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    x = torch.ones(3).to(device)
    ```
    """
    moves = trace.find("torch.Tensor.cuda", f"{MODULE}.cuda")
    choice = _device_choice(trace.module) if moves else None
    if choice is None:
        return
    for event in moves:
        call, target = event.node, choice.targets[0]
        is_own = call.source is trace.module.source
        if isinstance(call, ir.Call) and is_own and not _is_conditional(trace, event):
            yield Finding(
                call,
                f"`.cuda()` ignores `{target.text}`, and raises without a GPU",
                event,
                (Step(choice, "the device is chosen here"),),
                _use_choice(trace, call, target),
            )


def _device_choice(module: ir.Module) -> ir.Assign | None:
    """The first assignment that picks between "cuda" and "cpu"."""
    for node in ir.walk(module):
        if isinstance(node, ir.Assign) and {"cuda", "cpu"} <= _devices(module, node.value):
            return node
    return None


def _devices(module: ir.Module, node: ir.Node | None) -> set[str]:
    """The types of device that an expression may itself be."""
    match node:
        case ir.Literal(value=str(text)):
            return {text.partition(":")[0]}
        case ir.Conditional(then=then, otherwise=otherwise):
            return _devices(module, then) | _devices(module, otherwise)
        case ir.Call(arguments=[first, *_]) if names_in(module).called(node) == "torch.device":
            return _devices(module, first.value)
    return set()


def _is_conditional(trace: Trace, event: Event) -> bool:
    places = [event.node, *(each.node for each in calls_around(event))]
    around = [each for place in places for each in ancestors(trace.module, place)]
    around += [first for each in around if isinstance(each, ir.If) for first in each.body[:1]]
    tests = (each.test for each in around if isinstance(each, (ir.If, ir.Conditional, ir.Assert)))
    return any(word in each.text.lower() for each in tests for word in _GPU_WORDS)


def _use_choice(trace: Trace, call: ir.Call, target: ir.Node) -> Fix | None:
    if not isinstance(target, ir.Name) or not isinstance(call.callee, ir.Attribute):
        return None
    names = names_in(trace.module)
    is_visible = names.scope_at(call).owner(target.name) is names.scope_at(target)
    if call.arguments or not is_visible or target.end > call.start:
        return None
    edits = build.rename_attribute(call.callee, "to"), build.add_argument(call, target.name)
    return build.make_fix(f"use `.to({target.name})`", *edits, safe=False)
