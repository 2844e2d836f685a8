from collections.abc import Iterator

from torchlint.facts.trace import Trace
from torchlint.facts.versions.uses import survey
from torchlint.libraries.pytorch.versions.status import Standing
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import warns
from torchlint.rules.versions.wording import in_release, outdated


@file_rule(
    "TL133",
    "deprecated-api",
    Severity.ADVICE,
    remedy="move to the successor",
    symptom=warns("(?i)deprecat|will be removed|is not advised"),
)
def deprecated_api(trace: Trace) -> Iterator[Finding]:
    """A name that the target version of torch warns about.

    It works today, and a later release may remove it. Names that are only discouraged in torch's
    documentation are left to the opt-in rule TL950.

    ## Bad
    ```python
    import torch

    steps = torch.range(0, 4)
    ```

    ## Good
    ```python
    import torch

    steps = torch.arange(0.0, 5)
    ```
    """
    for use, status in survey(trace).with_standing(Standing.DEPRECATED):
        yield outdated(use, status, "is deprecated" + in_release("since", status.since))
