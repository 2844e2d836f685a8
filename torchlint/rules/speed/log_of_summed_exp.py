from collections.abc import Iterator

from torchlint.facts.formulas import applications, settings_of, subject_of
from torchlint.facts.trace import Trace
from torchlint.fixes.numerics import use_function
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.syntax import ir


@file_rule(
    "TL922", "log-of-summed-exp", Severity.ADVICE, remedy="use `torch.logsumexp`", opt_in=True
)
def log_of_summed_exp(trace: Trace) -> Iterator[Finding]:
    """`log(sum(exp(x)))` overflows for a large `x`.

    In float32, `exp(89)` is infinite. `logsumexp` subtracts the largest element first.

    ## Bad
    ```python
    import torch

    print(torch.log(torch.sum(torch.exp(torch.tensor([90.0, 91.0])), dim=0)))
    ```

    ## Good
    ```python
    import torch

    print(torch.logsumexp(torch.tensor([90.0, 91.0]), dim=0))
    ```
    """
    for call, total in applications(trace, "log"):
        terms = subject_of(trace, total, "sum")
        exponent = subject_of(trace, terms, "exp") if terms else None
        if not (terms and exponent and isinstance(total, ir.Call)):
            continue
        settings = settings_of(total, terms)
        if not settings or settings[0].value.text == "None":
            continue  # `logsumexp` has no form without a dimension
        fits = all(each.keyword in (None, "dim", "keepdim") for each in settings)
        arguments = (exponent.text, *(each.text for each in settings))
        fix = use_function(trace, call, "logsumexp", *arguments) if fits else None
        yield Finding(call, "`log(sum(exp(x)))` overflows where `logsumexp(x)` does not", fix=fix)
