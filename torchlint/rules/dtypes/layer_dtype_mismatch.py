from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.layers import source_of, title, written
from torchlint.facts.trace import Trace
from torchlint.fixes.operands import cast
from torchlint.libraries.pytorch.nn.checks import LAYER_DTYPE
from torchlint.rules.finding import Finding, Step
from torchlint.rules.operands import built
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL580",
    "layer-dtype-mismatch",
    Severity.ERROR,
    on=LAYER_DTYPE,
    remedy="cast the input to the dtype of the weights, best where it is made",
    symptom=raises("type|not implemented for", "dtype"),
)
def layer_dtype_mismatch(event: Event, trace: Trace) -> Iterator[Finding]:
    """A layer gets another dtype than its weights have.

    NumPy makes float64 by default, images load as uint8, and a list of whole numbers becomes
    int64, while layers hold float32. Layers do not promote their input.

    ## Bad
    ```python
    import numpy as np
    import torch

    features = torch.from_numpy(np.zeros((8, 4)))
    torch.nn.Linear(4, 2)(features)
    ```

    ## Good
    ```python
    import numpy as np
    import torch

    features = torch.from_numpy(np.zeros((8, 4))).float()
    torch.nn.Linear(4, 2)(features)
    ```
    """
    assert event.fault and event.fault.parameter
    parameter, facts = event.fault.parameter, event.fault.facts
    source = source_of(facts["given"], lambda tensor: tensor.dtype)
    is_deliberate = source is not None and source.name in ("double", "to", "type")
    if is_deliberate and facts["got"] == "float64" and facts["is_unsettled"]:
        return  # the users of this class call `double()` on it
    is_whole = facts["given"] is event[parameter]
    role = "a state of " * (parameter == "hx")
    steps = [Step(source.node, f"the dtype becomes {facts['got']} here")] if source else []
    yield Finding(
        written(event, parameter) or event.node,
        f"{title(event, trace)} has {facts['expected']} weights but gets {role}{facts['got']}",
        event,
        (*built(event, trace), *steps),
        cast(trace, event, parameter, facts["expected"]) if is_whole else None,
        "make the state with the dtype of the weights" if role else None,
    )
