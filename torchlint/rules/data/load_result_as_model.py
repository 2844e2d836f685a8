from collections.abc import Iterator

from torchlint.facts.data.saved_files import (
    LOADS_OF_STATE,
    reads_report,
    rebinding_by,
    uses_as_module,
)
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.fixes.checkpoints import keep_the_model
from torchlint.libraries.pytorch.checkpoints import LOAD_STATE_DICT
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import may_raise, raises_later


@file_rule(
    "TL607",
    "load-result-as-model",
    Severity.ERROR,
    remedy="call `load_state_dict` as a statement, and go on using the module itself",
    symptom=raises_later("_IncompatibleKeys"),
)
def load_result_as_model(trace: Trace) -> Iterator[Finding]:
    """The result of `load_state_dict` is used as the model.

    It changes the module in place, and returns only the lists of missing and unexpected keys.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 2)
    model = model.load_state_dict(model.state_dict())
    model.eval()
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 2)
    model.load_state_dict(model.state_dict())
    model.eval()
    ```
    """
    loads = [each for each in trace.find(*LOADS_OF_STATE) if not each.dropped]
    if not loads:
        return
    uses = {origin(value): use for use, value in reversed(list(uses_as_module(trace, moves=True)))}
    for load in loads:
        use, rebinding = uses.get(load), rebinding_by(trace, load)
        is_read = rebinding is not None and reads_report(trace, rebinding)
        is_lost = rebinding and load.op == LOAD_STATE_DICT and not is_read
        if not load.speculative and (use or is_lost):
            fate = f"is used as one at {where(use.node)}" if use else "replaces it"
            yield Finding(
                load.node,
                f"`load_state_dict` returns a report on the keys, not the model, but that {fate}",
                load,
                (Step(use.node, "it is used as a module here"),) if use else (),
                None if is_read else keep_the_model(trace, rebinding, load, use),
                # With no use in sight, a clean run shows only that nothing needed the model.
                symptom=None if use else may_raise("_IncompatibleKeys"),
            )
