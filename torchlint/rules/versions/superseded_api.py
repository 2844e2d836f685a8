from collections.abc import Iterator

from torchlint.facts.trace import Trace
from torchlint.facts.versions.uses import survey
from torchlint.libraries.pytorch.versions.status import Standing
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.versions.wording import in_release, outdated


@file_rule("TL950", "superseded-api", Severity.ADVICE, remedy="move to the successor", opt_in=True)
def superseded_api(trace: Trace) -> Iterator[Finding]:
    """A name that works without a warning, but has a successor or is gone in a later release.

    This covers what torch's documentation discourages (`torch.svd`, `torch.norm`, `F.sigmoid`),
    private paths to public functions, and what would break on an upgrade from the target version.

    ## Bad
    ```python
    import torch

    table = torch.ger(torch.ones(2), torch.ones(3))
    ```

    ## Good
    ```python
    import torch

    table = torch.outer(torch.ones(2), torch.ones(3))
    ```
    """
    for use, status in survey(trace).with_standing(Standing.SUPERSEDED, Standing.REMOVED_LATER):
        is_doomed = status.standing is Standing.REMOVED_LATER
        fact = "is removed" + in_release("in", status.since) if is_doomed else "is superseded"
        yield outdated(use, status, fact)
