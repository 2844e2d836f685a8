from collections.abc import Iterator

from torchlint.facts.trace import Trace
from torchlint.facts.versions.uses import survey
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.versions.wording import (
    HAS_WEIGHTS_ONLY,
    SAFE_BY_DEFAULT,
    loads_without_weights_only,
)


@file_rule(
    "TL951",
    "implicit-weights-only",
    Severity.ADVICE,
    remedy="pass `weights_only`, which needs torch 1.13",
    opt_in=True,
)
def implicit_weights_only(trace: Trace) -> Iterator[Finding]:
    """`torch.load` without `weights_only`, on the versions that TL141 leaves alone.

    The default is safe from torch 2.6 on. Say it all the same in code that others may run on an
    older release.

    ## Bad
    ```python
    import torch

    def restore(model, path):
        model.load_state_dict(torch.load(path))
    ```

    ## Good
    ```python
    import torch

    def restore(model, path):
        model.load_state_dict(torch.load(path, weights_only=True))
    ```
    """
    if not HAS_WEIGHTS_ONLY <= survey(trace).version < SAFE_BY_DEFAULT:
        yield from loads_without_weights_only(trace, "can run code from the file before torch 2.6")
