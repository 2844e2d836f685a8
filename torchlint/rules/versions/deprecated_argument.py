from collections.abc import Iterator

from torchlint.facts.trace import Trace
from torchlint.facts.versions.arguments import argument_for, is_absent, signed_calls
from torchlint.facts.versions.uses import Use
from torchlint.fixes import build
from torchlint.fixes.effects import has_no_effect
from torchlint.fixes.versions.arguments import SCHEDULERS, to_reduction
from torchlint.fixes.versions.rewrite import fix_by
from torchlint.fixes.versions.scalar_first import scalar_first
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import warns
from torchlint.rules.versions.wording import shown
from torchlint.syntax import ir

_VERBOSE_DEPRECATED = (2, 2)
_SCALAR_FIRST_DEPRECATED = (1, 5)
_REDUCTIONS = (
    'pass `reduction`: "none" for `reduce=False`, "sum" for `size_average=False`, else "mean"'
)


@file_rule(
    "TL138",
    "deprecated-argument",
    Severity.ADVICE,
    remedy="use the current arguments",
    symptom=warns("(?i)deprecat|will be removed|is not advised"),
)
def deprecated_argument(trace: Trace) -> Iterator[Finding]:
    """An argument that the target version of torch warns about.

    The losses' `size_average` and `reduce` became `reduction`, and override it when both are given.
    The scaling number of `add_`, `addcmul_` and their kin became a keyword. The schedulers'
    `verbose` warns from 2.2 until its removal.

    ## Bad
    ```python
    from torch import nn

    criterion = nn.MSELoss(size_average=False)
    ```

    ## Good
    ```python
    from torch import nn

    criterion = nn.MSELoss(reduction="sum")
    ```
    """
    for use, call, entry in signed_calls(trace):
        finding = None
        if use.name.startswith("torch.nn."):
            is_loss = "size_average" in entry.overloads(use.version)[0].names
            finding = _reduction(use, call) if is_loss and use.version >= (1, 0) else None
        elif use.name.startswith(SCHEDULERS):
            is_deprecated = use.version >= _VERBOSE_DEPRECATED
            if is_deprecated and entry.takes("verbose", use.version):
                finding = _verbose(use, call)
        elif use.version >= _SCALAR_FIRST_DEPRECATED:
            finding = _by_position(use, call)
        if finding and not use.is_guarded():
            yield finding


def _reduction(use: Use, call: ir.Call) -> Finding | None:
    given = {name: argument_for(use, name) for name in ("size_average", "reduce")}
    old = {name: each for name, each in given.items() if each and _is_legacy_flag(use, each)}
    if old:
        message = f"`{next(iter(old))}` of {shown(use)} is deprecated; use `reduction`"
        fix = fix_by(to_reduction, use, "use `reduction`")
        return Finding(next(iter(old.values())), message, fix=fix, remedy=_REDUCTIONS)
    match argument_for(use, "reduction"):
        case ir.Argument(value=ir.Literal(value="elementwise_mean") as word):
            edits = build.replace(word, word.text.replace("elementwise_", ""))
            fix = build.make_fix("use `mean`", edits, safe=True)
            return Finding(
                word,
                "the reduction `elementwise_mean` is now called `mean`",
                fix=fix,
                remedy='write "mean"',
            )
    return None


def _is_legacy_flag(use: Use, argument: ir.Argument) -> bool:
    """None is the default, and is what a wrapper that also hands on `reduction` mostly holds."""
    if isinstance(argument.value, ir.Literal):
        return isinstance(argument.value.value, bool)
    return bool(argument.keyword) and is_absent(use, "reduction")


def _verbose(use: Use, call: ir.Call) -> Finding | None:
    if not (argument := call.keyword("verbose")):
        return None
    edits = build.remove_argument(call, argument) if has_no_effect(argument) else None
    fix = build.make_fix("remove `verbose`", edits, safe=argument.value.text == "False")
    message = f"`verbose` of {shown(use)} is deprecated, and gone in torch 2.7"
    return Finding(
        argument, message, fix=fix, remedy="remove it, and print `get_last_lr()` instead"
    )


def _by_position(use: Use, call: ir.Call) -> Finding | None:
    if (found := scalar_first(use, call)) is None:
        return None
    numbers, fix = found
    names, word = " and ".join(f"`{each}`" for each in numbers), use.name.rpartition(".")[2]
    message = f"passing {names} to `{word}` by position is deprecated"
    remedy = f"pass {names} by keyword, after the tensors"
    return Finding(next(iter(numbers.values())), message, fix=fix, remedy=remedy)
