from collections.abc import Iterator

from torchlint.domain.tensors import Tensor
from torchlint.domain.values import as_int
from torchlint.facts.data.splits import failures_on_last_batch
from torchlint.facts.layers import operation_name
from torchlint.facts.provenance import made_at
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.data import LAST_BATCH
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import may_raise


@file_rule(
    "TL619",
    "last-batch-is-smaller",
    Severity.ERROR,
    remedy=(
        "take the size from the batch, as `x.size(0)`, and give `squeeze` a dimension; or pass "
        "`drop_last=True`"
    ),
    symptom=may_raise("(?i)size|shape|dim|channel", "shape"),
)
def last_batch_is_smaller(trace: Trace) -> Iterator[Finding]:
    """The code fails on the last batch of an epoch, which is smaller than the others.

    A state or a `view` is sized by `batch_size`, or a bare `squeeze` drops the dimension of a batch
    of one. The rule needs the length of the dataset.

    ## Bad
    ```python
    import torch

    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.rand(10, 3)), 4)
    for (batch,) in loader:
        print(batch + torch.ones(4, 3))
    ```

    ## Good
    ```python
    import torch

    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.rand(10, 3)), 4)
    for (batch,) in loader:
        print(batch + torch.ones(len(batch), 3))
    ```
    """
    for event, failed, batch in failures_on_last_batch(trace):
        assert failed.fault
        shapes = " and ".join(
            str(each.shape)
            for each in failed.inputs[:2]
            if isinstance(each, Tensor) and not each.is_parameter
        )
        size = as_int(batch[LAST_BATCH])
        message = (
            f"the last batch has {size} sample{'s' * (size != 1)}, and {operation_name(failed)} "
            f"then fails on {shapes or 'it'}"
        )
        story = tuple(
            Step(each, "this loader keeps the last batch")
            for each in made_at(batch.receiver, event)
        )
        yield Finding(event.node, message, event, story)
