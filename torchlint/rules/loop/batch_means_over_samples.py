from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.trace import Trace
from torchlint.facts.training.averages import means_over_samples
from torchlint.fixes.records import divide_by_batches
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows


@rule(
    "TL304",
    "batch-means-over-samples",
    Severity.WARNING,
    on=("operator.truediv", "torch.div"),
    remedy="divide by the number of batches, or weight each mean by the size of its batch",
    symptom=shows("divided_by_samples"),
)
def batch_means_over_samples(division: Event, trace: Trace) -> Iterator[Finding]:
    """The mean losses of batches are added up, and then divided by the number of samples.

    Each term is already an average, so the result is too small by a factor of the batch size, and
    cannot be compared between runs or between loaders.

    ## Bad
    ```python
    import torch
    import torch.nn.functional as F

    pairs = torch.utils.data.TensorDataset(torch.rand(64, 2), torch.rand(64, 2))
    loader = torch.utils.data.DataLoader(pairs, batch_size=16)
    total = 0.0
    for guess, truth in loader:
        total += F.mse_loss(guess, truth).item()
    print(total / len(loader.dataset))
    ```

    ## Good
    ```python
    import torch
    import torch.nn.functional as F

    pairs = torch.utils.data.TensorDataset(torch.rand(64, 2), torch.rand(64, 2))
    loader = torch.utils.data.DataLoader(pairs, batch_size=16)
    total = 0.0
    for guess, truth in loader:
        total += F.mse_loss(guess, truth).item() * len(truth)
    print(total / len(loader.dataset))
    ```
    """
    if found := means_over_samples(trace, division):
        loss, loop = found
        message = "a sum of batch means is divided by the number of samples, not of batches"
        mean = Step(loss.node, "this is already the mean over a batch")
        yield Finding(division.node, message, division, (mean,), divide_by_batches(division, loop))
