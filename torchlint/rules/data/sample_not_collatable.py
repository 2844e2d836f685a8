from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.collation import UNCOLLATABLE
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL612",
    "sample-not-collatable",
    Severity.ERROR,
    on=UNCOLLATABLE,
    remedy="return tensors, arrays or numbers: end the transforms with `ToTensor()`",
    symptom=raises("default_collate", "type"),
)
def sample_not_collatable(event: Event, trace: Trace) -> Iterator[Finding]:
    """A dataset gives a loader something that cannot be stacked into a batch.

    The default collation takes tensors, arrays, numbers and text, and tuples, lists and dicts of
    them. A Pillow image or `None` raises.

    ## Bad
    ```python
    from torch.utils.data import DataLoader
    from torchvision import datasets

    for images, labels in DataLoader(datasets.MNIST("data"), batch_size=8):
        print(images.shape)
    ```

    ## Good
    ```python
    from torch.utils.data import DataLoader
    from torchvision import datasets, transforms

    digits = datasets.MNIST("data", transform=transforms.ToTensor())
    for images, labels in DataLoader(digits, batch_size=8):
        print(images.shape)
    ```
    """
    dataset = event.args.get("dataset")
    if event.fault and isinstance(dataset, Instance):
        is_image = isinstance(event.fault.facts["sample"], Instance)
        what = "a Pillow image" if is_image else "`None`"
        yield Finding(
            event.node,
            f"the samples of `{dataset.class_name}` ({where(dataset.node)}) hold {what}, "
            "which a loader cannot put in a batch",
            event,
            (Step(dataset.node, "the dataset is made here"),),
            remedy=None
            if is_image
            else "return a value for each field, or give the loader a `collate_fn`",
        )
