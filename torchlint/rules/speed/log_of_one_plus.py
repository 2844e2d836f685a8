from collections.abc import Iterator

from torchlint.facts.formulas import applications, is_one
from torchlint.facts.trace import Trace
from torchlint.fixes.numerics import use_function
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.syntax import ir


@file_rule("TL920", "log-of-one-plus", Severity.ADVICE, remedy="use `torch.log1p`", opt_in=True)
def log_of_one_plus(trace: Trace) -> Iterator[Finding]:
    """`log(1 + x)` loses the digits of a small `x`.

    In float32, `1 + 1e-8` is 1, so the result is 0. `log1p` keeps them.

    ## Bad
    ```python
    import torch

    print(torch.log(1 + torch.tensor(1e-8)))
    ```

    ## Good
    ```python
    import torch

    print(torch.log1p(torch.tensor(1e-8)))
    ```
    """
    for call, total in applications(trace, "log"):
        if isinstance(total, ir.Binary) and total.operator == "+":
            for one, other in ((total.left, total.right), (total.right, total.left)):
                if is_one(one):
                    fix = use_function(trace, call, "log1p", other.text)
                    yield Finding(call, "`log(1 + x)` is less precise than `log1p(x)`", fix=fix)
