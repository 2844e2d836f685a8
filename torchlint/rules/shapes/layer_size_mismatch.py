from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.shapes import product, same, show
from torchlint.domain.values import as_int
from torchlint.facts.layers import construction, is_sized_by_a_caller, shape_given, title, written
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.fixes.operands import appended, reshaped
from torchlint.libraries.pytorch.nn.checks import LAYER_SIZE
from torchlint.rules.finding import Finding
from torchlint.rules.operands import amount, built, shaped
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir

_SHARES = ("groups", "num_groups", "num_heads", "nhead")  # each must divide the size
_CHANNELS = ("in_channels", "num_channels", "num_features")


@rule(
    "TL560",
    "layer-size-mismatch",
    Severity.ERROR,
    on=LAYER_SIZE,
    remedy="build the layer for the size that reaches it, or reshape its input",
    symptom=raises("shape|size|channel|element|dimension|features", "shape"),
)
def layer_size_mismatch(event: Event, trace: Trace) -> Iterator[Finding]:
    """A layer is built for another number of features or channels than it gets.

    Sizes are followed through convolutions, pooling, flattening and recurrent layers, also in a
    model that nothing calls. The usual causes are a changed image size, a bidirectional RNN, which
    doubles its output, and channels in the last dimension.

    ## Bad
    ```python
    import torch
    from torch import nn

    net = nn.Sequential(nn.Conv2d(1, 4, 5), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(400, 10))
    net(torch.rand(8, 1, 28, 28))
    ```

    ## Good
    ```python
    import torch
    from torch import nn

    net = nn.Sequential(nn.Conv2d(1, 4, 5), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(576, 10))
    net(torch.rand(8, 1, 28, 28))
    ```
    """
    assert event.fault and event.fault.parameter
    facts, parameter = event.fault.facts, event.fault.parameter
    expected, got, shape = facts["expected"], facts["got"], shape_given(event, parameter)
    unit = "channels" if facts["setting"] in _CHANNELS else "features"
    message = f"{title(event, trace)} expects {amount(expected)} {unit} but gets {amount(got)}"
    is_misplaced = expected in shape.dims and shape.rank != 2
    if is_misplaced and not isinstance(got, int):
        message = f"{title(event, trace)} expects {amount(expected)} {unit} in dimension "
        message += f"{facts['axis']}, but they are in another: {shape}"
    elif is_misplaced and shape.rank:
        message += f", since it reads them from dimension {facts['axis'] % shape.rank}"
    if isinstance(got, int) and shape.rank and all(show(each) != "?" for each in shape.dims[1:]):
        message += f" (the input is {shape})"
    steps = (*built(event, trace), *shaped(event, parameter))
    fix = None
    if facts["setting"] == "in_features" and same(product(shape.dims[1:]), expected):
        fix = appended(event, parameter, ".flatten(1)")
    elif event.name == "conv1d" and shape.size(-1) == expected:
        fix = reshaped(trace, event, parameter, ".transpose(-1, -2)")
    elif not is_misplaced and (facts["setting"] != "in_features" or len(shape.dims) < 4):
        fix = _resize(event, trace)
    yield Finding(written(event, parameter) or event.node, message, event, steps, fix)


def _resize(event: Event, trace: Trace) -> Fix | None:
    """Only a size that is spelt in numbers, and that every use of the constructor disputes."""
    assert event.fault
    setting, got = event.fault.facts["setting"], event.fault.facts["got"]
    made = construction(event.layer, trace)
    node = written(made, setting) if made else None
    if node is None or not isinstance(got, int) or node.source is not trace.module.source:
        return None
    if not all(isinstance(each, (ir.Literal, ir.Binary)) for each in ir.walk(node)):
        return None
    if event.fault.parameter and is_sized_by_a_caller(event[event.fault.parameter], trace):
        return None
    if made and as_int(made[setting]) != event.fault.facts["expected"]:
        return None  # the weight has been replaced since
    shares = (as_int(made.args[each]) for each in _SHARES if made and each in made.args)
    if any(not each or got % each for each in shares):
        return None
    for use in trace.find(event.op):
        is_same = use.layer and event.layer and use.layer.node is event.layer.node
        if is_same and not (use.fault and use.fault.facts.get("got") == got):
            return None
    return build.make_fix(f"set `{setting}` to {got}", build.replace(node, str(got)), safe=False)
