from collections.abc import Iterator
from functools import partial

from torchlint.facts.trace import Trace
from torchlint.facts.versions.uses import survey
from torchlint.fixes.imports import is_unused, remove_unused_import
from torchlint.fixes.versions.rewrite import fix_by
from torchlint.fixes.versions.unwrapping import MERGED_WITH_TENSOR, VARIABLE, retype, unwrap
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule

_UNUSED = "remove the import, unless other files take the name from this one"


@file_rule(
    "TL139",
    "variable-wrapper",
    Severity.ADVICE,
    remedy="write `x.detach()`, and `.requires_grad_()` after it for `requires_grad=True`",
)
def variable_wrapper(trace: Trace) -> Iterator[Finding]:
    """`Variable` has been merged with `Tensor` since torch 0.4.

    `Variable(x)` still runs, and means `x.detach()`: it cuts `x` from its graph without saying so.
    The fix keeps that meaning, and leaves out the `detach` where it would do nothing.

    ## Bad
    ```python
    import torch
    from torch.autograd import Variable

    weight = Variable(torch.zeros(3), requires_grad=True)
    ```

    ## Good
    ```python
    import torch

    weight = torch.zeros(3).requires_grad_()
    ```
    """
    found = survey(trace)
    if found.version < MERGED_WITH_TENSOR:
        return
    for use in found.uses:
        if use.name not in VARIABLE:
            continue
        if use.imported:
            message = "`Variable` is a leftover from before torch 0.4, and is never used"
            fix = remove_unused_import(use.module, use.imported, is_broken=False)
            if is_unused(use.module, use.imported) and not use.is_guarded():
                yield Finding(use.node, message, fix=fix, remedy=_UNUSED)
        elif not (use.call and use.call.keyword("volatile")) and not use.is_guarded():
            title = "use the tensor itself" if use.call else "use `torch.Tensor`"
            fix = fix_by(partial(unwrap, found) if use.call else retype, use, title)
            yield Finding(
                use.call or use.node,
                "`Variable` is not needed since torch 0.4",
                fix=fix,
                remedy=None if use.call else "use `torch.Tensor`, and test types with `isinstance`",
            )
