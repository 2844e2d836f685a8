import re
from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.facts.control import calls_around
from torchlint.facts.layers import construction, title, written
from torchlint.facts.provenance import roots
from torchlint.facts.trace import Trace, identity
from torchlint.fixes import build
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.syntax import ir

_FEATURES = re.compile(r"(n|num)_(inputs?|features)|in(put)?_(features|dim|size)")
_CHANNELS = re.compile(r"in(put)?_(channels?|chans|ch|nc)")
# For each operation: the setting that sizes its input, and what people call that size.
_SETTINGS = {
    "torch.nn.functional.linear": ("in_features", _FEATURES),
    **{f"torch.nn.functional.conv{axes}d": ("in_channels", _CHANNELS) for axes in (1, 2, 3)},
}


@rule(
    "TL572",
    "input-size-ignored",
    Severity.WARNING,
    on=_SETTINGS,
    remedy="build the first layer with the argument, or remove the argument",
)
def input_size_ignored(event: Event, trace: Trace) -> Iterator[Finding]:
    """A constructor takes the size of the input, and builds its first layer with a fixed one.

    The argument, named like `in_features`, `num_inputs` or `in_channels`, is never read. Whoever
    passes another value gets a shape error in the forward pass.

    ## Bad
    ```python
    from torch import nn


    class Head(nn.Module):
        def __init__(self, in_features, classes):
            super().__init__()
            self.scores = nn.Linear(128, classes)

        def forward(self, x):
            return self.scores(x)
    ```

    ## Good
    ```python
    from torch import nn


    class Head(nn.Module):
        def __init__(self, in_features, classes):
            super().__init__()
            self.scores = nn.Linear(in_features, classes)

        def forward(self, x):
            return self.scores(x)
    ```
    """
    forward = next(iter(calls_around(event)), None)
    if event.fault or forward is None or not isinstance(forward.receiver, Instance):
        return
    given = [identity(each) for each in list(forward.parameters.values())[1:2]]
    if not any(identity(each) in given for each in (event["input"], *roots(event["input"]))):
        return
    (setting, usual_names), made = _SETTINGS[event.op], construction(event.layer, trace)
    size = written(made, setting) if made else None
    if made is None or not isinstance(size, ir.Literal) or size.source is not trace.module.source:
        return
    constructor = next(iter(calls_around(made)), None)
    if not constructor or not constructor.function or constructor.receiver is not forward.receiver:
        return
    definition = constructor.function.node
    read = {each.name for each in ir.walk(*definition.body) if isinstance(each, ir.Name)}
    for parameter in definition.parameters:
        if parameter.name not in read and usual_names.fullmatch(parameter.name):
            edits = build.replace(size, parameter.name)
            yield Finding(
                size,
                f"{title(event, trace)} always takes {size.text}, "
                f"and the argument `{parameter.name}` is never used",
                steps=(Step(event.node, "the module's input goes into it here"),),
                fix=build.make_fix(f"use `{parameter.name}`", edits, safe=False),
            )
