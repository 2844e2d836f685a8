from collections.abc import Iterator

from torchlint.facts.trace import Trace
from torchlint.facts.versions.arguments import is_absent
from torchlint.facts.versions.uses import survey
from torchlint.fixes import build
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import warns
from torchlint.rules.versions.wording import shown

_WARNS_SINCE = {
    "torch.utils.checkpoint.checkpoint": (2, 1),
    "torch.utils.checkpoint.checkpoint_sequential": (2, 2),
}


@file_rule(
    "TL142",
    "implicit-reentrant",
    Severity.ADVICE,
    remedy="pass `use_reentrant=False`",
    symptom=warns("use_reentrant"),
)
def implicit_reentrant(trace: Trace) -> Iterator[Finding]:
    """Activation checkpointing without `use_reentrant`.

    torch warns that the argument will become required. The default is the reentrant variant, which
    gives the wrapped layers no gradient when none of the inputs requires one.

    ## Bad
    ```python
    import torch
    from torch.utils.checkpoint import checkpoint

    def run(block, x):
        return checkpoint(block, x)
    ```

    ## Good
    ```python
    import torch
    from torch.utils.checkpoint import checkpoint

    def run(block, x):
        return checkpoint(block, x, use_reentrant=False)
    ```
    """
    for use in survey(trace).calls_of(*_WARNS_SINCE):
        warns = use.version >= _WARNS_SINCE[use.name] and is_absent(use, "use_reentrant")
        if use.call and warns and not use.is_guarded("use_reentrant"):
            edits = build.add_argument(use.call, "use_reentrant=False")
            fix = build.make_fix("pass `use_reentrant=False`", edits, safe=False)
            yield Finding(use.call, f"{shown(use)} without `use_reentrant` is deprecated", fix=fix)
