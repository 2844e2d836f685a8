from collections.abc import Iterator

from torchlint.facts.autograd.saved import made_in_inference
from torchlint.facts.control import always_with
from torchlint.facts.graph import carries_graph
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.rules.autograd.wording import named, operation
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises


@file_rule(
    "TL223",
    "inference-tensor-saved",
    Severity.ERROR,
    remedy="make it under `torch.no_grad()` instead, or `clone()` it afterwards",
    symptom=raises("Inference tensors cannot be saved", "graph"),
)
def inference_tensor_saved(trace: Trace) -> Iterator[Finding]:
    """A tensor made under `inference_mode` goes into an operation that keeps it for `backward`.

    Such tensors have no version counter, so autograd refuses them. Features or targets from a
    frozen model that are then trained on need `no_grad`.

    ## Bad
    ```python
    import torch

    with torch.inference_mode():
        features = torch.nn.Linear(4, 4)(torch.randn(8, 4))
    torch.nn.Linear(4, 1)(features).sum().backward()
    ```

    ## Good
    ```python
    import torch

    with torch.no_grad():
        features = torch.nn.Linear(4, 4)(torch.randn(8, 4))
    torch.nn.Linear(4, 1)(features).sum().backward()
    ```
    """
    made_inside = made_in_inference(trace)
    for event in trace.events if made_inside else ():
        for saved in event.saves if carries_graph(event.result) and not event.speculative else ():
            made = origin(saved.base or saved)
            if made and saved.storage in made_inside and always_with(event, made):
                message = (
                    f"{named(trace, saved, 'its operand')} was made under `inference_mode`, "
                    f"so {operation(event)} cannot keep it for the backward pass"
                )
                yield Finding(event.node, message, event, (Step(made.node, "it is made here"),))
