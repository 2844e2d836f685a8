from collections.abc import Iterator

from torchlint.facts.data.saved_files import (
    TAKES_OF_STATE,
    as_saved,
    entries,
    loaded_by,
    taken_by,
    uses_as_module,
)
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.checkpoints import SAVE
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises


@file_rule(
    "TL608",
    "state-dict-as-model",
    Severity.ERROR,
    remedy="build the model, and pass the dict to its `load_state_dict`",
    symptom=raises("[Dd]ict' object"),
)
def state_dict_as_model(trace: Trace) -> Iterator[Finding]:
    """A state dict is used as if it were the model.

    `torch.load` gives back what was saved. A state dict holds only the weights, so it cannot be
    called, moved, or put in eval mode.

    ## Bad
    ```python
    import torch

    torch.save(torch.nn.Linear(4, 2).state_dict(), "model.pt")
    model = torch.load("model.pt")
    model.eval()
    ```

    ## Good
    ```python
    import torch

    torch.save(torch.nn.Linear(4, 2).state_dict(), "model.pt")
    model = torch.nn.Linear(4, 2)
    model.load_state_dict(torch.load("model.pt"))
    model.eval()
    ```
    """
    if not trace.find(*TAKES_OF_STATE, SAVE):
        return
    seen = set()
    for use, value in uses_as_module(trace, moves=True):
        held, source = as_saved(trace, value) or [value], loaded_by(value) or origin(value)
        if source and source.node not in seen and all(taken_by(e) or entries(e) for e in held):
            seen.add(source.node)
            taken = taken_by(held[0])
            yield Finding(
                use.node,
                f"the {'state dict' if taken else 'dict'} from {where(source.node)} "
                "is used as a model",
                use,
                (Step(taken.node, "only the weights are kept"),) if taken else (),
                remedy=None
                if taken
                else "take the model, or its state dict, from the entry that holds it",
            )
