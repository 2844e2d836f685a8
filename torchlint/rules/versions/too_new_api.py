from collections.abc import Iterator

from torchlint.facts.trace import Trace
from torchlint.facts.versions.uses import survey
from torchlint.fixes.versions.names import named_part
from torchlint.libraries.pytorch.versions.status import Standing
from torchlint.libraries.pytorch.versions.table import label
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import may_raise
from torchlint.rules.versions.wording import shown


@file_rule(
    "TL134",
    "too-new-api",
    Severity.ERROR,
    remedy="require a newer torch, or test for the name with `hasattr`",
    symptom=may_raise("no attribute|keyword|ImportError|No module named"),
)
def too_new_api(trace: Trace) -> Iterator[Finding]:
    """A name that came after the target version of torch.

    The target is `--torch-version`, else the project's exact pin, else the installed release. Code
    that runs on its author's machine fails for everyone who installs what the project pins.

    ## Bad
    ```python
    # torch-version: 1.13
    import torch

    model = torch.compile(torch.nn.Linear(2, 2))
    ```

    ## Good
    ```python
    # torch-version: 1.13
    import torch

    model = torch.nn.Linear(2, 2)
    if hasattr(torch, "get_default_device"):
        model = model.to(torch.get_default_device())
    ```
    """
    imported: set[str] = set()
    for use, status in survey(trace).with_standing(Standing.TOO_NEW):
        if use.imported and status.name in imported:
            continue  # a run stops at the first import of a missing module
        imported.update([status.name] if use.imported else ())
        yield Finding(
            named_part(use, status.name),
            f"{shown(use, status.name)} needs torch {label(status.since)}, "
            f"but the target is {label(use.version)}",
        )
