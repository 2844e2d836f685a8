from collections.abc import Iterator

from torchlint.domain.values import Instance
from torchlint.facts.absence import reachable
from torchlint.facts.caller_inputs import runs_at
from torchlint.facts.trace import Trace, identity
from torchlint.fixes import build
from torchlint.libraries.pytorch.versions.table import label
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.versions.arguments import is_absent
from torchlint.rules.versions.uses import survey
from torchlint.syntax import ir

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
        can_restrict = use.version >= HAS_WEIGHTS_ONLY and is_absent(use, "pickle_module")
        if can_restrict and not _may_hold_objects(trace, use.call):
            # Never safe: the environment and patches of `torch.load` change only the default.
            edits = build.add_argument(use.call, "weights_only=True")
            fix = build.make_fix("pass `weights_only=True`", edits, safe=False)
        yield Finding(use.call, f"`torch.load` without `weights_only` {fact}", fix=fix)


def _may_hold_objects(trace: Trace, load: ir.Call) -> bool:
    """Whether the program saves an object, or takes what it loads for a model."""
    saved = reachable(each.receiver for each in trace.find("torch.save"))
    loaded = {id(identity(each.result)) for each in runs_at(trace, load)}
    used = (
        receiver
        for call, receivers in trace.receivers.items()
        if getattr(call.callee, "name", "") in ("eval", "train", "state_dict", "parameters")
        for receiver in receivers
    )
    return any(isinstance(each, Instance) for each in saved) or any(
        id(identity(each)) in loaded for each in used
    )
