import re
from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import Class, Const, Instance
from torchlint.facts.control import calls_around
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.nn.activations import DROPOUTS
from torchlint.rules.finding import Finding
from torchlint.rules.modules.instances import Method, forward_around, methods_around
from torchlint.rules.modules.wording import operation_name
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir

_ATTENTION = "torch.nn.functional.scaled_dot_product_attention"
_SAMPLES = re.compile("MCD|MC_|MonteCarlo|Bayes|Always")  # in the names of classes that mean it


@file_rule(
    "TL440",
    "dropout-ignores-mode",
    Severity.WARNING,
    remedy="pass `training=self.training`",
    symptom=shows("drops_in_eval_mode"),
)
def dropout_ignores_mode(trace: Trace) -> Iterator[Finding]:
    """Dropout in a module takes no notice of `train()` and `eval()`.

    `F.dropout` drops unless it gets `training=False`, and `scaled_dot_product_attention` whenever
    `dropout_p` is above zero. An `nn.Dropout` that is built inside `forward` is always in training
    mode. Evaluation then gives noisy, worse results. To sample on purpose, say `training=True`.

    ## Bad
    ```python
    import torch.nn.functional as F
    from torch import nn

    class Noisy(nn.Module):
        def forward(self, x):
            return F.dropout(x, 0.2)
    ```

    ## Good
    ```python
    import torch.nn.functional as F
    from torch import nn

    class Noisy(nn.Module):
        def forward(self, x):
            return F.dropout(x, 0.2, training=self.training)
    ```
    """
    for event in trace.find(*DROPOUTS, _ATTENTION):  # however it was reached, the call is the same
        yield from _check(event)


def _check(event: Event) -> Iterator[Finding]:
    method = next(iter(methods_around(event.region)), None)
    if method is None or not _may_drop(event, method) or _SAMPLES.search(method.module.class_name):
        return
    if event.layer:
        if _is_built_in_forward(event, event.layer) and not _asks_for_mode(event, method):
            message = f"this {operation_name(event)} is built in `forward`, so `eval()` misses it"
            yield Finding(event.layer.node, message, event, remedy="build it once, in `__init__`")
        return
    is_told = "training" in event.given or (event.passed and event.passed.open)
    if not is_told and not _asks_for_mode(event, method):
        is_off = event.args.get("training") == Const(False)
        effect = "never drops" if is_off else "also drops after `eval()`"
        message = f"{operation_name(event)} is not told the module's mode, so it {effect}"
        remedy = (
            "pass a `dropout_p` of 0 unless `self.training`" if event.op == _ATTENTION else None
        )
        yield Finding(event.node, message, event, fix=_follow_mode(event, method), remedy=remedy)


def _is_built_in_forward(event: Event, layer: Instance) -> bool:
    forward = forward_around(event.region)
    if forward is None or not forward.definition.contains(layer.node):
        return False
    return not (forward.definition.stored_attributes and layer in forward.module.slots.values())


def _may_drop(event: Event, method: Method) -> bool:
    rate = "dropout_p" if event.op == _ATTENTION else "p"
    value, written = event[rate], event.given.get(rate)
    if isinstance(value, Const):
        return bool(value.value)
    if event.op != _ATTENTION and not isinstance(written, ir.Name):
        return True
    # A rate that is handed in may be zero in evaluation. One that the module keeps is not.
    return value in method.module.slots.values() or _is_own(written, method)


def _is_own(written: ir.Node | None, method: Method) -> bool:
    while isinstance(written, ir.Attribute):
        written = written.value
        if written.text == method.definition.parameters[0].name:
            return True
    return False


def _asks_for_mode(event: Event, method: Method) -> bool:
    """Whether the module's code decides something by the mode, on the way to this call."""
    if any("train" in each.slots for each in method.module.lineage if isinstance(each, Class)):
        return True
    own = (each for each in calls_around(event) if each.receiver in (None, method.module))
    forward = forward_around(event.region) or method
    functions = [e.function.node for e in own if e.function and e.start >= forward.region.start]
    tests = [
        node.test if isinstance(node, (ir.If, ir.Conditional)) else node
        for node in ir.walk(*functions)
        if isinstance(node, (ir.If, ir.Conditional, ir.Binary, ir.Logical))
    ]
    words = ("train", "eval", "test", "infer", "determin")
    return any(
        word in each.name.lower()
        for each in ir.walk(*tests)
        if isinstance(each, (ir.Name, ir.Attribute))
        for word in words
    )


def _follow_mode(event: Event, method: Method) -> Fix | None:
    call, mode = event.node, f"{method.definition.parameters[0].name}.training"
    if not isinstance(call, ir.Call) or not method.definition.contains(call):
        return None
    if event.op != _ATTENTION:
        edits = build.add_argument(call, f"training={mode}")
    elif rate := event.given.get("dropout_p"):
        edits = build.replace(rate, f"{build.operand(rate, 'if')} if {mode} else 0.0")
    else:
        return None
    return build.make_fix(f"follow `{mode}`", edits, safe=False)
