from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.devices.moves import is_on_gpu_path
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.placement import WRONG_GENERATOR
from torchlint.rules.finding import Finding
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL509",
    "generator-on-other-device",
    Severity.ERROR,
    on=WRONG_GENERATOR,
    remedy="make the generator where the numbers are drawn, with `torch.Generator(device)`",
    symptom=raises("device type for generator", "device"),
)
def generator_on_other_device(event: Event, trace: Trace) -> Iterator[Finding]:
    """Random numbers are drawn on one device with the generator of another.

    `torch.Generator()` belongs to the CPU, wherever the program's tensors are.

    ## Bad
    ```python
    import torch

    generator = torch.Generator().manual_seed(0)
    print(torch.randn(4, device="cuda", generator=generator))
    ```

    ## Good
    ```python
    import torch

    generator = torch.Generator("cuda").manual_seed(0)
    print(torch.randn(4, device="cuda", generator=generator))
    ```
    """
    if event.fault and is_on_gpu_path(trace, event):
        node, facts = event.given.get("generator"), event.fault.facts
        yield Finding(
            event.node,
            f"{quoted(node, 'the generator')} belongs to {facts['place'].value}, "
            f"but `{event.name}` draws on {facts['wanted'].value}",
            event,
        )
