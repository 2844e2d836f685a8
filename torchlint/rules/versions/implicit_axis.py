from collections.abc import Iterator

from torchlint.facts.trace import Trace
from torchlint.facts.versions.arguments import is_absent
from torchlint.facts.versions.uses import survey
from torchlint.fixes.versions.axes import SOFTMAXES, name_axis
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import warns
from torchlint.rules.versions.wording import shown

# The parameter that each should be given, and the first release that warns without it.
_EXPECTED = {
    **dict.fromkeys(SOFTMAXES, ("dim", (0, 3))),
    "torch.cross": ("dim", (2, 2)),
    "torch.meshgrid": ("indexing", (1, 10)),
}
_REMEDIES = {"torch.meshgrid": 'pass `indexing="ij"`, which is what it does today'}


@file_rule(
    "TL144",
    "implicit-axis",
    Severity.ADVICE,
    remedy="pass `dim`",
    symptom=warns("(?i)deprecat|will be removed|is not advised|indexing argument"),
)
def implicit_axis(trace: Trace) -> Iterator[Finding]:
    """A call that leaves the choice of axis to torch, which warns about it.

    Without `dim`, a softmax runs over the first axis of an input with one or three axes, and over
    the second of any other. `cross` takes the first axis of size 3, which may be the batch.
    The fix names the axis that is used today, where the input is known well enough to tell.

    ## Bad
    ```python
    import torch
    import torch.nn.functional as F

    probabilities = F.softmax(torch.randn(4, 10))
    ```

    ## Good
    ```python
    import torch
    import torch.nn.functional as F

    probabilities = F.softmax(torch.randn(4, 10), dim=1)
    ```
    """
    for use in survey(trace).calls_of(*_EXPECTED):
        parameter, since = _EXPECTED[use.name]
        if not use.call or use.version < since or not is_absent(use, parameter):
            continue
        if not use.is_guarded(parameter):
            fix = name_axis(survey(trace), use.name, use.call)
            yield Finding(
                use.call,
                f"{shown(use)} without `{parameter}` is deprecated",
                fix=fix,
                remedy=_REMEDIES.get(use.name),
            )
