from collections.abc import Iterator

from torchlint.facts.data.splits import writes_through_subset
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, file_rule


@file_rule(
    "TL621",
    "set-through-subset",
    Severity.WARNING,
    remedy="give each part a dataset of its own, and select from it with `Subset`",
)
def set_through_subset(trace: Trace) -> Iterator[Finding]:
    """A setting of a dataset is changed through one part of a split.

    The parts of `random_split` share one dataset. A transform that is set for validation replaces
    the augmentation for training, and the other way round.

    ## Bad
    ```python
    import torch

    rows = torch.utils.data.TensorDataset(torch.rand(10, 3))
    train, valid = torch.utils.data.random_split(rows, [8, 2])
    valid.dataset.transform = torch.nn.Identity()
    ```

    ## Good
    ```python
    import copy

    import torch

    rows = torch.utils.data.TensorDataset(torch.rand(10, 3))
    train, valid = torch.utils.data.random_split(rows, [8, 2])
    valid.dataset = copy.copy(rows)
    valid.dataset.transform = torch.nn.Identity()
    ```
    """
    for write, split in writes_through_subset(trace):
        message = (
            f"{quoted(write.node, 'this')} is set for every part of the split, because they share "
            "one dataset"
        )
        yield Finding(write.node, message, write, (Step(split.node, "the parts are made here"),))
