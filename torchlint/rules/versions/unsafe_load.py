from collections.abc import Iterator

from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.libraries.pytorch.versions.table import label
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.versions.arguments import is_absent
from torchlint.rules.versions.uses import survey

HAS_WEIGHTS_ONLY = (1, 13)
SAFE_BY_DEFAULT = (2, 6)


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


def loads_without_weights_only(trace: Trace, fact: str) -> Iterator[Finding]:
    for use in survey(trace).calls_of("torch.load"):
        if not use.call or not is_absent(use, "weights_only") or use.is_guarded_by_test():
            continue
        fix = None
        if use.version >= HAS_WEIGHTS_ONLY and is_absent(use, "pickle_module"):
            edits = build.add_argument(use.call, "weights_only=True")
            is_default = use.version >= SAFE_BY_DEFAULT
            fix = build.make_fix("pass `weights_only=True`", edits, safe=is_default)
        yield Finding(use.call, f"`torch.load` without `weights_only` {fact}", fix=fix)
