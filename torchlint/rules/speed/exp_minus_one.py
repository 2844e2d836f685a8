from collections.abc import Iterator

from torchlint.facts.formulas import applications, is_one
from torchlint.facts.trace import Trace
from torchlint.fixes.numerics import use_function
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors


@file_rule("TL921", "exp-minus-one", Severity.ADVICE, remedy="use `torch.expm1`", opt_in=True)
def exp_minus_one(trace: Trace) -> Iterator[Finding]:
    """`exp(x) - 1` loses the digits of a small `x`.

    In float32, `exp(1e-8)` is 1, so the result is 0. `expm1` keeps them.

    ## Bad
    ```python
    import torch

    print(torch.exp(torch.tensor(1e-8)) - 1)
    ```

    ## Good
    ```python
    import torch

    print(torch.expm1(torch.tensor(1e-8)))
    ```
    """
    for call, exponent in applications(trace, "exp"):
        match ancestors(trace.module, call):
            case [ir.Binary(operator="-") as whole, *_] if is_one(whole.right):
                fix = use_function(trace, whole, "expm1", exponent.text)
                yield Finding(whole, "`exp(x) - 1` is less precise than `expm1(x)`", fix=fix)
