from collections.abc import Iterator

from torchlint.facts.trace import Trace
from torchlint.facts.versions.uses import survey
from torchlint.libraries.pytorch.versions.table import label
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.versions.wording import (
    HAS_WEIGHTS_ONLY,
    SAFE_BY_DEFAULT,
    loads_without_weights_only,
)


@file_rule(
    "TL141",
    "unsafe-load",
    Severity.WARNING,
    remedy="pass `weights_only=True`, or `weights_only=False` for a file that you trust",
)
def unsafe_load(trace: Trace) -> Iterator[Finding]:
    """Before torch 2.6, `torch.load` unpickles anything, so a checkpoint can run code.

    From 2.6 on it refuses all but tensors and plain containers, so the same call also changes its
    meaning on an upgrade. The rule covers targets from 1.13, which added `weights_only`, to 2.5.
    A checkpoint that the same file writes, under that path or with those keys, is not reported.

    ## Bad
    ```python
    # torch-version: 2.4
    import torch

    def restore(model, path):
        model.load_state_dict(torch.load(path))
    ```

    ## Good
    ```python
    # torch-version: 2.4
    import torch

    def restore(model, path):
        model.load_state_dict(torch.load(path, weights_only=True))
    ```
    """
    found = survey(trace)
    if HAS_WEIGHTS_ONLY <= found.version < SAFE_BY_DEFAULT:
        fact = f"can run code from the file in torch {label(found.version)}"
        yield from loads_without_weights_only(trace, fact)
