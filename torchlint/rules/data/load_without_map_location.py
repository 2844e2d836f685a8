from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import NONE
from torchlint.facts.devices.fallback import fallback_before, restores_weights
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.libraries.pytorch.checkpoints import LOAD
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, rule
from torchlint.syntax import ir


@rule(
    "TL618",
    "load-without-map-location",
    Severity.ADVICE,
    on=LOAD,
    remedy="pass `map_location`",
)
def load_without_map_location(event: Event, trace: Trace) -> Iterator[Finding]:
    """Code that falls back to the CPU loads weights without `map_location`.

    Tensors are restored to the device that they were saved from. A checkpoint from a GPU raises on
    a machine without one. A program that saves anything itself is not reported.

    ## Bad
    ```python
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = torch.nn.Linear(4, 1).to(device)
    model.load_state_dict(torch.load("model.pt"))
    ```

    ## Good
    ```python
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = torch.nn.Linear(4, 1).to(device)
    model.load_state_dict(torch.load("model.pt", map_location=device))
    ```
    """
    is_bare = event["map_location"] == NONE and "map_location" not in event.given
    if is_bare and restores_weights(trace, event) and (choice := fallback_before(trace, event)):
        message = (
            f"weights from a GPU cannot be loaded on the CPU, which {where(choice.node)} falls "
            "back to"
        )
        edits = (
            build.add_argument(event.node, 'map_location="cpu"')
            if isinstance(event.node, ir.Call)
            else None
        )
        story = (Step(choice.node, "the device is chosen here"),)
        yield Finding(
            event.node, message, event, story, build.make_fix("load to the CPU", edits, safe=False)
        )
