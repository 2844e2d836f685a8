from collections.abc import Iterator
from functools import partial

from torchlint.facts.trace import Trace
from torchlint.fixes.imports import is_unused, remove_unused_import
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.versions.rewrite import Rewrite, fix_by
from torchlint.rules.versions.unwrapping import MERGED_WITH_TENSOR, VARIABLE, unwrap
from torchlint.rules.versions.uses import survey
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors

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
    if found.version < MERGED_WITH_TENSOR or "Variable" not in trace.module.source.text:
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
            fix = fix_by(partial(unwrap, found) if use.call else _retype, use, title)
            yield Finding(
                use.call or use.node,
                "`Variable` is not needed since torch 0.4",
                fix=fix,
                remedy=None if use.call else "use `torch.Tensor`, and test types with `isinstance`",
            )


def _retype(code: Rewrite) -> None:
    """No value has the exact type `Variable` today, so a comparison with it never holds."""
    match ancestors(code.module, code.use.node)[0]:
        case (
            ir.Binary(
                left=ir.Call(callee=ir.Name(name="type"), arguments=[subject]),
                operator="==" | "is" | "!=" | "is not" as operator,
            ) as test
        ):
            negation = "" if operator in ("==", "is") else "not "
            code.safe, tensor = False, code.spell("torch.Tensor")
            code.replace(test, f"{negation}{code.builtin('isinstance')}({subject.text}, {tensor})")
        case _:
            code.rename_type("torch.Tensor")
