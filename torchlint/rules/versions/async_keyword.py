from collections.abc import Iterator

from torchlint.facts.trace import Trace
from torchlint.fixes.build import make_fix, rename_keyword
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir
from torchlint.syntax.names import names_in

_COPYING_METHODS = ("cuda", "to", "type", "copy_")


@file_rule(
    "TL131",
    "async-keyword",
    Severity.ERROR,
    remedy="pass `non_blocking` instead",
    symptom=raises("SyntaxError"),
)
def async_keyword(trace: Trace) -> Iterator[Finding]:
    """`async=` is a syntax error since Python 3.7.

    torch 0.4 renamed this keyword of `cuda`, `type` and `copy_` to `non_blocking`. Python cannot
    even load a file that still has it.

    ## Bad
    ```python
    import torch

    batch = torch.zeros(3).copy_(torch.ones(3), async=True)
    ```

    ## Good
    ```python
    import torch

    batch = torch.zeros(3).copy_(torch.ones(3), non_blocking=True)
    ```
    """
    for callee, call in names_in(trace.module).calls.items():
        if not (argument := call.keyword("async")):
            continue
        message, fix = "`async` is a reserved word since Python 3.7", None
        remedy: str | None = "rename the keyword, here and in the function that takes it"
        if isinstance(callee, ir.Attribute) and callee.name in _COPYING_METHODS:
            message += f", and `{callee.name}` now takes `non_blocking`"
            remedy = "remove it" if call.keyword("non_blocking") else None
            if not remedy and (trace.torch_version or (1,)) >= (0, 4):
                edits = rename_keyword(argument, "non_blocking")
                fix = make_fix("rename to `non_blocking`", edits, safe=True)
        yield Finding(argument, message, fix=fix, remedy=remedy)
