from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.stated import NOT_AS_STATED
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule


@rule(
    "TL577",
    "annotation-contradicted",
    Severity.WARNING,
    on=NOT_AS_STATED,
    remedy="correct the code, or else the annotation",
)
def annotation_contradicted(event: Event, trace: Trace) -> Iterator[Finding]:
    """A tensor does not have the shape or dtype that its jaxtyping annotation states.

    Without a runtime checker nothing enforces the annotation, so either the code computes something
    else than was meant, or the annotation misleads its readers. Parameters, results and variables
    are checked. A name must be the same size throughout one call.

    ## Bad
    ```python
    import torch
    from jaxtyping import Float


    def pooled(x: Float[torch.Tensor, "batch time width"]) -> Float[torch.Tensor, "batch width"]:
        return x.mean(1, keepdim=True)
    ```

    ## Good
    ```python
    import torch
    from jaxtyping import Float


    def pooled(x: Float[torch.Tensor, "batch time width"]) -> Float[torch.Tensor, "batch width"]:
        return x.mean(1)
    ```
    """
    facts = event.fault.facts if event.fault else {}
    message = f"{facts['subject']} is {facts['has']}, but is annotated {facts['stated']}"
    if clash := facts.get("clash"):
        message += f", where `{clash[0]}` is {clash[1]}"
    yield Finding(event.node, message, event)
