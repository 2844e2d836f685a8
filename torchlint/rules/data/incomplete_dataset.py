from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.domain.values import NONE
from torchlint.facts.data.datasets import classes_of
from torchlint.facts.objects import defines
from torchlint.facts.trace import Trace
from torchlint.fixes.loaders import respell_method
from torchlint.libraries.pytorch.data import ITERABLE_DATASET, LOADER, RANDOM_SPLIT
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises_later


@rule(
    "TL601",
    "incomplete-dataset",
    Severity.ERROR,
    on=(LOADER, RANDOM_SPLIT),
    remedy="define the missing method",
    symptom=raises_later("has no len|NotImplementedError|not subscriptable|abstract class"),
)
def incomplete_dataset(event: Event, trace: Trace) -> Iterator[Finding]:
    """A dataset lacks `__len__` or `__getitem__`.

    A loader asks its dataset for the length, and then for each item. It can do without the length
    only when a sampler of your own supplies the indices.

    ## Bad
    ```python
    from torch.utils.data import DataLoader, Dataset


    class Squares(Dataset):
        def __getitem__(self, index):
            return index * index


    print(list(DataLoader(Squares(), batch_size=4)))
    ```

    ## Good
    ```python
    from torch.utils.data import DataLoader, Dataset


    class Squares(Dataset):
        def __len__(self):
            return 8

        def __getitem__(self, index):
            return index * index


    print(list(DataLoader(Squares(), batch_size=4)))
    ```
    """
    dataset = event["dataset"]
    classes = classes_of(dataset)
    if not classes or not isinstance(dataset, Instance):
        return
    needed = ["__getitem__"] * (not defines(dataset, "__getitems__"))
    if all(event.args.get(each, NONE) == NONE for each in ("sampler", "batch_sampler")):
        needed.insert(0, "__len__")
    if dataset.is_a(ITERABLE_DATASET):
        needed = ["__iter__"]
    for name in [each for each in needed if not defines(dataset, each)][:1]:
        definition = classes[0].node
        yield Finding(
            event.given.get("dataset") or event.node,
            f"`{definition.name}` ({where(definition)}) has no `{name}`, which a loader needs",
            event,
            (Step(definition, "the class is defined here"),),
            respell_method(trace, event, classes, name),
            f"define `{name}` in `{definition.name}`",
        )
