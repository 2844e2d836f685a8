from collections.abc import Iterator

from torchlint.facts.compiled import changing_attributes
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted, where
from torchlint.rules.rule import Severity, file_rule


@file_rule(
    "TL731",
    "attribute-recompiles",
    Severity.WARNING,
    remedy="keep the number in a buffer, or pass it as an argument",
)
def attribute_recompiles(trace: Trace) -> Iterator[Finding]:
    """An integer attribute of a compiled module changes at every step.

    Dynamo takes it for a constant, so each new value compiles the module again. After eight it
    gives up, and the code runs uncompiled from then on.

    ## Bad
    ```python
    import torch


    class Gate(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.calls = 0

        def forward(self, x):
            self.calls += 1
            return x * self.calls


    gate = torch.compile(Gate())
    for step in range(100):
        gate(torch.rand(4))
    ```

    ## Good
    ```python
    import torch


    class Gate(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(()))

        def forward(self, x):
            self.calls += 1
            return x * self.calls


    gate = torch.compile(Gate())
    for step in range(100):
        gate(torch.rand(4))
    ```
    """
    for run, write in changing_attributes(trace):
        message = (
            f"{quoted(write.node, 'this integer')} changes at every step, so the code compiled at "
            f"{where(run.by.node)} is compiled again"
        )
        yield Finding(write.node, message, write, (Step(run.by.node, "it is compiled here"),))
