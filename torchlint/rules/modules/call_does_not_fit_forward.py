from collections.abc import Iterator

from torchlint.domain.events import BAD_ARGUMENTS, Event
from torchlint.facts.modules.definitions import unfit_forward
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL427",
    "call-does-not-fit-forward",
    Severity.ERROR,
    on=BAD_ARGUMENTS,
    remedy="make the call and the parameters of `forward` agree",
    symptom=raises("TypeError", "type"),
)
def call_does_not_fit_forward(event: Event, trace: Trace) -> Iterator[Finding]:
    """A module is called with arguments that its `forward` does not take, or without one it needs.

    A type checker lets this through, since `Module.__call__` takes anything. A `Sequential` gives
    each of its layers one argument.

    ## Bad
    ```python
    import torch
    from torch import nn


    class Block(nn.Module):
        def forward(self, x, mask):
            return x * mask


    print(Block()(torch.ones(2)))
    ```

    ## Good
    ```python
    import torch
    from torch import nn


    class Block(nn.Module):
        def forward(self, x, mask):
            return x * mask


    print(Block()(torch.ones(2), torch.ones(2)))
    ```
    """
    if not (unfit := unfit_forward(event)):
        return
    if unfit.is_missing:
        problem = f"needs `{unfit.parameter}`, which this call does not give"
    elif unfit.parameter:
        problem = f"takes no `{unfit.parameter}`"
    else:
        noun = "argument" if unfit.takes == 1 else "arguments"
        problem = f"takes {unfit.takes} positional {noun} but gets {unfit.gets}"
    step = Step(unfit.header, "it is defined here")
    yield Finding(event.node, f"`{unfit.class_name}.forward` {problem}", event, (step,))
