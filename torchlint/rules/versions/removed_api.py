from collections.abc import Iterator
from dataclasses import replace

from torchlint.facts.trace import Trace
from torchlint.facts.versions.uses import survey
from torchlint.fixes.versions.names import joint_migration
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises
from torchlint.rules.versions.wording import in_release, outdated


@file_rule(
    "TL132",
    "removed-api",
    Severity.ERROR,
    remedy="move to the successor, or set the older version of torch that this code is for",
    symptom=raises(
        "no attribute|keyword|removed|deprecated|not callable|ImportError|No module named"
    ),
)
def removed_api(trace: Trace) -> Iterator[Finding]:
    """A function, method or module that the target version of torch no longer has.

    Some of these, such as `torch.symeig`, can still be imported and only raise when called. Their
    successors often take arguments in another order or return something else; the fix makes up
    for that, and is not offered where it cannot. An import that fails is reported once, and its fix
    rewrites the uses.

    ## Bad
    ```python
    import torch

    A, b = torch.eye(3), torch.ones(3, 1)
    x, _ = torch.solve(b, A)
    ```

    ## Good
    ```python
    import torch

    A, b = torch.eye(3), torch.ones(3, 1)
    x = torch.linalg.solve(A, b)
    ```
    """
    for (use, status), *later in survey(trace).first_failures():
        finding = outdated(use, status, "was removed" + in_release("in", status.since))
        if later:
            steps = tuple(Step(each.node, "it is used here") for each, _ in later)
            finding = replace(finding, steps=steps, fix=joint_migration(later))
        yield finding
